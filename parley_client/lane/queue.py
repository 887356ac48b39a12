"""The queue's rules, with no I/O.

1. A delivery is one exact tip of a branch. A new tip is a new delivery, with no verdict. It
   outlives its branch.
2. Its state changes only by a row of `_NEXT`. A branch has at most one open delivery.
3. A verdict comes from a role that produced none of the branch's unlanded deliveries.
4. Only a queued delivery is admitted, and then only with the review that the policy asks for.
5. A delivery that cannot land is rewoken, or respun if that conflict already survived a rewake.
6. A delivery waits while it builds on one that lacks approval, or was withdrawn from under it.
7. A branch has at most one open pull request, which passes from each delivery to the next. A push
   to it by hand is a new delivery, and needs a review whatever the policy says.
"""

from typing import Literal

import attrs

from parley_client.errors import ParleyError

State = Literal[
    "queued", "landing", "landed", "rewoken", "respun", "rejected", "cancelled", "replaced"
]
Event = Literal[
    "approve",
    "reject",
    "begin",
    "abandon",
    "land",
    "requeue",
    "rewake",
    "respin",
    "cancel",
    "merge",
    "replace",
]
Verdict = Literal["approve", "changed", "reject"]

_NEXT: dict[State, dict[Event, State]] = {
    "queued": {
        "approve": "queued",
        "reject": "rejected",
        "begin": "landing",
        "merge": "landed",
        "rewake": "rewoken",
        "respin": "respun",
        "cancel": "cancelled",
        "replace": "replaced",
    },
    # Stored just before main moves. After a kill, git tells which of the two it became.
    "landing": {"land": "landed", "abandon": "queued"},
    "rewoken": {
        "merge": "landed",
        "respin": "respun",
        "cancel": "cancelled",
        "replace": "replaced",
    },
    "rejected": {
        "approve": "queued",
        "merge": "landed",
        "respin": "respun",
        "cancel": "cancelled",
        "replace": "replaced",
    },
    "landed": {"requeue": "queued"},  # Only while the remote lacks it.
    # A person on the forge can merge a pull request, whatever the lane meant to do with it.
    "respun": {"merge": "landed"},
    "cancelled": {"merge": "landed"},
    "replaced": {},
}


@attrs.frozen
class Review:
    role: str
    verdict: Verdict
    tip: str
    text: str = ""
    at: str = attrs.field(default="", eq=False)


@attrs.frozen
class Proof:
    """One of the producer's own checks, as `submit --check` ran it."""

    command: str
    tip: str
    passed: bool
    exit_status: int | None = None
    skips: int | None = None
    seconds: float = 0.0
    log: str | None = None
    problem: str = ""


@attrs.define
class Setback:
    kind: Literal["conflict", "gate", "check", "coordinator", "forge"]
    why: str
    base: str
    """Main at the time."""
    evidence: str = ""
    paths: list[str] = attrs.Factory(list)
    """Those in conflict."""
    met: list[str] = attrs.Factory(list)
    """The branches whose landings it met."""
    archive: str | None = None
    """After a respin, the branch that keeps the old tip."""


@attrs.define
class Landing:
    at: str
    base: str
    commit: str
    """The merge; or `base`, if main had the tip already."""
    main: str
    """Where main moved to: the gated end of the batch."""
    acceptance: str
    gate_verified: bool
    gate: str
    """The gate's outcome in words."""
    tree: str
    """The one that was gated, which is that of `main`."""
    log: str | None
    flaky: bool = False
    published: bool = False
    """Main was read back from the remote with this landing in it."""


@attrs.frozen
class Head:
    """What a pull request proposes."""

    commit: str
    tip: str
    """The delivered tip whose work that is."""


@attrs.define
class PullRequest:
    """Stored before the first push, so it may not be on the forge yet."""

    number: int = 0
    url: str = ""
    state: Literal["open", "merged", "closed"] = "open"
    after: int = 0
    """The branch's pull requests up to this number had ended before this one began."""
    head: Head | None = None
    earlier: Head | None = None
    """The one before. A push succeeds even if someone has just merged that."""
    pushing: Head | None = None
    """Stored before a push, so that after a kill it is not taken for someone else's."""
    by_hand: str = ""
    """Someone else's push, until a submission has taken it in."""
    others: list[str] = attrs.Factory(list)
    """The commits that were pushed by hand. They need no trailer, as a forge's editor adds none."""
    gated: Landing | None = None
    """The landing that the last green gate allows, of `gated_tip`."""
    gated_tip: str = ""
    gated_under: str = ""
    """A hash of the policy at the time."""
    receipt: str = ""
    described: str = ""
    """A hash of what the lane last wrote on it."""
    told: list[str] = attrs.Factory(list)
    """The failed checks and requests for changes that the producer has had."""
    is_held: bool = False
    is_enqueued: bool = False
    owes_gate: bool = False
    """The forge merged a tree that the lane has yet to gate."""
    waits_for: str = ""

    @property
    def is_open(self) -> bool:
        return self.state == "open"

    def arrive_at(self, head: Head) -> None:
        """Its branch on the remote is there now."""
        if head != self.head:
            self.earlier, self.head = self.head, head
        self.pushing = None


