"""A batch: the deliveries that may land, their commits on one base, and how many are green."""

from collections.abc import Callable, Mapping
from pathlib import Path

import attrs

from parley_client.errors import ParleyError
from parley_client.lane import policy, proof, queue, setbacks, unlanded
from parley_client.lane.git import branches, linear, merges
from parley_client.lane.policy import Policy
from parley_client.lane.queue import Delivery, Setback
from parley_client.lane.records import Book, Records
from parley_client.lane.unlanded import Work
from parley_client.repo import commits, project_file
from parley_client.text.lists import named


@attrs.frozen
class Merge:
    """One delivery's place in a batch: `commit` is `base` with its work, by the strategy."""

    delivery: Delivery
    base: str
    commit: str
    ends_batch: bool = False
    """It changes the policy, under which those behind it must then be judged."""


@attrs.frozen
class Proposal:
    """What a pull request offers, and what the forge should make of it."""

    merge: Merge
    """Its commit is the one to gate. If that is its base, there is nothing left to land."""
    tree: str
    head: str
    """The tip; or a copy of its own commits on the base, if the forge would misread the tip."""
    message: str
    """For the forge's merge or squash."""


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
    ready.sort(key=lambda each: queue.ready_since(each, strict))
    return ready if rules.strategy == "merge" else _lower_first(root, ready, rules)


def _lower_first(root: Path, ready: list[Delivery], rules: Policy) -> list[Delivery]:
    """Or the work of a stack's lower branch would land under the name of the upper one."""
    if len(ready) < 2:
        return ready
    held = {each.id: branches.commits(root, rules.ref, each.tip) for each in ready}
    ordered: dict[int, Delivery] = {}
    for delivery in ready:
        stack = [each for each in ready if each.tip in held[delivery.id]] or [delivery]
        for each in sorted(stack, key=lambda each: len(held[each.id])):
            ordered.setdefault(each.id, each)
    return list(ordered.values())


def prerequisite(root: Path, book: Book, delivery: Delivery, rules: Policy) -> str | None:
    """What it waits for, if it lacks proof, or work that may not land would land along with it."""
    if lacking := proof.lacking(delivery, rules):
        return lacking
    strict = rules.require_reviewer
    reasons = {
        each.tip: why
        for each in book.since(delivery.at)
        if (
            why := queue.holds_back(each, delivery, strict)
            or proof.holds_back(each, delivery, rules)
        )
    }
    own = branches.commits(root, rules.ref, delivery.tip) if reasons else set()
    if own & reasons.keys():  # Only then is the closer look worth its time.
        own = set(unlanded.of(root, book, rules.ref, delivery.tip).commits)
    return next((why for tip, why in reasons.items() if tip in own), None)


def chain(
    root: Path, base: str, deliveries: list[Delivery], rules: Policy
) -> list[Merge] | Setback:
    """A setback is the first delivery's. A later one that does not fit is left for another batch,
    since what it met may never land."""
    batch: list[Merge] = []
    landed = unlanded.landings(Records(root).read().everything())
    for delivery in deliveries:
        work = unlanded.work(root, batch[-1].commit if batch else base, delivery.tip, landed)
        merge = _merge(root, work, delivery, rules)
        if isinstance(merge, Merge):
            batch.append(merge)
            landed[delivery.tip] = merge.commit
            if merge.ends_batch:
                break
        elif not batch:
            return merge
    return batch


def propose(
    root: Path, book: Book, base: str, delivery: Delivery, rules: Policy
) -> Proposal | Setback:
    """For a pull request against `base`. A head that is not the tip has a new id each time."""
    work = unlanded.of(root, book, base, delivery.tip)
    merge = _merge(root, work, delivery, rules)
    if isinstance(merge, Setback):
        return merge
    tree = merges.tree_of(root, merge.commit)
    if merge.commit == base:
        return Proposal(merge, tree, delivery.tip, "")
    originals = linear.read(root, work.commits)
    if rules.strategy == "rebase" and (work.has_landed_part or any(o.is_merge for o in originals)):
        head = merge.commit
    elif work.has_landed_part:
        with merges.merging(root, base) as merger:
            head = linear.rebase(merger, originals, work.beneath, tree, rules.trailer)
    else:
        head = delivery.tip
    return Proposal(merge, tree, head, _message(originals, delivery, rules))


def _message(originals: list[linear.Original], delivery: Delivery, rules: Policy) -> str:
    made = f"by {delivery.producer}, {queue.acceptance(delivery)}."
    if rules.strategy == "merge":
        return rules.merge_message(delivery.branch, f"Produced {made}")
    note = f"Squashed from '{delivery.branch}', produced {made}"
    return linear.squashed_message(originals, note, rules.trailer)


def foreseen(root: Path, book: Book, base: str, delivery: Delivery, rules: Policy) -> list[Setback]:
    """All that it would go back for before a gate. This makes no commit of the user's."""
    work = unlanded.of(root, book, base, delivery.tip)
    if not work.commits:
        return []
    return _setbacks(root, delivery, work, merges.probe(root, base, work.tip, work.beneath), rules)


def _merge(root: Path, work: Work, delivery: Delivery, rules: Policy) -> Merge | Setback:
    base = work.base
    if not work.commits:
        return Merge(delivery, base, base)
    with merges.merging(root, base) as merger:
        tree = merger.tree(work.tip, work.beneath)
        if found := _setbacks(root, delivery, work, tree, rules):
            return found[0]
        assert isinstance(tree, str)
        originals = [] if rules.strategy == "merge" else linear.read(root, work.commits)
        if rules.strategy == "rebase":
            commit = linear.rebase(merger, originals, work.beneath, tree, rules.trailer)
        elif rules.strategy == "squash":
            commit = linear.squash(
                root, base, originals, tree, _message(originals, delivery, rules)
            )
        else:
            commit = commits.commit(root, tree, [base, work.tip], _message([], delivery, rules))
    return Merge(delivery, base, commit, ends_batch=policy.at(root, tree) != rules)


def _setbacks(
    root: Path, delivery: Delivery, work: Work, tree: str | merges.Conflict, rules: Policy
) -> list[Setback]:
    """`tree` is the base's with the work."""
    base, found = work.base, []
    problems = setbacks.trailer_problems(root, delivery, work, rules)
    if isinstance(tree, merges.Conflict):
        why = f"conflict in {named(tree.paths)}" if tree.paths else "it cannot merge"
        found.append(Setback("conflict", why, base, tree.evidence, tree.paths))
    else:
        problems += setbacks.file_problems(root, base, tree, rules)
        try:
            after = policy.at(root, tree)
            if after is None or after.main != rules.main:
                problems.append(f"It removes {policy.FILE}, or names another main in it.")
        except ParleyError as error:
            found.append(Setback("check", f"it breaks {policy.FILE}", base, error.message))
        try:
            project_file.read(root, tree)
        except ParleyError as error:
            found.append(Setback("check", f"it breaks {project_file.FILE}", base, error.message))
    if problems:
        found.append(Setback("check", " ".join(problems).removesuffix("."), base))
    return found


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
