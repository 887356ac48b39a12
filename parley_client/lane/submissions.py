"""What producers, reviewers and the coordinator do to the queue. None of it moves main.

Each leaves its announcements in the outbox: follow it with `records.announce`.
"""

import shlex
from collections.abc import Sequence

import attrs

from parley_client.errors import Fix, Fixable, ParleyError
from parley_client.lane import (
    batches,
    forecast,
    kept_tips,
    proof,
    queue,
    reservations,
    setbacks,
    unlanded,
)
from parley_client.lane.git import branches, merges
from parley_client.lane.location import ROLE
from parley_client.lane.policy import Policy
from parley_client.lane.queue import Delivery, Proof, Review, Setback, Verdict
from parley_client.lane.records import Book, Records, now
from parley_client.lane.recovery import recovered
from parley_client.lane.reservations import Reservation
from parley_client.store.names import check_name
from parley_client.text import command_lines
from parley_client.text.command_lines import Blank
from parley_client.text.excerpts import excerpt

# Briefs, reports and reasons are quoted in prompts and messages.
LONGEST_TEXT = 64 * 1024


@attrs.frozen(kw_only=True)
class ReviewedWork:
    """A commit whose tree was built and approved outside the lane."""

    tip: str
    head: str | None
    """The commit that it was built on."""
    baseline_tree: str
    """The files that it began from. Its reviewer saw only what changed since."""
    task: str
    report: str
    reviewer: str
    approval: str


@attrs.frozen
class Adoption:
    delivery: Delivery
    reserved: list[Reservation]
    review_counts: bool


def tip_to_check(
    records: Records, policy: Policy, branch: str, role: str, *texts: str
) -> str | None:
    """Refuses, before a check is run, what `submit` would. None if that tip has landed."""
    _check(role, *texts)
    with recovered(records, policy) as book:
        work, earlier = _to_submit(records, book, policy, branch)
        if not work.commits:
            return None
        reservations.check(records, role, work.paths(records.root))
        if earlier:  # On a copy, since nothing is replaced yet.
            queue.succeed(attrs.evolve(earlier), Delivery(0, branch, work.tip, role, now()))
    return work.tip


def submit(
    records: Records,
    policy: Policy,
    branch: str,
    role: str,
    *,
    brief: str = "",
    report: str = "",
    checks: Sequence[Proof] = (),
    scope: Sequence[str] = (),
) -> tuple[Delivery, list[Reservation]]:
    """Also returns other roles' reservations on what it changes. Safe to repeat.

    `checks` and `scope`, where given, take the place of earlier ones.
    """
    _check(role, brief, report)
    with recovered(records, policy) as book:
        work, earlier = _to_submit(records, book, policy, branch)
        tip = work.tip
        if any(each.tip != tip for each in checks):
            raise ParleyError("tip_moved", f"{branch} moved while its checks ran. Submit it again.")
        if earlier and not work.commits:
            return earlier, []
        met = reservations.check(records, role, work.paths(records.root))
        if earlier and (earlier.state, earlier.tip) == ("queued", tip):
            earlier.brief, earlier.report = brief or earlier.brief, report or earlier.report
            if batches.prerequisite(records.root, book, earlier, policy):
                earlier.at = now()  # It is meant, even with what was withdrawn beneath it.
            if _take_proof(records, book, earlier, policy, checks, scope):
                earlier.at = now()  # Which a watching `land` notices.
                _tell_submitted(book, earlier, policy, f"{role} gave proof of")
            return earlier, met
        delivery = Delivery(book.next_id(), branch, tip, role, now(), brief, report)
        history = _why_again(earlier, tip, policy)
        if earlier:
            queue.succeed(earlier, delivery)
            proof.hand_on(earlier, delivery)
        _take_proof(records, book, delivery, policy, checks, scope)
        book.deliveries.append(delivery)
        _tell_submitted(book, delivery, policy, f"{role} submitted", *history)
    return delivery, met


