"""Carries changes between trees as binary patches, and puts a tree's files in a work tree."""

import os
from collections.abc import Set
from contextlib import suppress
from pathlib import Path, PurePosixPath

from parley_client.errors import ParleyError
from parley_client.repo.differences import PATCH, Change, changes
from parley_client.repo.git import ABSENT, GITLINK, git, line, listing, scratch_index
from parley_client.repo.snapshots import WorkTree


def make(root: Path, old_tree: str, new_tree: str) -> bytes:
    """A patch that has been seen to turn one tree into exactly the other. Empty if they match."""
    patch = git(root, *PATCH, "--binary", old_tree, new_tree)
    if patched(root, old_tree, patch) != new_tree:
        raise ParleyError("patch_failed", f"The patch does not reproduce the tree {new_tree}.")
    return patch


def patched(root: Path, tree: str, patch: bytes) -> str:
    """The tree that results. No file is touched. Raises ParleyError `patch_failed`."""
    with scratch_index(root, tree) as index:
        try:
            git(root, "apply", "--cached", "--allow-empty", stdin=patch, index=index)
        except ParleyError as error:
            raise ParleyError("patch_failed", f"The patch does not apply: {error}") from error
        return line(git(root, "write-tree", index=index))


def apply(work: WorkTree, patch: bytes, onto: str) -> str:
    """Patch a work tree that held the tree `onto`, and return the new tree. See `restore`."""
    result = patched(work.root, onto, patch)
    restore(work, expected=onto, wanted=result)
    return result


def restore(
    work: WorkTree, *, expected: str, wanted: str, spare: Set[str] = frozenset()
) -> list[str]:
    """Give the paths that differ between two trees their `wanted` state. Returns those written.

    If any is in neither state, or an unknown file is in the way, ParleyError `changed_since` names
    them and nothing is touched. Other paths, and those in `spare`, are left alone. It is safe to
    repeat after a crash.
    """
    snapshot = work.snapshot(fresh=True)
    root, now = work.root, snapshot.tree
    concerned = {change.path for change in changes(root, expected, wanted)} - spare
    drifted = {change.path for change in changes(root, expected, now)}
    todo = [change for change in changes(root, now, wanted) if change.path in concerned]
    leaving = {change.path for change in todo if change.new_mode == ABSENT}
    expendable = leaving | snapshot.clutter.keys()
    blocked = [c.path for c in todo if c.path in drifted or _obstructed(root, c, expendable)]
    if blocked:
        raise ParleyError(
            "changed_since",
            "Nothing was written, because these paths hold other work: "
            f"{', '.join(map(repr, blocked))}. Move that work away and try again.",
        )
    for path in leaving:
        (root / path).unlink(missing_ok=True)
        with suppress(OSError):  # Ends at the first that is not empty.
            for parent in PurePosixPath(path).parents[:-1]:
                (root / parent).rmdir()
    with scratch_index(root, wanted) as index:
        arriving = listing(change.path for change in todo if change.path not in leaving)
        git(root, "checkout-index", "--force", "-z", "--stdin", stdin=arriving, index=index)
    return [change.path for change in todo]


def _obstructed(root: Path, change: Change, leaving: set[str]) -> bool:
    """Whether the change would destroy something that no tree holds, such as an ignored file."""
    if GITLINK in (change.old_mode, change.new_mode):
        return True
    if change.old_mode != ABSENT:
        return False
    for parent in reversed(PurePosixPath(change.path).parents[:-1]):
        if (root / parent).is_symlink() or not (root / parent).is_dir():
            return os.path.lexists(root / parent) and str(parent) not in leaving
    place = root / change.path
    if place.is_symlink() or not place.is_dir():
        return os.path.lexists(place) and change.path not in leaving
    inside = (each for each in place.rglob("*") if each.is_symlink() or not each.is_dir())
    return any(str(each.relative_to(root)) not in leaving for each in inside)
