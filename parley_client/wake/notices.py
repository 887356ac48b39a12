"""Taking and settling notices. Every courier comes here.

A courier *takes* a due notice under the channel's lock, delivers it outside the lock, and
*settles* it under the lock again. `recv` records its read under the same lock, so a send is either
printed by that `recv` or finds the role without a notice.
"""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from parley_client.store import sessions
from parley_client.store.channel import ChannelFiles, open_channel
from parley_client.store.home import Store
from parley_client.store.role_table import RoleTable
from parley_client.store.roster import NEVER, Claim, Roster
from parley_client.store.sessions import Endpoint
from parley_client.trace import trace
from parley_client.wake import endpoints, policy, settings
from parley_client.wake.couriers import SENDER, Courier
from parley_client.wake.mail import notice_text, unread_mail
from parley_client.wake.policy import Decision, LastNotice, Mail

# The fields whose key in the file is not their name.
_STORED_AS = {"carrier": "route", "run": "target"}
# A waiter's death or a changed setting shows in no file that is watched.
_LONGEST_WAIT = 10.0
# Nor does the end of a delivery. If a sender's fails, the daemon should soon try.
_WAIT_FOR_SENDER = 0.5


class Notice(NamedTuple):
    """One that has been taken, and must be settled."""

    channel: str
    role: str
    endpoint: Endpoint
    taken: LastNotice
    text: str


class Outcome(NamedTuple):
    notice: Notice
    error: str | None


class Run(NamedTuple):
    """Of a session with unread mail. When it is no longer current, a notice may be due."""

    sid: str
    wake: str
    name: str

    def is_current(self, store: Store) -> bool:
        endpoint = sessions.endpoint_of(store, self.sid, self.wake)
        return endpoints.run_of(store, endpoint, self.name) == self.name


class Due(NamedTuple):
    notices: list[Notice]
    wait: float
    """Seconds until the next look is needed if the channel does not change; may be infinite."""
    has_wakeable: bool = True
    """If not, nothing can become due until the roster changes, or a session gets this bridge."""
    runs: Sequence[Run] = ()


class Standing(NamedTuple):
    """Where a role with unread mail stands."""

    claim: Claim
    endpoint: Endpoint
    mail: Mail
    last: LastNotice
    run: str

    def decide(self, carrier: str, now: float) -> Decision:
        return policy.decide(self.mail, self.last, carrier, self.run, settings.current(), now)


def _table(files: ChannelFiles) -> RoleTable[LastNotice]:
    name = files.name + ".notices"
    return RoleTable(files.store.state, name, files.transcript, LastNotice(), _STORED_AS).load()


def standings(files: ChannelFiles) -> list[Standing]:
    found = []
    rows = _table(files).rows
    for claim in files.roster.members.values():
        if claim.wake != NEVER and (mail := unread_mail(files, claim)):
            last = rows.get(claim.role)
            # One for a seq that does not exist could never be answered.
            if not (last and last.since == claim.since and last.seq <= files.transcript.last_seq):
                last = LastNotice(claim.since)
            elif last.mark not in ("", files.transcript.mark(last.seq)):
                last = last._replace(seq=0)  # An edit has given its seq to another message.
            endpoint = sessions.endpoint_of(files.store, claim.sid, claim.wake)
            run = endpoints.run_of(files.store, endpoint, last.run)
            found.append(Standing(claim, endpoint, mail, last, run))
    return found


def take_due(store: Store, *, channel: str, courier: Courier) -> Due:
    """Take the notices that are due and that are this courier's. Each must then be settled."""
    # Without the lock: a bridge is suspended with its session, and must not then hold others'.
    if not any(courier.serves(store, claim) for claim in Roster(store, channel).members.values()):
        return Due([], math.inf, has_wakeable=False)
    with open_channel(store, channel, "write") as files:
        due, runs, rows, now, wait = [], [], {}, time.time(), math.inf
        for standing in standings(files):
            claim, endpoint, mail, last, run = standing
            if not courier.serves(store, claim):
                continue
            if courier.kind != SENDER and (anchored := policy.anchored(last, mail, now)) != last:
                rows[claim.role] = last = anchored
            carrier = courier.carrier_to(store, endpoint)
            # A sandbox may hide a session that the others see, and have rightly not woken again.
            seen = last.run if courier.has_waited else run
            decision = standing._replace(last=last, run=seen).decide(carrier or "", now)
            if decision.hold == "stale":
                continue
            runs.append(Run(claim.sid, claim.wake, run))
            if decision.hold or carrier is None:
                wait = min(wait, _wait_for(standing, decision, now))
                continue
            taken = policy.taken(last, mail, decision, carrier, run, now)
            rows[claim.role] = taken = taken._replace(mark=files.transcript.mark(taken.seq))
            text = notice_text(files, claim, endpoint.session, taken)
            due.append(Notice(channel, claim.role, endpoint, taken, text))
        if rows:
            table = _table(files)
            table.rows |= rows
            table.save()
        return Due(due, wait, runs=tuple(runs))


def _wait_for(standing: Standing, decision: Decision, now: float) -> float:
    left = decision.until - now if decision.hold else math.inf  # Another courier may go away.
    if decision.hold == "failed" and standing.run == policy.ENDED:
        return left
    if decision.hold == "sending" and standing.last.carrier == SENDER:
        return min(left, _WAIT_FOR_SENDER)
    return min(left, _LONGEST_WAIT)


def settle(store: Store, *, channel: str, outcomes: Sequence[Outcome]) -> None:
    """Many at once, since each call rewrites the rows of all roles."""
    for (_, role, _, taken, _), error in outcomes:
        result = "delivered" if error is None else f"failed: {error}"
        trace(
            f"notice {channel} #{taken.seq} for {role}, attempt {taken.attempt}, "
            f"by {taken.carrier}, after {(time.time() - taken.at) * 1000:.0f} ms: {result}"
        )
    with open_channel(store, channel, "write") as files:
        table, numbers = _table(files), settings.current()
        before = dict(table.rows)
        for (_, role, _, taken, _), error in outcomes:
            last = table.rows.get(role)
            if last and last.since == taken.since:
                if last.at == taken.at:
                    table.rows[role] = policy.settled(last, error, numbers)
                elif error is None:  # It was answered and succeeded by another, but still counts.
                    table.rows[role] = last._replace(wakes=[*last.wakes, taken.at])
        if table.rows != before:
            table.save()
