"""Where the board's runs are kept. Cheap to load, for callers that mostly find none."""

from pathlib import Path

import platformdirs

LEDGER = "ledger.json"


def home() -> Path:
    return Path(platformdirs.user_state_dir("parley", False)).resolve() / "board"


def run_names(*, changed_since: float = 0) -> list[str]:
    ledgers = home().glob(f"*/{LEDGER}")
    return [
        path.parent.name for path in ledgers if not changed_since or _time(path) > changed_since
    ]


def _time(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:  # Its run has just been deleted.
        return 0
