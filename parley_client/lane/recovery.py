"""Recovery from a `land` or a `requeue` that was killed while it moved main.

A landing is stored, as `landing`, before main moves. Only git knows whether main then got there, so
whoever next edits the queue asks it, and finishes the landing or puts the delivery back. A retreat
is resolved likewise. The checkout and git's own locks are mended before that, by
`git.moves.recover`.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from parley_client.lane import audience, kept_tips, reservations, setbacks
from parley_client.lane.git import branches, merges, moves
from parley_client.lane.policy import Policy
from parley_client.lane.queue import Delivery
from parley_client.lane.records import Book, Records
from parley_client.text.lists import named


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
    _resolve_retreat(records, book, policy)
    if not (begun := [each for each in book.deliveries if each.state == "landing"]):
        return
    for delivery in begun:
        landing = delivery.landing
        if landing and merges.contains(records.root, policy.ref, landing.main):
            delivery.take("land")
            if not policy.remote:
                kept_tips.release(records.root, delivery)
            conclude(records, book, policy, delivery)
        else:
            delivery.take("abandon")
            delivery.landing = None
    records.save(book)


def conclude(records: Records, book: Book, policy: Policy, delivery: Delivery) -> None:
    """Frees the paths of a delivery that has just landed, and tells the channel."""
    landing = delivery.landing
    assert landing
    paths = branches.changed_paths(records.root, landing.base, delivery.tip)
    # A stacked branch's own history still has what was squashed beneath it.
    if brought := {*setbacks.landed_paths(records.root, landing)}:
        paths = [path for path in paths if path in brought]
    for role in delivery.producers:
        reservations.release(records, role, paths)
    news = (
        f"Landed {delivery.branch} on {policy.main} as {landing.commit[:12]}: "
        f"{landing.acceptance}; {landing.gate}."
    )
    advice = audience.after_landing(audience.crews(records.folder), delivery.producer)
    book.tell("\n".join([news, *advice]), concerns=delivery.producer)


def _resolve_retreat(records: Records, book: Book, policy: Policy) -> None:
    if not (retreat := book.retreat):
        return
    if moves.happened(records.root, policy.main, retreat.old, retreat.new):
        taken = [book.get(id) for id in retreat.deliveries]
        for delivery in taken:
            if book.require(delivery.branch).id != delivery.id:  # It has been submitted again.
                delivery.branch = _free_name(records, book, delivery)
            delivery.take("requeue")
            delivery.landing, delivery.held, delivery.requeued = None, "", True
        book.tell(
            f"{policy.remote} never got the landing of {named([each.branch for each in taken])}. "
            f"That is back in the queue, and {policy.main} is back at {retreat.new[:12]}."
        )
    book.retreat = None
    records.save(book)


def _free_name(records: Records, book: Book, delivery: Delivery) -> str:
    name, taken = f"{delivery.branch}-{delivery.id}", branches.tips(records.root)
    while name in taken or book.latest(name):
        name += f"-{delivery.id}"
    return name
