"""Follows a forge: brings the records, and local main, into line with what has happened there.

Anyone may merge, close or push to a pull request, and a killed `land` may have done more than it
stored. So nothing here is assumed, and even the lane's own merges are learnt by asking.
"""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

import attrs

from parley_client.errors import ParleyError
from parley_client.lane import policy, queue, recovery, requeueing
from parley_client.lane.forges.interface import Forge, Pull
from parley_client.lane.git import branches, merges, moves, remote
from parley_client.lane.lander import Lander, Waits
from parley_client.lane.policy import Policy
from parley_client.lane.queue import Delivery, Head, Landing, PullRequest
from parley_client.lane.records import Book, Records, now
from parley_client.repo.git import git, line
from parley_client.store.claims import HUMAN
from parley_client.text import command_lines
from parley_client.text.command_lines import Blank

_UNAPPROVED = "merged on the forge with no approval here"


@contextmanager
def storing(records: Records, branch: str, pull: PullRequest) -> Iterator[tuple[Book, Delivery]]:
    """Stores `pull` with the branch's latest delivery, since one may have been submitted meanwhile.

    Only `land` changes a pull request's record, so its own copy is never out of date.
    """
    with records.editing() as book:
        delivery = book.require(branch)
        delivery.pull = pull
        yield book, delivery


def store(records: Records, branch: str, pull: PullRequest) -> None:
    with storing(records, branch, pull):
        pass


def their_main(records: Records, rules: Policy) -> str:
    assert rules.remote
    if found := remote.fetch(records.root, rules.remote, rules.main):
        return found
    raise ParleyError(
        "remote_failed",
        f"{rules.remote} has no {rules.main} to open a pull request on. "
        f"Make it with: git push {rules.remote} {rules.main}",
    )


def follow_main(lander: Lander, rules: Policy, theirs: str) -> bool:
    """Moves local main to the remote's. False if a person's own commits stay on top of it.

    Raises ParleyError `waiting` if its checkout is in the way.
    """
    assert rules.remote
    root, name = lander.root, f"{rules.remote}/{rules.main}"
    main = branches.tips(root)[rules.main]
    if merges.contains(root, main, theirs):
        return main == theirs
    remote.track(root, rules.remote, rules.main)
    try:
        moved = requeueing.follow(lander.records, rules, theirs)
    except moves.Blocked as error:
        raise ParleyError("waiting", f"{rules.main} cannot follow {name}. {error}") from None
    if moved.left:
        lander.note("commits_set_aside", moved.loss_in_words(rules.main))
    return moved.tip == theirs


def follow(
    lander: Lander, forge: Forge, rules: Policy, branch: str, pull: PullRequest
) -> Pull | None:
    """Returns the forge's pull request, if one is open."""
    assert rules.remote
    records = lander.records
    if not (pull.head or pull.pushing):
        return None
    if pull.number:
        found = forge.get(pull.number)
    else:
        latest = forge.find(branch, rules.main)
        if not latest or (latest.state != "open" and latest.number <= pull.after):
            return None
        found, pull.number, pull.url = latest, latest.number, latest.url
        store(records, branch, pull)
    if found.state == "merged" and found.base == rules.main:
        _merged(lander, rules, branch, pull, found)
    elif found.state != "open":
        _closed(lander, branch, pull, found)
    else:
        tip = remote.fetch(records.root, rules.remote, branch)
        if not tip:
            raise Waits(f"its branch, which was deleted on {rules.remote}", "person")
        _pushed(lander, rules, branch, pull, tip)
        return found
    return None


def _pushed(lander: Lander, rules: Policy, branch: str, pull: PullRequest, tip: str) -> None:
    """`tip` is where the remote has the branch. The forge's API can be behind that."""
    before = pull.head
    if pull.pushing and pull.pushing.commit == tip:
        pull.arrive_at(pull.pushing)
        store(lander.records, branch, pull)
    if pull.head and pull.head.commit == tip:
        return
    if pull.pushing and merges.contains(lander.root, tip, pull.pushing.commit):
        before = pull.pushing
    with storing(lander.records, branch, pull) as (book, delivery):
        pull.arrive_at(Head(tip, tip))
        pull.gated = None
        if tip == delivery.tip:  # Its producer has pushed what it submitted.
            return
        pull.by_hand = tip
        if merges.exists(lander.root, delivery.tip):
            pull.others += sorted(branches.commits(lander.root, delivery.tip, tip) - {*pull.others})
        # Otherwise there is newer work here, whose producer will be asked to take the push in.
        if delivery.is_open and before and before.tip == delivery.tip:
            later = Delivery(book.next_id(), branch, tip, delivery.producer, now(), by_hand=True)
            queue.succeed(delivery, later)
            book.deliveries.append(later)
            review = command_lines.command("lane review", branch, role=Blank("ROLE"), approve=True)
            book.tell(
                f"Someone pushed {tip[:12]} to {pull.url}, so the verdict on {branch} is void. "
                f"None of it runs here before a review. Read it with `git diff "
                f"{delivery.tip[:12]} {tip[:12]}`, then: {review}",
                review_of=later.producers,
            )
            book.tell(
                f"Someone pushed to the pull request of {branch}, which now waits for a review. "
                f"Before you submit it again, {how_to_take_in(rules, branch)}",
                delivery.producer,
            )


def how_to_take_in(rules: Policy, branch: str) -> str:
    command = shlex.join(["git", "pull", "--no-rebase", str(rules.remote), branch])
    return f"read those commits, and take them in with: {command}"


