"""Moves a branch by compare-and-swap, together with the checkout that has it.

The branch is main, or for a reviewer's commit a delivery's. A move has four stages:

1. Take git's index lock in the checkout, and refuse if uncommitted work is in the way.
2. Write the move to a journal in `state`, the caller's directory.
3. Update the files and the index.
4. Swap the ref, and delete the journal.

The files go first and the ref last, so the reverse of a landing is never left staged. The swap
decides: after a kill, `recover` takes the files back unless the branch has moved. One process at a
time may use a `state`. No hook runs, so the guard does not object.
"""

import os
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import attrs

from parley_client import record_formats
from parley_client.errors import ParleyError
from parley_client.lane.git import branches, merges
from parley_client.repo import clutter, worktrees
from parley_client.repo.differences import Change, changes
from parley_client.repo.git import (
    ABSENT,
    GITLINK,
    git,
    git_dir,
    line,
    listing,
    names,
    users_setting,
)
from parley_client.store.folder import Folder
from parley_client.text.lists import named

_JOURNAL = "moving.json"
# A live git holds a ref's lock for milliseconds.
_STALE_SECONDS = 2.0
_UNFINISHED = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-apply": "`git am`",
}
# These detach HEAD, and name the branch that they will come back to.
_AWAY = {
    "rebase-merge/head-name": "rebase",
    "rebase-apply/head-name": "rebase",
    "BISECT_START": "bisect",
}
# Our index.lock is a link to this: made in one step, and never mistaken for another's.
_MARK = "held by parley lane land"
# An editor's `git status` holds the index for less than this.
_LOCK_TIMEOUT = 1.0
# A write that a kill cut short ends at a page.
_PAGE = 4096


class Blocked(ParleyError):
    """Main cannot move yet. Nothing has changed, and the message says what to wait for."""

    def __init__(self, message: str) -> None:
        super().__init__("checkout_blocked", message)


@attrs.frozen
class _Journal:
    """A move under way. While `old` and `new` are equal, only the index lock has been taken."""

    main: str
    old: str
    new: str
    tips: list[str]
    """The other branches that the swap locks."""
    place: str | None
    """The checkout."""


def check(root: Path, state: Path, main: str, old: str, new: str) -> None:
    """Raises Blocked if `move` would. For waiting cheaply, without gating again."""
    recover(root, state)
    if place := _canonical(root, main):
        _journal(state, main, old, old, {}, place)
        try:
            with _held(place) as files:
                files.check(old, new)
        finally:
            (state / _JOURNAL).unlink()