def _to_submit(
    records: Records, book: Book, policy: Policy, branch: str
) -> tuple[unlanded.Work, Delivery | None]:
    """The branch's work, and its latest delivery. The work is empty only if that one landed it."""
    if branch == policy.main:
        raise ParleyError("usage", f"Submit a branch of your own: only the lane moves {branch}.")
    earlier = book.latest(branch)
    tip = _tip(records, branch, earlier)
    work = unlanded.of(records.root, book, policy.ref, tip)
    if not work.commits and not (earlier and (earlier.state, earlier.tip) == ("landed", tip)):
        raise ParleyError(
            "nothing_to_land", f"{branch} has no commit that {policy.main} lacks. Commit first."
        )
    # Its producer was told that it had landed, and may well have used the name again.
    if (
        earlier
        and (earlier.requeued, earlier.state) == (True, "queued")
        and not unlanded.has_landed(records.root, book, tip, earlier.tip)
    ):
        raise ParleyError(
            "wrong_state",
            f"The earlier {branch} ({earlier.tip[:12]}) is back in the queue, and this tip lacks "
            "its work. Submit this under another name, or withdraw that first with: "
            + command_lines.command("lane cancel", branch),
        )
    return work, earlier


def _take_proof(
    records: Records,
    book: Book,
    delivery: Delivery,
    policy: Policy,
    checks: Sequence[Proof] = (),
    scope: Sequence[str] = (),
) -> bool:
    """Whether anything is new."""
    before = delivery.checks, delivery.scope, delivery.outside_scope
    delivery.checks, delivery.scope = [*checks] or delivery.checks, [*scope] or delivery.scope
    if delivery.scope:
        paths = forecast.own_paths(records.root, book, delivery, policy)
        delivery.outside_scope = proof.outside(delivery.scope, paths)
    return before != (delivery.checks, delivery.scope, delivery.outside_scope)


def _why_again(earlier: Delivery | None, tip: str, policy: Policy) -> list[str]:
    """For a reviewer who has seen the earlier tip, and perhaps approved it."""
    if earlier and earlier.state == "rewoken" and earlier.setback:
        why = f"The lane sent {earlier.tip[:12]} back: {excerpt(earlier.setback.why)}"
    elif earlier and earlier.state == "rejected" and (review := earlier.review):
        why = f"{review.role} rejected {earlier.tip[:12]}: {excerpt(review.text)}"
    else:
        return []
    if tip == earlier.tip:
        return [why]
    # A plain diff of the two tips would also show all that the branch has taken in from main.
    # `--remerge-diff` needs to write in .git, which a reviewer's sandbox forbids.
    new = f"git log --patch --cc {tip[:12]} --not {earlier.tip[:12]} {shlex.quote(policy.ref)}"
    return [why, f"For the commits that are new since then: {new}"]


def _tell_submitted(book: Book, delivery: Delivery, policy: Policy, act: str, *notes: str) -> None:
    lacks = proof.lacking(delivery, policy)
    waits = lacks or queue.obstacle(delivery, delivery.tip, policy.require_reviewer)
    head = f"{act} {delivery.branch} at {delivery.tip[:12]}. It waits for {waits or 'the lane'}."
    book.tell(
        "\n- ".join([head, *notes, *proof.summary(delivery)]),
        review_of=delivery.producers if waits and not lacks else (),
        submitter="" if lacks else delivery.producer,
    )


