"""Chooses the deliveries that may land, and chains their merges on one base."""

from collections.abc import Mapping
from pathlib import Path

import attrs

from parley_client.errors import ParleyError
from parley_client.lane import branches, checks, merging, policy, queue
from parley_client.lane.policy import Policy
from parley_client.lane.queue import Delivery, Setback
from parley_client.lane.records import Book
from parley_client.text.lists import named


@attrs.frozen
class Step:
    delivery: Delivery
    base: str
    commit: str
    ends_batch: bool = False
    """It changes the policy, under which those behind it must then be judged."""


def admitted(root: Path, book: Book, tips: Mapping[str, str], rules: Policy) -> list[Delivery]:
    """In landing order."""
    strict = rules.require_reviewer
    ready = [
        each
        for each in book.deliveries
        if each.state == "queued"
        and not queue.obstacle(each, tips.get(each.branch), strict)
        and not prerequisite(root, book, each, rules)
    ]
    return sorted(ready, key=lambda each: queue.ready_since(each, strict))


def prerequisite(root: Path, book: Book, delivery: Delivery, rules: Policy) -> str | None:
    """What it waits for, if work that may not land would land along with it."""
    reasons = {
        each.tip: why
        for each in book.since(delivery.at)
        if (why := queue.holds_back(each, delivery, rules.require_reviewer))
    }
    own = branches.commits(root, rules.ref, delivery.tip) if reasons else set()
    return next((why for tip, why in reasons.items() if tip in own), None)


def chain(root: Path, base: str, deliveries: list[Delivery], rules: Policy) -> list[Step] | Setback:
    """A setback is the first delivery's. A later one that does not fit is left for another batch,
    since what it met may never land."""
    steps: list[Step] = []
    for delivery in deliveries:
        step = _step(root, steps[-1].commit if steps else base, delivery, rules)
        if isinstance(step, Step):
            steps.append(step)
            if step.ends_batch:
                break
        elif not steps:
            return step
    return steps


def _step(root: Path, base: str, delivery: Delivery, rules: Policy) -> Step | Setback:
    tip = delivery.tip
    if merging.contains(root, base, tip):
        return Step(delivery, base, base)
    body = f"Produced by {delivery.producer}, {queue.acceptance(delivery)}."
    merged = merging.merge(root, base, tip, merging.message(rules, delivery.branch, body))
    if isinstance(merged, merging.Conflict):
        why = f"conflict in {named(merged.paths)}" if merged.paths else "it cannot merge"
        return Setback("conflict", why, base, merged.evidence, merged.paths)
    problems = checks.problems(
        root, base, tip, merged, trailer=rules.trailer, require_lf=rules.require_lf
    )
    try:
        after = policy.at(root, merged)
    except ParleyError as error:
        return Setback("check", f"it breaks {policy.FILE}", base, error.message)
    if after is None or after.main != rules.main:
        problems.append(f"It removes {policy.FILE}, or names another main in it.")
    if problems:
        return Setback("check", " ".join(problems).removesuffix("."), base)
    return Step(delivery, base, merged, ends_batch=after != rules)
