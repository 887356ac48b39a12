"""Finds a link by which a check in a worktree would run the checkout's code instead of its own.

An npm workspace links `node_modules/NAME` to `packages/NAME`. So a worktree that borrows the user's
`node_modules` also borrows the user's packages, and a broken one passes its tests.
"""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from parley_client.errors import ParleyError
from parley_client.repo.git import git, names


def refuse_those_into(checkouts: Sequence[Path], worktree: Path) -> None:
    """Raises ParleyError `links_to_checkout`. A link to what git ignores there is fine."""

    @cache
    def sources(checkout: Path) -> tuple[set[str], set[str]]:
        listed = names(git(checkout, "ls-files", "-z", "-co", "--exclude-standard"))
        files = {path.rstrip("/") for path in listed}
        folders = {Path(folder) for folder in set(map(os.path.dirname, files))}
        return files, {str(each) for folder in folders for each in (folder, *folder.parents)}

    def is_source(checkout: Path, target: Path) -> bool:
        (files, folders), path = sources(checkout), target.relative_to(checkout)
        # A submodule is listed as one file.
        return str(path) in folders or any(str(each) in files for each in (path, *path.parents))

    checkouts = [each for each in checkouts if (each / ".git").exists()]  # Not a bare one.
    pending, seen = [(worktree, Path())], set[str]()
    while pending:
        top, shown = pending.pop()
        for link in _links(str(top), seen):
            target = Path(os.path.realpath(link))
            if target.is_relative_to(worktree):
                continue
            name = shown / os.path.relpath(link, top)
            inside = [each for each in checkouts if target.is_relative_to(each)]
            if any(is_source(each, target) for each in inside):
                raise ParleyError(
                    "links_to_checkout",
                    f"The worktree's {name} leads to {target}, so a check would test your "
                    "checkout's code. Have the set-up install what it needs, as `npm ci` does, "
                    "instead of linking it.",
                )
            # Not just any directory: it might be a home directory, or a data set.
            if inside or "node_modules" in (*name.parts, *target.parts):
                pending.append((target, name))


def _links(top: str, seen: set[str]) -> Iterator[str]:
    """It reads directories only, and asks nothing about each file."""
    folders = [top]
    while folders:
        if (folder := folders.pop()) in seen:
            continue
        seen.add(folder)
        try:
            entries = list(os.scandir(folder))
        except OSError:  # A check could not read it either.
            continue
        for entry in entries:
            if entry.is_symlink():
                yield entry.path
            elif entry.is_dir() and entry.name != ".git":
                folders.append(entry.path)
