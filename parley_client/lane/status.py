"""The queue as plain data. It changes nothing, so it also works where the records are read-only."""

from typing import Any

import attrs

from parley_client.lane import batches, hooks, kept_tips, proof, queue, requeueing
from parley_client.lane.git import branches, merges
from parley_client.lane.policy import Policy
from parley_client.lane.queue import Delivery
from parley_client.lane.records import Book, Records

# Closed deliveries, shown for context.
_RECENT = 10
# The queue's own bookkeeping, which is no part of the promised shape.
_PRIVATE = ("earlier_producers", "earlier_conflicts", "withdrawn", "requeued", "pull", "by_hand")


def status(records: Records, policy: Policy, *, everything: bool = False) -> dict[str, Any]:
    book, tips = records.read(), branches.tips(records.root)
    closed = [each.id for each in book.deliveries if not each.is_open and each.state != "replaced"]
    current = [
        each
        for each in book.deliveries
        if each.is_open or _owes_push(each, policy) or each.id in closed[-_RECENT:]
    ]
    shown = book.everything() if everything else current
    lapses = hooks.lapses(records.root, policy)
    return {
        "main": policy.main,
        "tip": tips.get(policy.main),
        "channel": records.channel,
        "running": records.is_landing(),
        "guard": _guard(records, lapses),
        "hooks": lapses,
        "deliveries": describe(records, book, shown, tips, policy),
    }


def _guard(records: Records, lapses: list[hooks.Lapse]) -> str:
    if any(each["hook"] == hooks.GUARD.name for each in lapses):
        return "lapsed"
    return "on" if hooks.GUARD.name in hooks.installed(records.root) else "absent"


def describe(
    records: Records, book: Book, deliveries: list[Delivery], tips: dict[str, str], policy: Policy
) -> list[dict[str, Any]]:
    verified, found = records.released_commits(), []
    for each in deliveries:
        data = attrs.asdict(each, filter=lambda field, _: field.name not in _PRIVATE)
        if landing := data["landing"]:  # Only by a release of the very commit that main moved to.
            landing["release_verified"] = landing["main"] in verified
            landing["requires_combined_gate"] = False  # No path ever calls for a fuller gate.
        data["pull_request"] = _pull_request(each)
        found.append(data | {"waits_for": _waits_for(records, book, each, tips, policy)})
    return found


def _pull_request(delivery: Delivery) -> dict[str, Any] | None:
    if not ((pull := delivery.pull) and pull.number and pull.head):
        return None
    return {"number": pull.number, "url": pull.url, "state": pull.state, "head": pull.head.commit}


def _waits_for(
    records: Records, book: Book, delivery: Delivery, tips: dict[str, str], policy: Policy
) -> str | None:
    pull = delivery.pull if policy.publish == "pull-request" else None
    if not delivery.is_open and pull and pull.number and pull.is_open:
        return "the lane to close its pull request"
    if not delivery.is_open:
        return _push(records, delivery, policy) if _owes_push(delivery, policy) else None
    if obstacle := _obstacle(records, delivery, tips.get(delivery.branch), policy):
        return obstacle
    if obstacle := batches.prerequisite(records.root, book, delivery, policy):
        return obstacle
    if pull and pull.waits_for and not delivery.held:
        return pull.waits_for
    return f"the lane, which had to wait: {delivery.held}" if delivery.held else "the lane"


def _obstacle(records: Records, delivery: Delivery, tip: str | None, policy: Policy) -> str | None:
    if tip is None:  # A record from before tips were kept gets its ref at the next save.
        is_there = merges.exists(records.root, delivery.tip)
        delivery = attrs.evolve(delivery, kept=delivery.tip if is_there else None)
    obstacle = queue.obstacle(delivery, tip, policy.require_reviewer)
    if delivery.state in ("rewoken", "rejected"):
        way = kept_tips.way_to(records.root, delivery) if queue.stands_alone(delivery, tip) else ""
        return f"{obstacle}. {way}" if way else obstacle
    # A review would be wasted on a delivery that lacks proof.
    return queue.outdated(delivery, tip) or proof.lacking(delivery, policy) or obstacle


def _push(records: Records, delivery: Delivery, policy: Policy) -> str:
    if requeueing.is_on(records.root, records.read(), policy.ref, delivery):
        return f"the push to {policy.remote}"
    return f"`parley lane requeue`, since {policy.main} lost it before it was pushed"


def _owes_push(delivery: Delivery, policy: Policy) -> bool:
    return bool(policy.remote and delivery.landing and not delivery.landing.published)
