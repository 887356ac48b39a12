"""A worktree for one use: a review by an agent, or the checks of one submission."""

import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from parley_client.lane.git import moves
from parley_client.lane.records import Records
from parley_client.repo import places, process_trees, worktrees
from parley_client.store.lock import Lock

# As long as the board gives an agent.
TIMEOUT = 1800


@contextmanager
def made(
    records: Records,
    name: str,
    tip: str,
    on_kept: Callable[[list[str]], None],
    *,
    known: Collection[str] = (),
    unread: bool = False,
) -> Iterator[Path]:
    """A directory that holds the worktree `tree`, for the one caller that has a lock on `name`.

    Its place is fixed, so that the next caller clears up after one that was killed. `known` are
    the trees that, by the end, need no keeping. `unread` is as for `worktrees.create`.
    """
    place = places.prepared("reviews") / f"{records.channel}-{name}"

    def clear(place: Path) -> None:
        process_trees.end_recorded(place / "processes")
        moves.recover(records.root, place)
        with _in_turn(records):
            kept = worktrees.remove(records.root, place / "tree", known=known)
        if kept:
            on_kept(kept)
        shutil.rmtree(place)

    for left in (places.usual("reviews") / place.name, place):
        if left.exists():
            clear(left)
    (place / "processes").mkdir(parents=True)
    try:
        with _in_turn(records):
            worktrees.create(records.root, place / "tree", head=tip, tree=tip, unread=unread)
        yield place
    finally:
        clear(place)


@contextmanager
def _in_turn(records: Records) -> Iterator[None]:
    """git fails on reading the entry of a worktree that another git is adding or removing."""
    lock = Lock(records.folder, "worktrees.lock")
    taken = lock.acquire(TIMEOUT)
    try:
        yield
    finally:
        if taken:
            lock.release()
