"""What producers, reviewers and the coordinator do to the queue. None of it moves main.

Each leaves its announcements in the outbox: follow it with `records.announce`.
"""

import attrs

from parley_client.errors import Fix, Fixable, ParleyError
from parley_client.lane import batches, queue, reservations, setbacks
from parley_client.lane.git import branches, merges
from parley_client.lane.policy import Policy
from parley_client.lane.queue import Delivery, Review, Setback, Verdict
from parley_client.lane.records import ROLE, Records, now
from parley_client.lane.recovery import recovered
from parley_client.lane.reservations import Reservation
from parley_client.store.names import check_name
from parley_client.text.command_lines import Blank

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


def submit(
    records: Records, policy: Policy, branch: str, role: str, *, brief: str = "", report: str = ""
) -> tuple[Delivery, list[Reservation]]:
    """Also returns other roles' reservations on what it changes. Safe to repeat."""
    _check(role, brief, report)
    if branch == policy.main:
        raise ParleyError("usage", f"Submit a branch of your own: only the lane moves {branch}.")
    with recovered(records, policy) as book:
        tip, earlier = _tip(records, branch), book.latest(branch)
        if merges.contains(records.root, policy.ref, tip):
            if earlier and (earlier.state, earlier.tip) == ("landed", tip):
                return earlier, []
            raise ParleyError(
                "nothing_to_land", f"{branch} has no commit that {policy.main} lacks. Commit first."
            )
        paths = branches.changed_paths(records.root, policy.ref, tip)
        met = reservations.check(records, role, paths)
        if earlier and (earlier.state, earlier.tip) == ("queued", tip):
            earlier.brief, earlier.report = brief or earlier.brief, report or earlier.report
            if batches.prerequisite(records.root, book, earlier, policy):
                earlier.at = now()  # It is meant, even with what was withdrawn beneath it.
            return earlier, met
        delivery = Delivery(book.next_id(), branch, tip, role, now(), brief, report)
        if earlier:
            queue.succeed(earlier, delivery)
        book.deliveries.append(delivery)
        waits = queue.obstacle(delivery, tip, policy.require_reviewer) or "the lane"
        book.tell(f"{role} submitted {branch} at {tip[:12]}. It waits for {waits}.")
    return delivery, met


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
        delivery, tip = book.require(branch), _tip(records, branch)
        given = Review(role, verdict, tip, text, now())
        if delivery.review == given and delivery.is_open:
            return delivery
        if verdict == "changed" and tip == delivery.tip:
            raise ParleyError(
                "usage", f"{branch} has no commit of yours. Commit first, or use `approve`."
            )
        grown = verdict == "changed" and merges.contains(records.root, tip, delivery.tip)
        if seen not in (None, tip) or not (grown or tip == delivery.tip):
            raise ParleyError(
                "tip_moved",
                f"{branch} has moved since it was submitted at {delivery.tip[:12]}. Use `changed` "
                f"for your own commits on top; otherwise {delivery.producer} must submit it again.",
            )
        queue.judge(delivery, given)
        done = {"approve": "approved", "changed": "changed and approved", "reject": "rejected"}
        told = f"{role} {done[verdict]} {branch} at {tip[:12]}" + (f": {text}" if text else ".")
        book.tell(told, delivery.producer if verdict == "reject" else None)
    return delivery


def cancel(records: Records, policy: Policy, branch: str) -> Delivery:
    with recovered(records, policy) as book:
        delivery = book.require(branch)
        if delivery.state != "cancelled":
            delivery.take("cancel")
            delivery.withdrawn = now()
            book.tell(f"{branch} was withdrawn.")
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
        and merges.contains(root, policy.ref, work.head)
    )
    if review_counts and delivery.state == "queued":
        text = work.approval[:LONGEST_TEXT]
        delivery = review(records, policy, branch, work.reviewer, "approve", text, seen=work.tip)
    return Adoption(delivery, reserved, review_counts)


def _tip(records: Records, branch: str) -> str:
    if tip := branches.tip(records.root, branch):
        return tip
    raise ParleyError("no_branch", f"There is no local branch {branch[:200]!r}. See: git branch")


def _check(role: str, *texts: str) -> None:
    if check_name("role", role).lower() == ROLE:
        raise ParleyError("invalid_name", f"The role {role} is the lane's own. Choose another.")
    if any(len(text) > LONGEST_TEXT for text in texts):
        raise ParleyError(
            "usage", f"A text is over the limit of {LONGEST_TEXT} characters. Name a file instead."
        )
