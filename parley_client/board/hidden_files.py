"""Hidden files: new files in a unit's scope that `.gitignore` keeps out of the tree.

No diff shows them and no commit will hold them, so a gate runs its commands without them. A file
that the commands then make again is a build's product. The others are named.
"""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from parley_client.board import scope
from parley_client.board.run import Run
from parley_client.repo import ignored_files
from parley_client.repo.snapshots import Snapshot
from parley_client.text.lists import named


def candidates(root: Path, patterns: Sequence[str], tree: str) -> list[str]:
    """The ignored files within `patterns`, old or new, that may be sources."""
    spelt_out = {name for pattern in patterns for name in pattern.split("/")}
    found = ignored_files.sources(root, tree, spelt_out)
    return sorted(path for path in found if scope.covers(patterns, path))


def of_unit(run: Run, unit: str, root: Path, checkpoint: Snapshot, tree: str) -> list[str]:
    found = candidates(root, run.contract.unit(unit).scope, tree)
    assignment = run.read(run.state.last("assign", unit=unit))
    if "ignored" not in assignment:  # A release assigned it.
        return [path for path in found if not ignored_files.is_among(checkpoint.ignored, path)]
    old = set(assignment["ignored"]) - set(so_far(run))
    return [path for path in found if path not in old]


def of_whole(run: Run, root: Path, tree: str) -> list[str]:
    """Those that are in `root`, and that no later unit has brought into the tree."""
    if not (known := set(so_far(run))):
        return []
    return [path for path in candidates(root, run.contract.scope, tree) if path in known]


def so_far(run: Run) -> list[str]:
    """Those of each unit's latest green gate."""
    gates = filter(None, (run.state.last("gate", unit=unit) for unit in run.state.units))
    return sorted({path for gate in gates for path in run.read(gate).get("hidden", [])})


def save(run: Run, root: Path, paths: Sequence[str]) -> Path:
    """Copies them out of a worktree, which would take them with it. Returns where to."""
    folder = run.artifacts.path / "hidden"
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).unlink(missing_ok=True)
        with suppress(FileNotFoundError, shutil.SpecialFileError):
            shutil.copy(root / path, folder / path, follow_symlinks=False)
    return folder


def in_words(paths: Sequence[str]) -> str:
    return (
        f"git ignores {named(paths)}: new and in scope, but no part of the result. The checks ran "
        "without, and a commit will lack it"
    )