def review(
    records: Records,
    policy: Policy,
    branch: str,
    role: str,
    verdict: Verdict,
    text: str = "",
    *,
    seen: str | None = None,
) -> Delivery:
    """With `seen`, the verdict is refused unless the branch is at that commit."""
    _check(role, text)
    if verdict != "approve" and not text.strip():
        fix = Fix("Say what or why:", {verdict: Blank("TEXT")})
        raise Fixable("usage", "The verdict has no text.", fix)
    with recovered(records, policy) as book:
        delivery = book.require(branch)
        tip = _tip_under_review(records, delivery, verdict)
        given = Review(role, verdict, tip, text, now())
        if delivery.review == given and delivery.is_open:
            return delivery
        if verdict == "changed" and tip == delivery.tip:
            raise ParleyError(
                "usage", f"{branch} has no commit of yours. Commit first, or use `approve`."
            )
        grown = verdict == "changed" and merges.contains(records.root, tip, delivery.tip)
        if seen not in (None, tip) or not (grown or tip == delivery.tip):
            # A caller that names the tip it saw has added no commits by hand.
            own = "" if seen else "Use `changed` for your own commits on top; otherwise "
            raise ParleyError(
                "tip_moved",
                f"{branch} has moved since it was submitted at {delivery.tip[:12]}. "
                f"{own}{delivery.producer} must submit it again.",
            )
        queue.judge(delivery, given)
        done = {"approve": "approved", "changed": "changed and approved", "reject": "rejected"}
        told = f"{role} {done[verdict]} {branch} at {tip[:12]}" + (f": {text}" if text else ".")
        if verdict == "reject":
            way = kept_tips.way_to(records.root, delivery)
            book.tell(f"{told}\n{way}" if way else told, delivery.producer)
        else:
            book.tell(told)
        if verdict == "changed":
            _take_proof(records, book, delivery, policy)
            if waits := proof.lacking(delivery, policy):
                way = proof.way_to_give(delivery)
                asked = f"{role} added to {branch}, so it waits for {waits}. Give that with: {way}"
                book.tell(asked, delivery.producer)
    return delivery


def cancel(records: Records, policy: Policy, branch: str) -> Delivery:
    with recovered(records, policy) as book:
        delivery = book.require(branch)
        if delivery.state != "cancelled":
            delivery.take("cancel")
            delivery.withdrawn = now()
            book.tell(f"{branch} was withdrawn.", concerns=delivery.producer)
    return delivery


def respin(records: Records, policy: Policy, branch: str, why: str, role: str) -> Delivery:
    """`role` is the coordinator, who gets the brief."""
    _check(role, why)
    if not why.strip():
        raise Fixable("usage", "The reason is empty.", Fix("Give one:", {"why": Blank("TEXT")}))
    with recovered(records, policy) as book:
        delivery, base = book.require(branch), _tip(records, policy.main)
        paths = delivery.setback.paths if delivery.setback else []
        met = setbacks.landings_met(records.root, book, delivery.tip, base, paths)
        setback = Setback("coordinator", why, base, paths=paths, met=met)
        setbacks.send_back(records.root, book, delivery, setback, role)
    return delivery


def adopt(records: Records, policy: Policy, branch: str, role: str, work: ReviewedWork) -> Adoption:
    """Submits the branch, with its approval if that covers all that would land."""
    root = records.root
    delivery, reserved = submit(records, policy, branch, role, brief=work.task, report=work.report)
    review_counts = (
        work.head is not None
        and merges.tree_of(root, work.head) == work.baseline_tree
        and unlanded.has_landed(root, records.read(), policy.ref, work.head)
    )
    if review_counts and delivery.state == "queued":
        text = work.approval[:LONGEST_TEXT]
        delivery = review(records, policy, branch, work.reviewer, "approve", text, seen=work.tip)
    return Adoption(delivery, reserved, review_counts)


def _tip(records: Records, branch: str, earlier: Delivery | None = None) -> str:
    if tip := branches.tip(records.root, branch):
        return tip
    if earlier and (way := kept_tips.way_to(records.root, earlier)):
        raise ParleyError("no_branch", way)
    raise ParleyError("no_branch", f"There is no local branch {branch[:200]!r}. See: git branch")


def _tip_under_review(records: Records, delivery: Delivery, verdict: Verdict) -> str:
    tip = branches.tip(records.root, delivery.branch)
    if verdict != "changed" and queue.stands_alone(delivery, tip):
        return delivery.tip
    return tip or _tip(records, delivery.branch, delivery)


def _check(role: str, *texts: str) -> None:
    if check_name("role", role).lower() == ROLE:
        raise ParleyError("invalid_name", f"The role {role} is the lane's own. Choose another.")
    if any(len(text) > LONGEST_TEXT for text in texts):
        raise ParleyError(
            "usage", f"A text is over the limit of {LONGEST_TEXT} characters. Name a file instead."
        )
