"""When a role with unread mail gets a notice. State and time in, decision out; no I/O.

The rules:

1. Only a read answers a notice. Harnesses lose notices silently, so delivery proves nothing.
2. One notice is outstanding per role. It is repeated after each gap in the settings, and then
   rests until newer mail arrives.
3. A failed notice is not outstanding, nor is one whose session has since been restarted. It is
   tried again at once for newer mail or by another carrier, and otherwise with growing pauses,
   or seldom while the session has ended.
4. A waiting command is likely to show the mail, so it holds the notice back for a grace period.
5. A role that is woken too often gets one notice per window, until a window passes without mail.
6. Mail older than a day raises no notice.
7. A stored time lies ahead if the clock was set back. Nothing waits for the clock to catch up.
8. A repeat that falls due while its role is blocked is put off, and does not count.
9. A role that has run into a usage limit gets *retries* in place of repeats, for as long as it has
   mail or a task, however old. Their gaps grow, and the last gap goes on.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from parley_client.store.session_states import LIMITED, SessionState
from parley_client.wake.settings import Settings

MAX_AGE = 86400.0

# A courier that dies between taking a notice and settling it holds it for this long.
LEASE = 15.0
_RETRY_PAUSES = (2, 5, 15, 30, 60)
# Only in case we are wrong that it has: a resumed session is another run, and is tried at once.
_PAUSE_IF_ENDED = 900
# A time that is no further ahead was taken by another process just after we took ours.
_CLOCK_SLACK = 1.0
# A limit that begins this long after a notice is a new one. A harness gives up on a call sooner.
_NEW_LIMIT_AFTER = 900

ENDED = "ended"
"""The run of a session that no process has open."""

SENDING, DELIVERED, FAILED = "sending", "delivered", "failed"


class Mail(NamedTuple):
    """A role's unread messages. There is at least one."""

    read: int
    newest: int
    newest_at: float
    unshown_at: float | None
    """When the oldest that no waiting command has printed was sent."""
    shown_at: float
    has_waiter: bool

    @property
    def grace_from(self) -> float:
        """When a waiting command showed it all, or could have begun to. 0 if there is none."""
        if self.unshown_at is None:
            return self.shown_at
        return self.unshown_at if self.has_waiter else 0


class LastNotice(NamedTuple):
    """What became of the last notice for a role."""

    since: str = ""
    """The claim that this row belongs to."""
    seq: int = 0
    attempt: int = 0
    state: str = ""
    at: float = 0.0
    carrier: str = ""
    run: str = ""
    """Names the run of the session that it went to. A restarted session is another."""
    error: str = ""
    failures: int = 0
    slowed: bool = False
    ahead_at: float = 0.0
    """When `grace_from` was first found to lie ahead. The grace period then runs from here."""
    wakes: Sequence[float] = []
    """When the latest notices were delivered."""
    mark: str = ""
    """Names the message at `seq`."""
    put_off_at: float = 0.0
    """When a repeat was last put off."""
    retries: int = 0
    """How many the role's present limit has had."""


Hold = Literal["stale", "sending", "outstanding", "failed", "grace", "slowed"]


class Decision(NamedTuple):
    hold: Hold | None
    """None means that a notice is due now."""
    until: float
    """When the hold ends by itself; infinite if time alone does not end it."""
    attempt: int
    slowed: bool