def move(
    root: Path,
    state: Path,
    main: str,
    old: str,
    new: str,
    tips: Mapping[str, str],
    *,
    back: bool = False,
) -> bool:
    """False if main is no longer at `old`, or a branch in `tips` is no longer at its commit.

    Raises Blocked if the checkout is in the way. In both cases nothing has changed. Only with
    `back` may main lose commits.
    """
    recover(root, state)
    if not (back or merges.contains(root, new, old)):
        raise ParleyError("git_failed", f"Moving {main} to {new} would drop commits.")
    expected = {main: old, **tips}
    if not _still(root, expected):
        return False
    place = _canonical(root, main)
    try:
        if place is None:
            _journal(state, main, old, new, tips, None)
            return _swap(root, main, old, new, tips)
        _journal(state, main, old, old, {}, place)  # So far there is only the lock to take back.
        with _held(place) as files:
            head = line(git(place, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD"))
            if head.split("\n") != [old, f"refs/heads/{main}"]:
                return False
            files.check(old, new)
            _journal(state, main, old, new, tips, place)
            files.advance(old, new)
            if moved := _swap(place, main, old, new, tips):
                (state / _JOURNAL).unlink()
            return moved
    finally:
        _tidy_up(root, state, killed=False)


def recover(root: Path, state: Path) -> None:
    """Tidy up after a killed `move`."""
    _tidy_up(root, state, killed=True)


def happened(root: Path, main: str, old: str, new: str) -> bool:
    """Whether a move took place, though main may have got further commits since."""
    ref = f"refs/heads/{main}"
    if not merges.contains(root, ref, new):
        return False
    return merges.contains(root, new, old) or not merges.contains(root, ref, old)


def _tidy_up(root: Path, state: Path, *, killed: bool) -> None:
    repair = "Delete it, and look for a half-made landing with: git status"
    if not (noted := record_formats.load(state / _JOURNAL, _Journal, repair=repair)):
        return
    main, old, new = noted.main, noted.old, noted.new
    place = Path(noted.place) if noted.place else None
    if place and not (place / ".git").exists():
        place = None
    if killed and old != new:
        refs = ["HEAD", *(f"refs/heads/{branch}" for branch in (main, *noted.tips))]
        _unlock(place or root, refs, new)
    if place and (killed or old != new):
        with _held(place) as files:
            if old != new and not happened(root, main, old, new):
                files.retreat(old, new)
    (state / _JOURNAL).unlink()


def _journal(
    state: Path, main: str, old: str, new: str, tips: Mapping[str, str], place: Path | None
) -> None:
    noted = attrs.asdict(_Journal(main, old, new, [*tips], str(place) if place else None))
    Folder(str(state)).replace(_JOURNAL, record_formats.encode(noted), durably=True)


def _swap(root: Path, main: str, old: str, new: str, tips: Mapping[str, str]) -> bool:
    orders = [f"verify refs/heads/{branch} {tip}" for branch, tip in tips.items()]
    # Without `commit`, git drops a list that a kill cut short.
    text = "\n".join(["start", *orders, f"update refs/heads/{main} {new} {old}", "commit", ""])
    try:
        git(root, "update-ref", "-m", "parley lane: land", "--stdin", stdin=os.fsencode(text))
    except ParleyError as error:
        if branches.tip(root, main) == new:
            return True
        if not _still(root, {main: old, **tips}):
            return False
        raise Blocked(f"{main} cannot be moved. {error}") from error
    return True


def _still(root: Path, expected: Mapping[str, str]) -> bool:
    return expected.items() <= branches.tips(root).items()


def _unlock(root: Path, refs: list[str], new: str) -> None:
    """Remove the locks of our own killed swap: they are empty or name its commit, and they stay."""
    asked = [word for ref in refs for word in ("--git-path", ref)]
    for path in line(git(root, "rev-parse", *asked)).split("\n"):
        lock = root / f"{path}.lock"
        try:
            seen = lock.stat()
            time.sleep(min(_STALE_SECONDS, max(0, seen.st_mtime + _STALE_SECONDS - time.time())))
            if lock.stat().st_mtime == seen.st_mtime and line(lock.read_bytes()) in ("", new):
                lock.unlink()
        except (FileNotFoundError, NotADirectoryError):
            continue


def _canonical(root: Path, main: str) -> Path | None:
    """The worktree that has main checked out. Raises Blocked while that is not clear."""
    ref, found = f"refs/heads/{main}", []
    for place, fields in worktrees.listed(root).items():
        if not (place / ".git").exists():
            continue
        if fields.get("branch") == ref:
            found.append(place)
        elif "detached" in fields:
            own = git_dir(place)
            for name, what in _AWAY.items():
                if (own / name).exists() and line((own / name).read_bytes()) in (ref, main):
                    raise Blocked(f"A {what} of {main} is under way in {place}. Finish it.")
    if len(found) > 1:
        raise Blocked(f"{main} is checked out in {found[0]} and {found[1]}. Switch one away.")
    return found[0] if found else None


@contextmanager
def _held(place: Path) -> Iterator["_Checkout"]:
    """Takes git's index lock, so that nobody commits while the files and main disagree."""
    own = git_dir(place)
    lock = own / "index.lock"
    deadline = time.monotonic() + _LOCK_TIMEOUT
    while not (lock.is_symlink() and os.readlink(lock) == _MARK):
        try:
            lock.symlink_to(_MARK)
        except FileExistsError:
            if time.monotonic() > deadline:
                raise Blocked(f"git is busy in {place}. If it is not, delete {lock}.") from None
            time.sleep(_LOCK_TIMEOUT / 20)
    try:
        yield _Checkout(place, own)
    finally:
        for leftover in own.glob("index.parley*"):
            leftover.unlink()
        lock.unlink(missing_ok=True)


class _Checkout:
    """Changes the files of a checkout, and leaves all uncommitted work as it is.

    git works on a draft of the index, which then replaces the real one in one step.
    """

    def __init__(self, place: Path, git_dir: Path) -> None:
        self.place = place
        self._git_dir = git_dir
        self._draft = git_dir / "index.parley"
        self._clutter: set[str] = set()
        """What `check` found where the move writes. git would stop at it."""
        # Where the file system keeps no modes or links, every file would pass for uncommitted work.
        self._settings = [
            word
            for key in ("core.fileMode", "core.symlinks")
            for word in ("-c", f"{key}={users_setting(place, key, 'bool') or 'true'}")
        ]

    def check(self, old: str, new: str) -> None:
        """Raises Blocked if anything is in the way of `advance`."""
        for name, what in _UNFINISHED.items():
            # Some are refs, which are not files in every repository.
            if (self._git_dir / name).exists() or (
                name.isupper() and merges.exists(self.place, name)
            ):
                raise Blocked(f"A {what} is under way in {self.place}. Finish or abort it.")
        self._start_draft()
        # With the optional lock it also refreshes the draft, which `read-tree` needs.
        status = ("status", "--porcelain", "-z", "-uno", "--no-renames", "--ignore-submodules")
        listed = self._git(*status, env={"GIT_OPTIONAL_LOCKS": "1"})
        dirty = {entry[3:] for entry in names(listed)}
        changed = changes(self.place, old, new)
        leaving = {change.path for change in changed if change.status == "D"}
        found = dirty.intersection(change.path for change in changed)
        for change in changed:
            strangers = set(self._strangers(change, leaving))
            expendable = {path for path in strangers if clutter.is_clutter(self.place / path)}
            self._clutter |= expendable - dirty
            if others := strangers - (expendable - dirty):
                inside = all(path.startswith(f"{change.path}/") for path in others)
                found |= {change.path} if inside else others
        if found:
            shown = named([repr(path) for path in sorted(found)])
            raise Blocked(
                f"Uncommitted work in {self.place} is in the way: {shown}. "
                "Commit it or move it aside."
            )

    def advance(self, old: str, new: str) -> None:
        """After `check`. If it raises, call `retreat`."""
        for path in self._clutter:
            (self.place / path).unlink(missing_ok=True)
        try:
            self._git("read-tree", "-m", "-u", old, new)
        except ParleyError as error:
            raise Blocked(f"The checkout cannot be updated. {error}") from error
        self._draft.replace(self._git_dir / "index")

    def retreat(self, old: str, new: str) -> None:
        """Take back however much of `advance` was done. What was edited since then stays."""
        committed = {change.path for change in changes(self.place, old, "HEAD")}
        changed = [each for each in changes(self.place, old, new) if each.path not in committed]
        for path in self._written(changed):
            (self.place / path).unlink()
            with suppress(OSError):
                os.removedirs((self.place / path).parent)
        self._start_draft()
        unlike_new = set(names(self._git("diff-index", "--cached", "--name-only", "-z", new, "--")))
        staged = [each for each in changed if each.path not in unlike_new]
        self._stage([f"{each.old_mode} {each.old_id}\t{each.path}" for each in staged])
        known = set(names(self._git("ls-files", "-z")))
        gone = [e.path for e in changed if e.path in known and not self._present(e.path)]
        restore = ("checkout-index", "-q", "-u", "-z", "--stdin")
        self._git(*restore, stdin=listing(gone), ok=(0, 1, 128))
        self._draft.replace(self._git_dir / "index")

    def _written(self, changed: list[Change]) -> list[str]:
        """The files that hold what we put there, whole or cut short."""
        self._start_draft()
        self._draft.unlink()
        present = [each for each in changed if self._present(each.path)]
        arrived = [each for each in present if each.new_mode not in (ABSENT, GITLINK)]
        self._stage([f"{each.new_mode} {each.new_id}\t{each.path}" for each in arrived])
        self._git("update-index", "-q", "--refresh")
        differing = set(names(self._git("diff-files", "--name-only", "-z")))
        whole = {each.path for each in arrived} - differing
        return [each.path for each in present if each.path in whole or self._is_cut_short(each)]

    def _is_cut_short(self, change: Change) -> bool:
        """On the way there, or on the way back."""
        file = self.place / change.path
        if file.is_symlink() or not file.is_file() or file.stat().st_size % _PAGE:
            return False
        sides = ((change.old_mode, change.old_id), (change.new_mode, change.new_id))
        blobs = (self._git("cat-file", "blob", id) for mode, id in sides if mode[:3] == "100")
        return any(blob.startswith(file.read_bytes()) for blob in blobs)

    def _strangers(self, change: Change, leaving: set[str]) -> Iterator[str]:
        """Untracked and ignored files where `change` writes: git would destroy the ignored."""
        if change.status == "D" or change.new_mode == change.old_mode == GITLINK:
            return
        for parent in reversed(Path(change.path).parents[:-1]):
            if self._present(str(parent)) and not _is_directory(self.place / parent):
                yield from {str(parent)} - leaving
                return
        target = self.place / change.path
        if _is_directory(target):
            inside = (each for each in target.rglob("*") if not _is_directory(each))
            yield from {str(each.relative_to(self.place)) for each in inside} - leaving
        elif change.old_mode == ABSENT and self._present(change.path):
            # Where letter case is ignored, a file that is being renamed answers to both names.
            twins = (self.place / p for p in leaving if p.lower() == change.path.lower())
            if not any(os.path.lexists(t) and t.lstat() == target.lstat() for t in twins):
                yield change.path

    def _start_draft(self) -> None:
        Path(f"{self._draft}.lock").unlink(missing_ok=True)  # Left by a kill.
        # With its time, by which git knows the entries that it cannot trust.
        shutil.copy2(self._git_dir / "index", self._draft)

    def _stage(self, entries: list[str]) -> None:
        # Removals first, since a file may take a directory's place.
        asked = listing(sorted(entries))
        self._git("update-index", "-z", "--index-info", stdin=asked)

    def _present(self, path: str) -> bool:
        """What lies behind a link is somebody else's file."""
        parents = (self.place / parent for parent in Path(path).parents[:-1])
        return os.path.lexists(self.place / path) and all(map(_is_directory, parents))

    def _git(self, *arguments: str, **options: Any) -> bytes:
        return git(self.place, *self._settings, *arguments, index=self._draft, **options)


def _is_directory(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