def _closed(lander: Lander, branch: str, pull: PullRequest, found: Pull) -> None:
    with storing(lander.records, branch, pull) as (book, delivery):
        pull.state = "closed"
        if not delivery.is_open:
            return
        delivery.take("cancel")
        delivery.withdrawn = now()
        what = "closed" if found.state == "closed" else "merged into another branch"
        again = command_lines.command("lane submit", branch, role=delivery.producer)
        book.tell(
            f"{pull.url} was {what} on the forge, so {branch} is withdrawn. "
            f"If it is still wanted, open a new pull request with: {again}",
            delivery.producer,
        )
    lander.count_went_back(delivery)


def _merged(lander: Lander, rules: Policy, branch: str, pull: PullRequest, found: Pull) -> None:
    records, root, commit = lander.records, lander.root, found.merged_as
    if not commit or not merges.contains(root, their_main(records, rules), commit):
        raise Waits(f"its merge to show on {rules.remote}/{rules.main}")
    known = (pull.pushing, pull.head, pull.earlier)
    merged = next((each for each in known if each and each.commit == found.head), None)
    head = merged or pull.head  # Someone may have pushed, and merged, since the last look.
    with storing(records, branch, pull) as (book, delivery):
        pull.state = "merged"
        if delivery.landing:
            return
        gated = pull.gated if head and pull.gated_tip == head.tip else None
        acceptance = _acceptance(book, branch, merged.tip, gated) if merged else _UNAPPROVED
        if head and head.tip != delivery.tip:  # What was submitted since has yet to land.
            if delivery.is_open:
                rest = attrs.evolve(delivery, id=book.next_id(), pull=None, kept=None)
                book.deliveries.append(rest)
            delivery.tip, delivery.review = head.tip, None
        delivery.landing = _read_back(lander, commit, gated, acceptance)
        pull.owes_gate = not gated or gated.tree != delivery.landing.tree
        delivery.take("merge")
        delivery.setback, delivery.withdrawn = None, ""
        recovery.conclude(records, book, rules, delivery)
        if not merged:
            _tell_of_changed_work(lander, book, delivery, pull)
    if not pull.owes_gate:
        lander.count_landed([delivery])


def _acceptance(book: Book, branch: str, tip: str, gated: Landing | None) -> str:
    """By the last verdict on `tip`, which may be newer than the gate."""
    judged = [d for d in book.everything() if d.review and (d.branch, d.tip) == (branch, tip)]
    last = max(judged, key=lambda each: each.id, default=None)
    if not (last and last.review):
        return gated.acceptance if gated else _UNAPPROVED
    return _UNAPPROVED if last.review.verdict == "reject" else queue.acceptance(last)


def _tell_of_changed_work(
    lander: Lander, book: Book, delivery: Delivery, pull: PullRequest
) -> None:
    """If a push by hand, merged before the lane saw it, took some of the delivered work away."""
    assert delivery.landing
    commit, tip = delivery.landing.commit, delivery.tip
    if merges.probe(lander.root, commit, tip) != delivery.landing.tree:
        delivery.kept = None  # So that its ref stays for good.
        book.tell(
            f"Someone changed {delivery.branch} on {pull.url} and merged it, so main differs from "
            f"your work. See how with: git diff {tip[:12]} {commit[:12]}",
            delivery.producer,
        )


def _read_back(lander: Lander, commit: str, gated: Landing | None, acceptance: str) -> Landing:
    """No forge pins the base, so only the merged tree tells whether the receipt covers it."""
    tree = merges.tree_of(lander.root, commit)
    if gated and gated.tree == tree:
        facts = attrs.evolve(gated, at=now(), acceptance=acceptance)
        return attrs.evolve(facts, commit=commit, main=commit, published=True)
    return Landing(
        at=now(),
        base=line(git(lander.root, "rev-parse", f"{commit}^")),
        commit=commit,
        main=commit,
        acceptance=acceptance,
        gate_verified=False,
        gate="the forge merged a tree that was not gated",
        tree=tree,
        log=None,
        published=True,
    )


def gate_afterwards(lander: Lander, rules: Policy, delivery: Delivery) -> str:
    """Gates a tree that landed ungated. Returns what the person was told, if it is red."""
    assert delivery.landing
    commit, judge, told = delivery.landing.commit, lander.judge, ""
    lander.note("gating", f"Gating {commit[:12]}, which the forge made of {delivery.branch}.")
    is_green = judge.passes(commit, rules, 2)
    run = judge.runs(commit, rules)[-1]
    outcome = judge.outcome(commit, rules) if is_green else f"red gate, {run.problem}"
    with lander.records.editing() as book:
        delivery = book.get(delivery.id)
        assert delivery.landing and delivery.pull
        delivery.pull.owes_gate = False
        delivery.landing.gate += f"; afterwards: {outcome}"
        delivery.landing.log = run.log
        if is_green:
            book.tell(f"{rules.main} at {commit[:12]}, after {delivery.branch}: {outcome}.")
        else:
            told = (
                f"{rules.main} is red at {commit[:12]}: {run.problem} (log: {run.log}). The forge "
                f"merged {delivery.pull.url} into a tree that had not passed the gate in "
                f"{policy.FILE}. Submit a fix, or revert it there."
            )
            book.tell(told, HUMAN)
    lander.count_landed([delivery])
    return told