@attrs.define
class Delivery:
    id: int
    branch: str
    tip: str
    producer: str
    at: str
    brief: str = ""
    report: str = ""
    state: State = "queued"
    review: Review | None = None
    setback: Setback | None = None
    landing: Landing | None = None
    checks: list[Proof] = attrs.Factory(list)
    scope: list[str] = attrs.Factory(list)
    """The paths that the producer says it changes."""
    outside_scope: list[str] = attrs.Factory(list)
    kept: str | None = None
    """The ref that keeps its tip, for as long as the lane needs that."""
    requeued: bool = False
    """It had landed, so what its branch has done since is other work."""
    pull: PullRequest | None = None
    by_hand: bool = False
    """Its tip was pushed to its pull request, so the local branch need not have it."""
    held: str = ""
    """Why the last `land` had to leave it in the queue, or the remote's refusal of its push."""
    withdrawn: str = ""
    """When it was cancelled, replaced or respun."""
    earlier_producers: list[str] = attrs.Factory(list)
    earlier_conflicts: list[str] = attrs.Factory(list)
    """The paths that this branch has been rewoken over."""

    @property
    def is_open(self) -> bool:
        return self.state in ("queued", "landing", "rewoken", "rejected")

    @property
    def may_have_hand_push(self) -> bool:
        return self.by_hand or bool(self.pull and self.pull.by_hand)

    @property
    def producers(self) -> list[str]:
        return list(dict.fromkeys([*self.earlier_producers, self.producer]))

    def check(self, event: Event) -> None:
        if event not in _NEXT[self.state]:
            raise ParleyError(
                "wrong_state",
                f"Cannot {event} {self.branch}: it is {self.state}. See: parley lane status",
            )

    def take(self, event: Event) -> None:
        self.check(event)
        self.state = _NEXT[self.state][event]
        if self.state not in ("queued", "landing"):
            self.held = ""


def succeed(earlier: Delivery, later: Delivery) -> None:
    """Hand on what a new tip must not shake off, and close the earlier delivery."""
    if earlier.state not in ("landed", "respun"):
        later.brief = later.brief or earlier.brief
        later.earlier_producers = earlier.producers
        later.review = earlier.review if earlier.tip == later.tip else None
        if later.review and later.review.verdict == "reject":
            raise ParleyError(
                "rejected", f"{later.review.role} rejected this very tip. Commit a change first."
            )
        paths = earlier.setback.paths if earlier.setback else []
        later.earlier_conflicts = sorted({*earlier.earlier_conflicts, *paths})
    if earlier.pull and earlier.pull.is_open:
        later.pull, earlier.pull = earlier.pull, None
        later.pull.waits_for = ""
        if earlier.state != "queued":  # Then it was the lane that took it out of the forge's queue.
            later.pull.is_enqueued = False
    if earlier.is_open:
        earlier.take("replace")
        earlier.withdrawn = later.at


def check_reviewer(delivery: Delivery, role: str) -> None:
    if role.lower() in map(str.lower, delivery.producers):
        raise ParleyError(
            "own_review", f"{role} produced {delivery.branch}, so another role must review it."
        )


def judge(delivery: Delivery, review: Review) -> None:
    check_reviewer(delivery, review.role)
    delivery.take("reject" if review.verdict == "reject" else "approve")
    delivery.review, delivery.tip = review, review.tip


def stands_alone(delivery: Delivery, tip: str | None) -> bool:
    """Whether its branch, which is at `tip`, has no say in what it delivers."""
    return bool(delivery.kept and (tip is None or delivery.requeued or delivery.by_hand))


def _needs_review(delivery: Delivery, require_reviewer: bool) -> bool:
    return require_reviewer or delivery.may_have_hand_push


def outdated(delivery: Delivery, tip: str | None) -> str | None:
    """Why its producer has to submit again, given where its branch is now."""
    if delivery.state in ("rewoken", "rejected"):
        return f"a new submission from {delivery.producer}"
    if tip != delivery.tip and not stands_alone(delivery, tip):
        return f"a new submission, since the branch {'moved' if tip else 'is gone'}"
    return None


def obstacle(delivery: Delivery, tip: str | None, require_reviewer: bool) -> str | None:
    """What keeps a delivery from being admitted."""
    if why := outdated(delivery, tip):
        return why
    if _needs_review(delivery, require_reviewer) and not delivery.review:
        return "a review of what was pushed by hand" if delivery.by_hand else "a review"
    return None


def ready_since(delivery: Delivery, require_reviewer: bool) -> str:
    """The first that is ready lands first."""
    return max(delivery.at, delivery.review.at if require_reviewer and delivery.review else "")


def holds_back(below: Delivery, above: Delivery, require_reviewer: bool) -> str | None:
    """What `above` would wait for, if it were built on `below`."""
    strict = _needs_review(below, require_reviewer)
    unapproved = below.review.verdict == "reject" if below.review else strict
    if below.withdrawn > above.at and (unapproved or below.state == "cancelled"):
        return f"a new submission, since it builds on {below.branch}, which was withdrawn"
    if below.id != above.id and below.is_open and unapproved:
        return f"the approval of {below.branch}, which it builds on"
    return None


def acceptance(delivery: Delivery) -> str:
    if delivery.review:
        return f"reviewed by {delivery.review.role}"
    return "not reviewed (require_reviewer off)"


def way_back(delivery: Delivery, setback: Setback) -> Literal["rewake", "respin"]:
    survived = set(setback.paths) & set(delivery.earlier_conflicts)
    return "respin" if survived or setback.kind == "coordinator" else "rewake"
