"""Keeps main and the remote together: what to build on, and what is still to be pushed."""

from parley_client.errors import ParleyError
from parley_client.lane import merging, publishing
from parley_client.lane.policy import Policy
from parley_client.lane.records import Book, Records


def base(records: Records, book: Book, rules: Policy, main: str, theirs: str | None) -> str:
    """Main, with whatever the remote has beyond it. `theirs` is the remote's main."""
    root, name = records.root, f"{rules.remote}/{rules.main}"
    if theirs is None or theirs == main:
        return main
    if (
        (last := book.last_pushed())
        and merging.contains(root, main, last.main)
        and not merging.contains(root, theirs, last.main)
    ):
        raise ParleyError(
            "remote_moved",
            f"{name} was rewound past the landing {last.main[:12]}. Drop that from "
            f"{rules.main} too, or put it back with: git push {rules.remote} {rules.main}",
        )
    if merging.contains(root, main, theirs):
        return main
    if merging.contains(root, theirs, main):
        return theirs
    merged = merging.merge(root, main, theirs, merging.message(rules, name))
    if isinstance(merged, merging.Conflict):
        raise ParleyError(
            "remote_moved",
            f"{rules.main} conflicts with {name}. Where it is checked out, run: "
            f"git pull --no-rebase {rules.remote} {rules.main}",
        )
    return merged


def is_owed(book: Book, rules: Policy) -> bool:
    landings = (each.landing for each in book.deliveries if each.state == "landed")
    return bool(rules.remote) and any(landing and not landing.published for landing in landings)


def publish(records: Records, rules: Policy, main: str, theirs: str | None) -> bool:
    """Push and read back. False if the remote has moved on from `theirs`."""
    assert rules.remote
    try:
        publishing.push(records.root, rules.remote, rules.main, main, theirs)
    except ParleyError as error:
        if error.code == "remote_moved" and publishing.read(
            records.root, rules.remote, rules.main
        ) not in (theirs, None):
            return False
        raise
    with records.editing() as book:
        for delivery in book.deliveries:
            if delivery.state == "landed" and delivery.landing:
                delivery.landing.published = True
        book.tell(f"{rules.remote} has {rules.main} at {main[:12]}.")
    return True
