"""Where the board's runs are kept. Cheap to load, for callers that mostly find none."""

from pathlib import Path

import platformdirs

LEDGER = "ledger.json"
_CHANNEL_PREFIX = "board-"


def channel_of(run: str) -> str:
    return _CHANNEL_PREFIX + run


def run_of(channel: str) -> str | None:
    """The run that this channel mirrors, if there is one."""
    run = channel.removeprefix(_CHANNEL_PREFIX)
    return run if run != channel and (home() / run / LEDGER).exists() else None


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
