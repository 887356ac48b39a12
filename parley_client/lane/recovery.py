"""Recovery from a `land` that was killed while it moved main.

A landing is stored, as `landing`, before main moves. Only git knows whether main then got there, so
whoever next edits the queue asks it, and finishes the landing or puts the delivery back. The
checkout and git's own locks are mended before that, by `git.moves.recover`.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from parley_client.lane import kept_tips, reservations
from parley_client.lane.git import branches, merges
from parley_client.lane.policy import Policy
from parley_client.lane.records import Book, Records


@contextmanager
def recovered(records: Records, policy: Policy) -> Iterator[Book]:
    """The book, to edit. Main moves under its lock, so a landing found open here was cut short."""
    with records.locked():
        book = records.read()
        resolve_landings(records, book, policy)
        yield book
        records.save(book)


def resolve_landings(records: Records, book: Book, policy: Policy) -> None:
    """The caller holds the lock."""
    if not (begun := [each for each in book.deliveries if each.state == "landing"]):
        return
    for delivery in begun:
        landing = delivery.landing
        if landing and merges.contains(records.root, policy.ref, landing.main):
            delivery.take("land")
            if not policy.remote:
                kept_tips.release(records.root, delivery)
            paths = branches.changed_paths(records.root, landing.base, delivery.tip)
            for role in delivery.producers:
                reservations.release(records, role, paths)
            book.tell(
                f"Landed {delivery.branch} on {policy.main} as {landing.commit[:12]}: "
                f"{landing.acceptance}; {landing.gate}."
            )
        else:
            delivery.take("abandon")
            delivery.landing = None
    records.save(book)
