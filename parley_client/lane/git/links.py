"""Finds the symbolic links that a landing must not bring.

A worker often links `node_modules` to the user's own, and `git add -A` takes the link, since the
rule `node_modules/` ignores only a directory. git treats ignored files as expendable, so the next
checkout of that commit deletes the real directory and leaves a link to itself.
"""

import os
from collections import deque
from pathlib import Path

from parley_client.repo import worktrees
from parley_client.repo.differences import Change, changes
from parley_client.repo.git import LINK, common_dir, git, line, listing

# As many links as Linux follows in one path.
_MOST_HOPS = 40


def harmful(root: Path, changed: list[Change], tree: str) -> list[str]:
    """One clause for each such link. `changed` are the changes that lead to `tree`."""
    new = {change.path for change in changed if change.new_mode == LINK}
    if not new:
        return []
    places = [Path(os.path.realpath(each)) for each in worktrees.listed(root)]
    checkouts = [each for each in places if os.path.exists(each / ".git")]
    known, targets, found = [*places, common_dir(root)], _targets(root, tree), []
    for link in targets:
        # An old link counts too, if a new one on its way now sends it there.
        walks = (_follow(top, link, targets, known) for top in checkouts)
        if entered := next((place for place, way in walks if place and way & new), None):
            found.append(f"{link} leads into the local checkout {entered}")
        elif link in new and (top := next((t for t in checkouts if _is_ignored(t, link)), None)):
            found.append(f"{link} would replace {top / link}, which git ignores")
    return found


def _targets(root: Path, tree: str) -> dict[str, str]:
    """What each link of the tree says."""
    links = [
        each for each in changes(root, line(git(root, "mktree")), tree) if each.new_mode == LINK
    ]
    asked = "".join(f"{each.new_id}\n" for each in links).encode()
    rest, found = git(root, "cat-file", "--batch=%(objectsize)", stdin=asked), {}
    for each in links:
        size, _, rest = rest.partition(b"\n")
        found[each.path] = os.fsdecode(rest[: int(size)].partition(b"\0")[0])
        rest = rest[int(size) + 1 :]
    return found


def _follow(
    top: Path, link: str, targets: dict[str, str], known: list[Path]
) -> tuple[Path | None, set[str]]:
    """The checkout that `link` enters after leaving the tree, and the tree's links on its way.

    The tree is taken to be checked out in `top`. Outside it, the links on the disk are followed.
    """
    here, has_left, way = top, False, list[str]()
    parts = deque(Path(link).parts)
    while parts and len(way) <= _MOST_HOPS:
        part = parts.popleft()
        here = here.parent if part == ".." else here / part
        has_left = has_left or not here.is_relative_to(top)
        if not has_left:
            name = here.relative_to(top).as_posix()
            if name.lower() == ".git":
                return top, {*way}
            onward = targets.get(name)
        elif here not in top.parents and (here in known or os.path.exists(here / ".git")):
            return here, {*way}
        else:
            name, onward = str(here), os.readlink(here) if os.path.islink(here) else None
        if onward is not None:
            way.append(name)
            here = here.parent
            parts.extendleft(reversed(Path(onward).parts))
    # Every way out of a nested worktree crosses the checkout around it, so only its end counts.
    if not has_left or not os.path.exists(here) or (here in top.parents and here not in known):
        return None, {*way}
    return next((each for each in known if here.is_relative_to(each)), None), {*way}


def _is_ignored(top: Path, path: str) -> bool:
    """Whether `path` is a real file or directory there, of which git has no copy."""
    if os.path.realpath(top / path) != str(top / path) or not os.path.exists(top / path):
        return False
    if not git(top, "ls-files", "--others", "--ignored", "--exclude-standard", "--", path):
        return False
    # A directory of sources that only holds a cache is not one. Ask about a new name inside it.
    asked = listing([f"./{path}/any-name" if os.path.isdir(top / path) else f"./{path}"])
    check = ("check-ignore", "--no-index", "-z", "--stdin")
    return bool(git(top, *check, stdin=asked, env={"GIT_LITERAL_PATHSPECS": "0"}, ok=(0, 1)))
