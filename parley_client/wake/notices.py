"""Taking and settling notices. Every courier comes here.

A courier *takes* a due notice under the channel's lock, delivers it outside the lock, and
*settles* it under the lock again. `recv` records its read under the same lock, so a send is either
printed by that `recv` or finds the role without a notice.
"""

import math
import time
from typing import NamedTuple

from parley_client.store import records, sessions
from parley_client.store.channel import ChannelFiles, addressed_to, open_channel
from parley_client.store.home import Store
from parley_client.store.role_table import RoleTable
from parley_client.store.roster import NEVER, Claim, Roster
from parley_client.store.sessions import Endpoint
from parley_client.text import command_lines
from parley_client.trace import trace
from parley_client.wake import policy, settings
from parley_client.wake.couriers import Courier
from parley_client.wake.policy import Decision, LastNotice, Mail

# The fields whose key in the file is not their name.
_STORED_AS = {"carrier": "route", "run": "target"}
_SEEN = command_lines.Blank("<highest seq you have read on this channel, or 0>")


class Notice(NamedTuple):
    """One that has been taken, and must be settled."""

    channel: str
    role: str
    endpoint: Endpoint
    taken: LastNotice
    text: str


class Due(NamedTuple):
    notices: list[Notice]
    wait: float
    """Seconds until the next look is needed if the channel does not change; may be infinite."""
    has_wakeable: bool = True
    """If not, nothing can become due until the roster changes."""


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
        if claim.wake != NEVER and (mail := _mail(files, claim)):
            last = rows.get(claim.role)
            # One for a seq that does not exist could never be answered.
            if not (last and last.since == claim.since and last.seq <= files.transcript.last_seq):
                last = LastNotice(claim.since)
            endpoint = sessions.endpoint_of(files.store, claim.sid, claim.wake)
            found.append(Standing(claim, endpoint, mail, last, _run_of(files.store, endpoint)))
    return found


def _run_of(store: Store, endpoint: Endpoint) -> str:
    """Names one run of a session. Where no process is recorded, its bridge stands for the run."""
    started = None if endpoint.pid else sessions.bridge_lock(store, endpoint.key).held_since()
    return endpoint.key if started is None else f"{endpoint.key}@{started:x}"


def _mail(files: ChannelFiles, claim: Claim) -> Mail | None:
    position, wanted = files.positions.of(claim), addressed_to(claim)
    newest = next(files.transcript.select(wanted, position.read, newest_first=True), None)
    if newest is None:
        return None
    unshown = next(files.transcript.select(wanted, max(position.read, position.shown)), None)
    return Mail(
        read=position.read,
        newest=newest["seq"],
        newest_at=records.epoch_seconds(newest["ts"]) or 0,
        unshown_at=unshown and (records.epoch_seconds(unshown["ts"]) or 0),
        shown_at=position.shown_at,
        has_waiter=sessions.waiter_lock(files.store, files.name, claim.role).is_shared(),
    )


def take_due(store: Store, *, channel: str, courier: Courier) -> Due:
    """Take the notices that are due and that are this courier's. Each must then be settled."""
    if all(claim.wake == NEVER for claim in Roster(store, channel).members.values()):
        return Due([], math.inf, has_wakeable=False)
    with open_channel(store, channel, "write") as files:
        due, now, wait = [], time.time(), math.inf
        for standing in standings(files):
            claim, endpoint, mail, last, run = standing
            carrier = courier.carrier_to(store, endpoint)
            decision = standing.decide(carrier or "", now)
            if decision.hold or carrier is None:
                # Another courier may go away, and a notice at rest is owed again after a restart.
                if decision.hold != "stale":
                    timed = now < decision.until < math.inf
                    wait = min(wait, decision.until - now if timed else policy.LEASE)
                continue
            taken = policy.taken(last, mail, decision, carrier, run, now)
            _table(files).put(claim.role, taken)
            text = _text(channel, claim, endpoint, taken)
            due.append(Notice(channel, claim.role, endpoint, taken, text))
        return Due(due, wait)


def _text(channel: str, claim: Claim, endpoint: Endpoint, taken: LastNotice) -> str:
    sid = None if claim.sid == endpoint.session else claim.sid
    recv = command_lines.recv(channel, claim.role, sid, _SEEN)
    text = (
        f"[Parley #{taken.seq} pending · {channel} · {claim.role}] Run now, without --wait: {recv}"
    )
    return f"{text} (attempt {taken.attempt})" if taken.attempt > 1 else text


def settle(store: Store, *, notice: Notice, error: str | None) -> None:
    taken = notice.taken
    outcome = "delivered" if error is None else f"failed: {error}"
    took = (time.time() - taken.at) * 1000
    trace(
        f"notice {notice.channel} #{taken.seq} for {notice.role}, attempt {taken.attempt}, "
        f"by {taken.carrier}, after {took:.0f} ms: {outcome}"
    )
    with open_channel(store, notice.channel, "write") as files:
        table = _table(files)
        last = table.rows.get(notice.role)
        if last and last.since == taken.since:
            if last.at == taken.at:
                table.put(notice.role, policy.settled(last, error, settings.current()))
            elif error is None:  # It was answered and succeeded by another, but still counts.
                table.put(notice.role, last._replace(wakes=[*last.wakes, taken.at]))
