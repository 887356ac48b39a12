"""Gives a worktree the ignored files, such as `.env`, that the project file lists."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from parley_client.errors import ParleyError
from parley_client.repo import patterns
from parley_client.repo.git import git, listing, names


def give(checkout: Path, worktree: Path, wanted: Sequence[str], record: Path) -> None:
    """`record` lists them for `withdraw`. A file that the tree itself has stays as it is."""
    if not wanted:
        return
    # So that git need not list all of node_modules. Here `*` matches a slash too.
    rough = [re.sub(r"\*\*/|[?\[\]]|[^ -~]+", "*", os.path.normpath(each)) for each in wanted]

    def listed(root: Path, *options: str) -> set[str]:
        query = ("ls-files", "-z", *options, "--", *rough)
        return set(names(git(root, *query, env={"GIT_LITERAL_PATHSPECS": "0"})))

    folders = [f"{each}/" for each in wanted if not each.endswith(("/", "*"))]
    found = {
        path
        for path in listed(checkout, "--others", "--ignored", "--exclude-standard")
        if not path.endswith("/") and patterns.covers([*wanted, *folders], path)
    }
    paths = sorted(found - listed(worktree))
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


def given(record: Path) -> list[str]:
    return names(record.read_bytes()) if record.exists() else []


def withdraw(worktree: Path, record: Path) -> None:
    """So that none goes stale, or into a commit of a tree that does not ignore it."""
    for place in (worktree / path for path in given(record)):
        if place.parent.resolve() == place.parent and (place.is_symlink() or place.is_file()):
            place.unlink()
    record.unlink(missing_ok=True)
