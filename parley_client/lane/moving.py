"""Moves main by compare-and-swap, together with the checkout that has it.

The files go first and the ref last, so the reverse of a landing is never left staged. The swap
decides: after a kill, `recover` takes the files back unless main has moved. Only the holder of the
lane calls these; `state` is the lane's directory. No hook runs, so the guard does not object.
"""

import json
import os
import time
from collections.abc import Mapping
from pathlib import Path

from parley_client.errors import ParleyError
from parley_client.lane import branches, checkout, merging
from parley_client.lane.checkout import Blocked
from parley_client.repo.git import git, line
from parley_client.store.folder import Folder

__all__ = ["Blocked", "check", "move", "recover"]

_JOURNAL = "moving.json"
# A live git holds a ref's lock for milliseconds.
_STALE_SECONDS = 2.0


def check(root: Path, state: Path, main: str, old: str, new: str) -> None:
    """Raises Blocked if `move` would. For waiting cheaply, without gating again."""
    recover(root, state)
    if place := checkout.canonical(root, main):
        _note(state, main, old, old, {}, place)
        try:
            with checkout.held(place) as files:
                files.check(old, new)
        finally:
            (state / _JOURNAL).unlink()


def move(root: Path, state: Path, main: str, old: str, new: str, tips: Mapping[str, str]) -> bool:
    """False if main is no longer at `old`, or a branch in `tips` is no longer at its commit.

    Raises Blocked if the checkout is in the way. In both cases nothing has changed.
    """
    recover(root, state)
    if not merging.contains(root, new, old):
        raise ParleyError("git_failed", f"Moving {main} to {new} would drop commits.")
    expected = {main: old, **tips}
    if not _still(root, expected):
        return False
    place = checkout.canonical(root, main)
    try:
        if place is None:
            _note(state, main, old, new, tips, None)
            return _swap(root, main, old, new, tips)
        _note(state, main, old, old, {}, place)  # So far there is only the lock to take back.
        with checkout.held(place) as files:
            head = line(git(place, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD"))
            if head.split("\n") != [old, f"refs/heads/{main}"]:
                return False
            files.check(old, new)
            _note(state, main, old, new, tips, place)
            files.advance(old, new)
            if moved := _swap(place, main, old, new, tips):
                (state / _JOURNAL).unlink()
            return moved
    finally:
        _settle(root, state, killed=False)


def recover(root: Path, state: Path) -> None:
    """Tidy up after a killed `move`. Whether main contains its commit then says if it landed."""
    _settle(root, state, killed=True)


def _settle(root: Path, state: Path, *, killed: bool) -> None:
    if not (state / _JOURNAL).exists():
        return
    noted = json.loads((state / _JOURNAL).read_bytes())
    main, old, new = noted["main"], noted["old"], noted["new"]
    place = Path(noted["place"]) if noted["place"] else None
    if place and not (place / ".git").exists():
        place = None
    if killed and old != new:
        refs = ["HEAD", *(f"refs/heads/{branch}" for branch in (main, *noted["tips"]))]
        _unlock(place or root, refs, new)
    if place and (killed or old != new):
        with checkout.held(place) as files:
            if not merging.contains(root, f"refs/heads/{main}", new) and old != new:
                files.retreat(old, new)
    (state / _JOURNAL).unlink()


def _note(
    state: Path, main: str, old: str, new: str, tips: Mapping[str, str], place: Path | None
) -> None:
    noted = {"main": main, "old": old, "new": new, "tips": [*tips], "place": place and str(place)}
    Folder(str(state)).replace(_JOURNAL, json.dumps(noted).encode(), durably=True)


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
