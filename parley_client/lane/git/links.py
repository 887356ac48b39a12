"""Finds the symbolic links that a landing must not bring.

A worker often links `node_modules` to the user's own, and `git add -A` takes the link, since the
rule `node_modules/` ignores only a directory. git treats ignored files as expendable, so the next
checkout of that commit deletes the real directory and leaves a link to itself.
"""

import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from parley_client.repo import worktrees
from parley_client.repo.differences import Change, changes
from parley_client.repo.git import LINK, common_dir, git, line

# As many links as Linux follows in one path.
_MOST_HOPS = 40


def harmful(root: Path, changed: list[Change], tree: str) -> list[str]:
    """One clause for each such link. `changed` are the changes that lead to `tree`."""
    new = [change.path for change in changed if change.new_mode == LINK]
    if not new:
        return []
    places = [Path(os.path.realpath(each)) for each in worktrees.listed(root)]
    checkouts = [each for each in places if (each / ".git").exists()]
    local = [*places, common_dir(root)]
    everything = changes(root, line(git(root, "mktree")), tree)
    blobs = {each.path: each.new_id for each in everything if each.new_mode == LINK}

    @cache
    def target(path: str) -> str | None:
        return os.fsdecode(git(root, "cat-file", "blob", blobs[path])) if path in blobs else None

    found = []
    for path in new:
        hits = (_enters(top, path, target, local) for top in checkouts or places)
        if entered := next(filter(None, hits), None):
            found.append(f"{path} leads into the local checkout {entered}")
        elif top := next((top for top in checkouts if _holds_ignored(top, path)), None):
            found.append(f"{path} would replace the directory {top / path}, which git ignores")
    return found


def _enters(
    top: Path, link: str, target: Callable[[str], str | None], local: list[Path]
) -> Path | None:
    """The local place that `link` reaches after leaving the tree, were that checked out in `top`.

    Inside the tree it follows the tree's links, and outside it those on the disk.
    """
    here, has_left, hops = top, False, 0
    parts = deque(Path(link).parts)
    while parts and hops <= _MOST_HOPS:
        part = parts.popleft()
        here = here.parent if part == ".." else here / part
        has_left = has_left or part.startswith("/") or not here.is_relative_to(top)
        if not has_left:
            onward = target(here.relative_to(top).as_posix())
        elif entered := _place_at(here, local):
            return entered
        else:
            onward = os.readlink(here) if os.path.islink(here) else None
        if onward is not None:
            here, hops = here.parent, hops + 1
            parts.extendleft(reversed(Path(onward.partition("\0")[0]).parts))
    return None


def _place_at(path: Path, local: list[Path]) -> Path | None:
    """By identity too, since a file system may ignore letter case."""
    for place in local:
        with suppress(OSError):
            if path.is_relative_to(place) or path.samefile(place):
                return place
    return None


def _holds_ignored(top: Path, path: str) -> bool:
    """Whether `path` is a real directory there, of which git has no copy."""
    if os.path.realpath(top / path) != str(top / path) or not os.path.isdir(top / path):
        return False
    ignored = ("--others", "--ignored", "--exclude-standard", "--directory")
    return bool(git(top, "ls-files", *ignored, "--", path)) and not git(top, "ls-files", "--", path)