def decide(
    mail: Mail, last: LastNotice, carrier: str, run: str, settings: Settings, now: float
) -> Decision:
    wakes = [at for at in last.wakes if isinstance(at, float) and at <= now]
    woken_at = max(wakes, default=0)
    calm_at = woken_at + settings.window_seconds
    # Counted back from the last wake: from now, the count would drop while the role is held.
    too_often = sum(at > woken_at - settings.window_seconds for at in wakes) >= settings.limit
    restless = min(mail.newest_at, now) < calm_at or woken_at < (mail.unshown_at or 0) < calm_at
    slowed = (too_often or last.slowed) and restless
    holds: dict[Hold, float] = {}

    attempt = 1
    if last.seq > mail.read and last.run == run and _is_past(last.at, now):
        if last.state == SENDING:
            holds["sending"], attempt = last.at + LEASE, last.attempt + 1
        elif last.state == FAILED:
            attempt = last.attempt if last.seq == mail.newest else 1
            if (last.seq, last.carrier) == (mail.newest, carrier):
                pause = _RETRY_PAUSES[min(max(last.failures, 1), len(_RETRY_PAUSES)) - 1]
                holds["failed"] = last.at + (_PAUSE_IF_ENDED if run == ENDED else pause)
        elif 0 < last.attempt <= len(settings.repeat_seconds):
            holds["outstanding"] = last.at + settings.repeat_seconds[last.attempt - 1]
            if last.at < last.put_off_at and _is_past(last.put_off_at, now):
                holds["outstanding"] = last.put_off_at + settings.repeat_seconds[0]
            attempt = last.attempt + 1
        elif mail.newest <= last.seq:
            holds["outstanding"] = math.inf

    grace_from = mail.grace_from if _is_past(mail.grace_from, now) else last.ahead_at
    if grace_from and _is_past(grace_from, now):
        holds["grace"] = min(grace_from, now) + settings.grace_seconds
    if slowed:
        holds["slowed"] = calm_at
    if now - mail.newest_at > MAX_AGE:
        holds = {"stale": math.inf}

    active = [hold for hold, until in holds.items() if until > now]
    until = min((holds[hold] for hold in active), default=now)
    return Decision(active[0] if active else None, until, attempt, slowed)


def is_unanswered(mail: Mail, last: LastNotice, run: str) -> bool:
    """Whether the session has a notice for this mail, so that a further one would be a repeat."""
    return last.seq > mail.read and last.run == run and last.state == DELIVERED


def is_worth_retrying(state: SessionState) -> bool:
    return state.state == LIMITED and not state.billing


def retry_at(last: LastNotice, since: float, settings: Settings, now: float) -> float:
    """When a role that has been limited `since` then gets its next retry. 0 is an unknown time."""
    if not settings.retry_seconds:
        return math.inf
    gap = settings.retry_seconds[min(_retries(last, since), len(settings.retry_seconds) - 1)]
    return max((each for each in (last.at, since) if _is_past(each, now)), default=0) + gap


def _retries(last: LastNotice, since: float) -> int:
    return 0 if since > last.at + _NEW_LIMIT_AFTER else max(last.retries, 0)


def retried(
    last: LastNotice, mail: Mail | None, since: float, carrier: str, run: str, now: float
) -> LastNotice:
    """As `taken`. One for a task alone names no message, so that it holds no notice back."""
    return last._replace(
        seq=mail.newest if mail else 0,
        attempt=last.attempt + 1 if mail or not last.seq else 1,
        state=SENDING,
        at=now,
        carrier=carrier,
        run=run,
        retries=_retries(last, since) + 1,
    )


def _is_past(moment: float, now: float) -> bool:
    return moment <= now + _CLOCK_SLACK


def anchored(last: LastNotice, mail: Mail, now: float) -> LastNotice:
    """With `ahead_at` up to date. Only for a courier that will be there when the grace ends."""
    if _is_past(mail.grace_from, now):
        return last._replace(ahead_at=0.0)
    return last if 0 < last.ahead_at <= now else last._replace(ahead_at=now)


def taken(
    last: LastNotice, mail: Mail, due: Decision, carrier: str, run: str, now: float
) -> LastNotice:
    return last._replace(
        seq=mail.newest,
        attempt=due.attempt,
        state=SENDING,
        at=now,
        carrier=carrier,
        run=run,
        slowed=due.slowed,
        retries=0 if 0 < last.seq <= mail.read else last.retries,  # It could read, so it recovered.
    )


def settled(notice: LastNotice, error: str | None, settings: Settings) -> LastNotice:
    if error is not None:
        return notice._replace(state=FAILED, error=error, failures=notice.failures + 1)
    wakes = [*notice.wakes, notice.at][-settings.limit :]
    return notice._replace(state=DELIVERED, error="", failures=0, wakes=wakes)
