"""Gives a worktree the ignored files, such as `.env`, that the project file lists."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from parley_client.errors import ParleyError
from parley_client.repo.git import git, listing, names


def give(checkout: Path, worktree: Path, patterns: Sequence[str], record: Path) -> None:
    """`record` lists them for `withdraw`. A file that the tree itself has stays as it is."""
    if not patterns:
        return
    globs = [f":(glob){pattern}" for pattern in patterns]
    ignored = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", *globs)
    options = {"GIT_LITERAL_PATHSPECS": "0"}
    tracked = names(git(worktree, "ls-files", "-z", "--", *globs, env=options))
    found = {path for path in names(git(checkout, *ignored, env=options)) if path[-1] != "/"}
    paths = sorted(found.difference(tracked))
    record.write_bytes(listing(paths))
    for path in paths:
        source, place = checkout / path, worktree / path
        if place.parent.resolve() != place.parent:
            raise ParleyError("copy_failed", f"{path} is not copied: a link is in its way.")
        # A link stays one where that works: to a directory, or to another of the copies.
        follow = source.is_file() and os.path.relpath(source.resolve(), checkout) not in found
        try:
            place.parent.mkdir(parents=True, exist_ok=True)
            place.unlink(missing_ok=True)
            shutil.copy2(source, place, follow_symlinks=follow)
        except OSError as error:
            raise ParleyError("copy_failed", f"Could not copy {path}: {error}") from error


def withdraw(worktree: Path, record: Path) -> None:
    """So that none goes stale, or into a commit of a tree that does not ignore it."""
    if record.exists():
        for place in (worktree / path for path in names(record.read_bytes())):
            if place.parent.resolve() == place.parent and (place.is_symlink() or place.is_file()):
                place.unlink()
        record.unlink()
