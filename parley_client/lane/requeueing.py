"""Takes the landings that the remote lacks off main, and puts them back in the queue.

Main may also hold commits that a person made there. Those stay: the ones that followed a landing
are made again without it. If one cannot be, the old main is kept as a branch.
"""

from pathlib import Path

import attrs

from parley_client.errors import ParleyError
from parley_client.lane import kept_tips, policy, unlanded
from parley_client.lane.git import branches, linear, merges, moves, remote
from parley_client.lane.policy import Policy
from parley_client.lane.queue import Delivery, Landing
from parley_client.lane.records import Book, Records, Retreat
from parley_client.lane.recovery import recovered, resolve_landings
from parley_client.repo import commits
from parley_client.repo.git import git, line, scratch_index
from parley_client.text.lists import named


@attrs.frozen
class Rebuilt:
    """A new position for main."""

    tip: str
    left: list[str]
    """A person's commits that it lacks: merges, and those that conflict."""


@attrs.frozen
class Outcome:
    deliveries: list[Delivery]
    tip: str
    left: list[str] = attrs.Factory(list)
    archive: str | None = None
    """The branch that has the commits in `left`."""

    def loss_in_words(self, main: str) -> str:
        return (
            f"These commits could not stay on {main}: {named([each[:12] for each in self.left])}. "
            f"They are on the branch {self.archive}."
        )


def unpushed(deliveries: list[Delivery]) -> list[Delivery]:
    return [d for d in deliveries if d.state == "landed" and d.landing and not d.landing.published]


def is_on(root: Path, book: Book, main: str, landed: Delivery) -> bool:
    """Whether that position of main has its work, under whatever id."""
    assert landed.landing
    if merges.contains(root, main, landed.landing.commit):
        return True
    return unlanded.has_landed(root, book, main, landed.tip)


def requeue(records: Records, rules: Policy) -> Outcome:
    """For the holder of `Records.lane`. Safe to repeat. Raises `moves.Blocked`."""
    root = records.root
    if not rules.remote:
        raise ParleyError("usage", f"{policy.FILE} names no remote, so no landing awaits a push.")
    moves.recover(root, records.directory)
    if not (theirs := remote.fetch(root, rules.remote, rules.main)):
        # Or a remote that was only just added would cost main all its landings.
        raise ParleyError(
            "remote_failed",
            f"{rules.remote} has no {rules.main} yet. "
            f"Make it with: git push {rules.remote} {rules.main}",
        )
    killed = records.read().retreat
    with recovered(records, rules) as book:
        old = branches.tips(root)[rules.main]
        if not (taken := _lacking(root, book, theirs)):
            finished = map(book.get, killed.deliveries if killed else [])
            return Outcome([each for each in finished if each.is_open], old)
        new = _without(root, book, rules, old, theirs, [d.landing for d in taken if d.landing])
        moves.check(root, records.directory, rules.main, old, new.tip)
        archive = branches.archive(root, rules.main, old) if new.left else None
        for delivery in taken:
            kept_tips.keep(root, delivery)
        by_id = {each.id: each for each in (*book.deliveries, *taken)}  # Some may have retired.
        book.deliveries = [by_id[id] for id in sorted(by_id)]
        book.retreat = Retreat(old, new.tip, [each.id for each in taken])
        records.save(book)
        try:
            if new.tip != old:
                moves.move(root, records.directory, rules.main, old, new.tip, {}, back=True)
        finally:
            resolve_landings(records, book, rules)
        if unpushed(taken):
            raise moves.Blocked(f"{rules.main} moved meanwhile. Try again.")
    return Outcome(taken, new.tip, new.left, archive)


def follow(records: Records, rules: Policy, theirs: str) -> Outcome:
    """Puts main at the remote's, with a person's own commits on top. Raises `moves.Blocked`.

    For the holder of `Records.lane`, when no landing is unpushed.
    """
    root = records.root
    old = branches.tips(root)[rules.main]
    if merges.contains(root, old, theirs):
        return Outcome([], old)
    new = on_top_of(root, records.read(), old, theirs)
    tip = _with_policy(root, rules, old, new.tip) if new.left else new.tip
    moves.check(root, records.directory, rules.main, old, tip)
    archive = branches.archive(root, rules.main, old) if new.left else None
    if not moves.move(root, records.directory, rules.main, old, tip, {}, back=True):
        raise moves.Blocked(f"{rules.main} moved meanwhile. Try again.")
    return Outcome([], tip, new.left, archive)


def on_top_of(root: Path, book: Book, main: str, theirs: str) -> Rebuilt:
    """What main has beyond the remote's, made again on top of that."""
    own = unlanded.of(root, book, theirs, main).commits
    return _replay(root, theirs, [each for each in own if each not in book.catch_ups])


def _lacking(root: Path, book: Book, theirs: str) -> list[Delivery]:
    """The landings to take back. Those that someone has pushed by hand are marked as pushed."""
    found = []
    for each in unpushed(book.everything()):
        assert each.landing
        if merges.contains(root, theirs, each.landing.commit):
            each.landing.published, each.held = True, ""
        elif merges.exists(root, each.tip):
            found.append(each)
    return found


def _without(
    root: Path, book: Book, rules: Policy, main: str, theirs: str, landings: list[Landing]
) -> Rebuilt:
    # Someone may have reset main by hand.
    present = [e for e in landings if e.base != e.commit and merges.contains(root, main, e.commit)]
    if not present:
        return Rebuilt(main, [])
    start = min(present, key=lambda each: each.at).base
    lanes = {*book.catch_ups}.union(*(branches.commits(root, e.base, e.commit) for e in present))
    span = (main, "--not", start, theirs, "--")
    since = line(git(root, "rev-list", "--topo-order", "--reverse", *span)).split()
    new = _replay(root, start, [each for each in since if each not in lanes])
    return attrs.evolve(new, tip=_with_policy(root, rules, main, new.tip))


def _replay(root: Path, base: str, ids: list[str]) -> Rebuilt:
    left = []
    for each in linear.read(root, ids) if ids else []:
        if each.parents == [base]:
            base = each.id
        elif not each.is_merge and isinstance(made := linear.replay(root, base, each.id), str):
            base = made
        else:
            left.append(each.id)
    return Rebuilt(base, left)


def _with_policy(root: Path, rules: Policy, old: str, new: str) -> str:
    """Carries the policy over if `new` has none, or would undo a switch to pull requests."""
    found = policy.at(root, new)
    if found and (found.publish == rules.publish or rules.publish == "push"):
        return new
    with scratch_index(root, new) as index:
        entry = git(root, "ls-tree", old, "--", policy.FILE)
        git(root, "update-index", "--index-info", stdin=entry, index=index)
        tree = line(git(root, "write-tree", index=index))
    text = rules.message("Keep the lane's policy", "", "parley lane")
    return commits.commit(root, tree, [new], text)
