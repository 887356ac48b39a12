"""The sender as a courier: it delivers what nobody else will, and learns how recipients stand."""

import threading
import time
from contextlib import suppress
from typing import TypedDict

from parley_client.errors import ParleyError
from parley_client.store import daemon_record
from parley_client.store.channel import addressed_to, open_channel, perform
from parley_client.store.home import Store
from parley_client.store.roster import NEVER
from parley_client.wake import endpoints, notices, policy
from parley_client.wake.couriers import SENDER, Courier, has_bridge

# A wake may hold up a send for a moment only: this long for our own deliveries,
_DELIVERY_TIMEOUT = 2.5
# and this long to hear how the daemon's or a bridge's went.
_OUTCOME_TIMEOUT = 0.25
_OUTCOME_POLL = 0.004


class Report(TypedDict):
    role: str
    status: str
    reason: str | None


def wake(store: Store, *, channel: str, seq: int, take_over: bool = False) -> list[Report]:
    """For each recipient of `seq` that can be woken. `take_over` is for a daemon that hangs."""
    daemon = not take_over and daemon_record.daemon_lock(store).is_taken()
    if not daemon:
        _deliver_due(store, channel)
    deadline = time.monotonic() + _OUTCOME_TIMEOUT
    while True:
        reports = _reports(store, channel, seq, daemon)
        if time.monotonic() > deadline or not any(r["status"].startswith("left") for r in reports):
            return reports
        time.sleep(_OUTCOME_POLL)


def _deliver_due(store: Store, channel: str) -> None:
    """For every role: with no daemon to keep time, this is also when repeats are made."""

    def deliver(notice: notices.Notice) -> None:
        error = endpoints.deliver(notice.endpoint, notice.text)
        with suppress(ParleyError):  # Unsettled, it is tried again when its lease ends.
            perform(notices.settle, store, {"notice": notice, "error": error})

    deadline = time.monotonic() + _DELIVERY_TIMEOUT
    due = notices.take_due(store, channel=channel, courier=Courier(SENDER))
    threads = [threading.Thread(target=deliver, args=[each], daemon=True) for each in due.notices]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))


def _reports(store: Store, channel: str, seq: int, daemon: bool) -> list[Report]:
    with open_channel(store, channel) as files:
        envelope = files.transcript.index.envelope_at(files.position_of(seq, dropped_too=True))
        standings = {standing.claim.role: standing for standing in notices.standings(files)}
        reports: list[Report] = []
        for claim in files.roster.members.values():
            if envelope and claim.wake != NEVER and addressed_to(claim)(envelope):
                status, reason = _status(store, standings.get(claim.role), seq, daemon)
                reports.append({"role": claim.role, "status": status, "reason": reason})
        return reports


def _status(
    store: Store, standing: notices.Standing | None, seq: int, daemon: bool
) -> tuple[str, str | None]:
    if standing is None or standing.mail.read >= seq:
        return "read", None
    last = standing.last
    decision = standing.decide(last.carrier, time.time())
    if last.seq >= seq and last.state == policy.FAILED:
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
