"""The sender as a courier: it delivers what nobody else will, and learns how recipients stand."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import TypedDict, TypeVar

from parley_client.errors import ParleyError
from parley_client.store import daemon_record, sessions
from parley_client.store.channel import ChannelFiles, addressed_to, open_channel, perform
from parley_client.store.home import Store
from parley_client.store.roster import NEVER, Claim, Roster
from parley_client.store.session_states import UNKNOWN, SessionState
from parley_client.wake import endpoints, notices, policy
from parley_client.wake.couriers import SENDER, Courier, has_bridge
from parley_client.wake.states import BRIEFLY, session_states

T = TypeVar("T")

# A wake may hold up a send for a moment only: this long for our own deliveries,
_DELIVERY_TIMEOUT = 2.5
# and this long to hear how the daemon's or a bridge's went.
_OUTCOME_TIMEOUT = 0.25
_OUTCOME_POLL = 0.004
# Enough that a few hung sessions delay no other.
_MOST_THREADS = 16

_UNDECIDED = ("left_to_daemon", "left_to_bridge", "unconfirmed")


class Report(TypedDict):
    role: str
    status: str
    reason: str | None
    state: str
    detail: str | None


def wake(store: Store, *, channel: str, seq: int, take_over: bool = False) -> list[Report]:
    """For each recipient of `seq` that can be woken. `take_over` is for a daemon that hangs."""
    # First: a notice makes even a limited session busy for a moment.
    states = _ask_states(store, channel, seq)
    daemon = None if take_over else daemon_record.serving(store)
    if daemon is None or daemon.mismatch():  # One whose code has changed is about to stop.
        _deliver_due(store, channel, Courier(SENDER))
    reports = _await_outcomes(store, channel, seq, daemon=daemon is not None)
    if any(report["status"] in _UNDECIDED for report in reports):
        # The daemon or bridge may have gone since. What it has taken, we do not take again.
        _deliver_due(store, channel, Courier(SENDER, has_waited=True))
        reports = _reports(store, channel, seq, daemon_record.serving(store) is not None)
    _check_sessions(store, channel, reports)
    for report in reports:
        if state := states.get(report["role"]):
            report.update({"state": state.state, "detail": state.detail or None})
    return reports


def _ask_states(store: Store, channel: str, seq: int) -> dict[str, SessionState]:
    """By role."""
    with open_channel(store, channel) as files:
        recipients = _recipients(files, seq)
    found = session_states(store, recipients, BRIEFLY)
    return {claim.role: state for claim, state in zip(recipients, found, strict=True)}


def _recipients(files: ChannelFiles, seq: int) -> list[Claim]:
    """Those that can be woken."""
    envelope = files.transcript.index.envelope_at(files.position_of(seq, dropped_too=True))
    claims = files.roster.members.values()
    return [c for c in claims if envelope and c.wake != NEVER and addressed_to(c)(envelope)]


def _await_outcomes(store: Store, channel: str, seq: int, *, daemon: bool) -> list[Report]:
    deadline = time.monotonic() + _OUTCOME_TIMEOUT
    while True:
        reports = _reports(store, channel, seq, daemon)
        if time.monotonic() > deadline or not any(r["status"].startswith("left") for r in reports):
            return reports
        time.sleep(_OUTCOME_POLL)


def _check_sessions(store: Store, channel: str, reports: list[Report]) -> None:
    """A notice that is outstanding or held back does nothing for a session that has ended."""
    held = {r["role"]: r for r in reports if r["status"] in ("already_notified", "slowed")}
    for claim in Roster(store, channel).members.values() if held else ():
        if claim.role in held:
            endpoint = sessions.endpoint_of(store, claim.sid, claim.wake)
            if reason := endpoints.why_ended(store, endpoint):
                held[claim.role].update({"status": "unreachable", "reason": reason})


def _deliver_due(store: Store, channel: str, courier: Courier) -> None:
    """For every role: with no daemon to keep time, this is also when repeats are made."""

    def deliver() -> None:
        for notice in _emptying(due):
            outcomes.append(
                notices.Outcome(notice, endpoints.deliver(notice.endpoint, notice.text))
            )
            if time.monotonic() >= deadline:  # The send has returned, but its process lives on.
                settle()

    def settle() -> None:
        with suppress(ParleyError):  # Unsettled, they are tried again when their lease ends.
            if batch := list(_emptying(outcomes)):
                perform(notices.settle, store, {"channel": channel, "outcomes": batch})

    due = deque(notices.take_due(store, channel=channel, courier=courier).notices)
    outcomes: deque[notices.Outcome] = deque()
    deadline = time.monotonic() + _DELIVERY_TIMEOUT
    threads = []
    try:
        for _ in range(min(len(due), _MOST_THREADS)):
            thread = threading.Thread(target=deliver, daemon=True)
            thread.start()
            threads.append(thread)
    except RuntimeError:  # There is no memory for another.
        if not threads:
            deliver()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    settle()


def _emptying(shared: deque[T]) -> Iterator[T]:
    """Gives each item to one of the threads that ask."""
    with suppress(IndexError):
        while True:
            yield shared.popleft()


def _reports(store: Store, channel: str, seq: int, daemon: bool) -> list[Report]:
    with open_channel(store, channel) as files:
        standings = {standing.claim.role: standing for standing in notices.standings(files)}
        reports: list[Report] = []
        for role in (claim.role for claim in _recipients(files, seq)):
            status, reason = _status(store, standings.get(role), seq, daemon)
            reports.append(
                {"role": role, "status": status, "reason": reason, "state": UNKNOWN, "detail": None}
            )
        return reports


def _status(
    store: Store, standing: notices.Standing | None, seq: int, daemon: bool
) -> tuple[str, str | None]:
    if standing is None or standing.mail.read >= seq:
        return "read", None
    last = standing.last
    decision = standing.decide(last.carrier, time.time())
    if last.seq >= seq and last.state == policy.FAILED:
        if daemon and last.carrier == SENDER:  # It is outside any sandbox, and tries at once.
            return "left_to_daemon", None
        if ended := endpoints.ended_with_bridge(store, standing.endpoint):
            return "unreachable", ended
        # From the store, and shown to the sending agent: it must not pass for lines of our own.
        return "unreachable", " ".join(last.error[: endpoints.LONGEST_ERROR].split())
    if last.seq >= seq and last.state == policy.DELIVERED:
        return "notified", None
    if decision.slowed:
        return "slowed", None
    if decision.hold == "outstanding":
        return "already_notified", None
    if decision.hold == "grace":
        return "waiting", None
    if decision.hold == "stale":
        return "unreachable", "the message is more than a day old"
    if daemon:
        return "left_to_daemon", None
    if has_bridge(store, standing.endpoint):
        return "left_to_bridge", None
    return "unconfirmed", None
