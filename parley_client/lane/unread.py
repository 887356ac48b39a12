"""A worktree for a branch that nobody has read: the reviewer agent's, or that of a producer's checks.

It is new each time, and gets no copies, no credentials and none of the variables that main passes.
"""

import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from parley_client.lane import gate
from parley_client.lane.git import moves
from parley_client.lane.policy import Policy
from parley_client.lane.records import Records
from parley_client.repo import places, preparation, process_trees, signals, worktrees
from parley_client.repo.checks import Check, Checks
from parley_client.repo.commands import Command
from parley_client.repo.project_file import ProjectFile
from parley_client.store.lock import Lock

# As long as the board gives an agent.
TIMEOUT = 1800


@contextmanager
def workplace(
    records: Records,
    name: str,
    tip: str,
    on_kept: Callable[[list[str]], None],
    known: Collection[str] = (),
) -> Iterator[Path]:
    """A directory that holds the worktree `tree`, for the one caller that has a lock on `name`.

    Its place is fixed, so that the next caller clears up after one that was killed. `known` are
    the trees that, by the end, need no keeping.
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
            worktrees.create(records.root, place / "tree", head=tip, tree=tip, unread=True)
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


def withheld(policy: Policy, project: ProjectFile) -> list[str]:
    commands = [*policy.setup, *policy.gate, *policy.release_gate]
    return [*gate.passed_to(commands, project), *policy.withheld]


def checks_in(place: Path, policy: Policy, project: ProjectFile) -> Checks:
    names = withheld(policy, project)
    return Checks(place / "tree", TIMEOUT, place / "processes", scratch=place, withheld=names)


def set_up(checks: Checks, checkout: Path, setup: list[Command]) -> Check | None:
    """Returns the command that failed, if any."""
    try:
        return signals.run(
            partial(preparation.prepare, checks, checkout=checkout, setup=setup, unread=True)
        )
    finally:
        if setup:
            worktrees.settle(checks.directory)
