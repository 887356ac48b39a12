"""Worktrees of our own: detached, filled from a tree, and marked so that only they are removed."""

import os
import shutil
import threading
from pathlib import Path

from parley_client.errors import ParleyError
from parley_client.repo import clutter
from parley_client.repo.git import common_dir, git, line

# The reason on git's lock, which also keeps `git worktree prune` away.
MARK = "in use by Parley"
_WHOLE = ("-c", "core.sparseCheckout=false")
# git fails on reading the entry of a worktree that another git is still adding.
_REGISTRY = threading.Lock()


def create(root: Path, path: Path, *, head: str, tree: str) -> None:
    """A worktree at `path`, outside the project, with HEAD at `head` and the files of `tree`.

    It replaces one that we made there before; give it a new `WorkTree` cache. It has no ignored
    files, and its submodules are empty.
    """
    remove(root, path)
    options = ("--detach", "--no-checkout", "--lock", "--reason", MARK)
    with _REGISTRY:
        git(root, *_WHOLE, "worktree", "add", *options, str(path.resolve()), head)
    git(path, *_WHOLE, "read-tree", "--reset", "-u", tree)


def remove(root: Path, path: Path) -> None:
    """Delete our worktree with all that it holds: `git.keep` a snapshot first if it matters.

    Nothing there is fine. Anything that we did not make raises ParleyError `not_ours`.
    """
    place = path.parent.resolve() / path.name
    with _REGISTRY:
        known = listed(root).get(place)
        ours = known.get("locked") == MARK if known else _is_forgotten(root, place)
        if place.is_symlink() or (not ours and place.exists() and not _is_vacant(place)):
            raise ParleyError("not_ours", f"Parley did not make {path}, and leaves it alone.")
        if place.exists() and (ours or os.listdir(place)):
            try:
                shutil.rmtree(place)  # git will not remove one that is damaged or half made.
            except OSError as error:
                raise ParleyError("git_failed", f"Could not remove {path}: {error}") from error
        if ours and known:
            git(root, "worktree", "remove", "--force", "--force", str(place))


def listed(root: Path) -> dict[Path, dict[str, str]]:
    """Every worktree, the main one first, with git's fields: `HEAD`, `branch`, `locked`..."""
    entries = os.fsdecode(git(root, "worktree", "list", "--porcelain", "-z")).split("\0\0")[:-1]
    found = (dict(field.partition(" ")[::2] for field in entry.split("\0")) for entry in entries)
    return {Path(fields["worktree"]): fields for fields in found}


def is_ours(root: Path, place: Path) -> bool:
    return listed(root).get(place, {}).get("locked") == MARK and not place.is_symlink()


def _is_vacant(place: Path) -> bool:
    return place.is_dir() and clutter.is_empty(place)


def _is_forgotten(root: Path, place: Path) -> bool:
    """Whether `place`, which git does not list, was this repository's: before a new clone, say."""
    if not (place / ".git").is_file():
        return False
    entry = place / line((place / ".git").read_bytes()).removeprefix("gitdir: ")
    return entry.resolve().parent == common_dir(root) / "worktrees"
