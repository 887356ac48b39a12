"""A batch: the deliveries that may land, their merges on one base, and how many are green."""

from collections.abc import Callable, Mapping
from pathlib import Path

import attrs

from parley_client.errors import ParleyError
from parley_client.lane import policy, queue, setbacks
from parley_client.lane.git import branches, merges
from parley_client.lane.policy import Policy
from parley_client.lane.queue import Delivery, Setback
from parley_client.lane.records import Book
from parley_client.repo import project_file
from parley_client.text.lists import named


@attrs.frozen
class Merge:
    """One delivery's place in a batch: `commit` is its merge with `base`."""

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


def chain(
    root: Path, base: str, deliveries: list[Delivery], rules: Policy
) -> list[Merge] | Setback:
    """A setback is the first delivery's. A later one that does not fit is left for another batch,
    since what it met may never land."""
    batch: list[Merge] = []
    for delivery in deliveries:
        merge = _merge(root, batch[-1].commit if batch else base, delivery, rules)
        if isinstance(merge, Merge):
            batch.append(merge)
            if merge.ends_batch:
                break
        elif not batch:
            return merge
    return batch


def _merge(root: Path, base: str, delivery: Delivery, rules: Policy) -> Merge | Setback:
    tip = delivery.tip
    if merges.contains(root, base, tip):
        return Merge(delivery, base, base)
    body = f"Produced by {delivery.producer}, {queue.acceptance(delivery)}."
    merged = merges.merge(root, base, tip, rules.merge_message(delivery.branch, body))
    if isinstance(merged, merges.Conflict):
        why = f"conflict in {named(merged.paths)}" if merged.paths else "it cannot merge"
        return Setback("conflict", why, base, merged.evidence, merged.paths)
    problems = setbacks.unmet_requirements(
        root, base, tip, merged, trailer=rules.trailer, require_lf=rules.require_lf
    )
    try:
        after = policy.at(root, merged)
    except ParleyError as error:
        return Setback("check", f"it breaks {policy.FILE}", base, error.message)
    try:
        project_file.read(root, merged)
    except ParleyError as error:
        return Setback("check", f"it breaks {project_file.FILE}", base, error.message)
    if after is None or after.main != rules.main:
        problems.append(f"It removes {policy.FILE}, or names another main in it.")
    if problems:
        return Setback("check", " ".join(problems).removesuffix("."), base)
    return Merge(delivery, base, merged, ends_batch=after != rules)


def longest_green(size: int, passes: Callable[[int, int], bool]) -> int:
    """How much of a batch can land, found in few runs of the gate.

    That is a length that is 0 or has passed, and whose successor, if any, has failed twice.
    `passes(length, tries)` says whether that prefix is green within so many runs, counting
    earlier ones. Only the ends of the search get a second run: they are what blames someone.
    """
    if passes(size, 2):
        return size
    green, red = 0, size
    while True:
        while red - green > 1:
            middle = (green + red) // 2
            green, red = (middle, red) if passes(middle, 1) else (green, middle)
        if not passes(red, 2):
            return green
        green, red = red, size  # That was a flake.
