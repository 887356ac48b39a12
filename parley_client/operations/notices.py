"""Taking and settling notices. Whoever delivers one, a sender, a bridge or the daemon, comes here.

Both steps are under the channel's lock, as receipts are, and delivery lies between them.
"""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

from parley_client.harnesses.interfaces import Unreachable, waker_of
from parley_client.store import records, sessions
from parley_client.store.channel import ChannelFiles, addressed_to, open_channel
from parley_client.store.home import Store
from parley_client.store.role_table import RoleTable
from parley_client.store.roster import NEVER, Claim, Roster
from parley_client.store.sessions import Endpoint
from parley_client.trace import trace
from parley_client.wake import policy, settings
from parley_client.wake.policy import Decision, Mail, Notice

# Names the route by which a courier would reach an endpoint; None leaves it to another courier.
Router = Callable[[Endpoint], str | None]

BRIDGE = "bridge"
# Room for a cause and its fix.
LONGEST_ERROR = 300


class Delivery(NamedTuple):
    channel: str
    role: str
    endpoint: Endpoint
    notice: Notice
    text: str


class Due(NamedTuple):
    deliveries: list[Delivery]
    wait: float
    """Seconds until the next look is needed if the channel does not change; may be infinite."""
    has_wakeable: bool = True
    """If not, nothing can become due until the roster changes."""


class Standing(NamedTuple):
    """Where a role with unread mail stands."""

    claim: Claim
    endpoint: Endpoint
    mail: Mail
    last: Notice
    target: str

    def decide(self, route: str, now: float) -> Decision:
        return policy.decide(self.mail, self.last, route, self.target, settings.current(), now)


def _table(files: ChannelFiles) -> RoleTable[Notice]:
    return RoleTable(files.store.state, files.name + ".notices", files.transcript, Notice()).load()


def standings(files: ChannelFiles) -> list[Standing]:
    found = []
    rows = _table(files).rows
    for claim in files.roster.members.values():
        if claim.wake != NEVER and (mail := _mail(files, claim)):
            last = rows.get(claim.role)
            # One for a seq that does not exist could never be answered.
            if not (last and last.since == claim.since and last.seq <= files.transcript.last_seq):
                last = Notice(claim.since)
            endpoint = sessions.endpoint_of(files.store, claim.sid, claim.wake)
            found.append(Standing(claim, endpoint, mail, last, _target(files.store, endpoint)))
    return found


def _target(store: Store, endpoint: Endpoint) -> str:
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


def take_due(store: Store, *, channel: str, route: Router) -> Due:
    """Take the notices that are due and that `route` is for. Each must then be settled."""
    if all(claim.wake == NEVER for claim in Roster(store, channel).members.values()):
        return Due([], math.inf, has_wakeable=False)
    with open_channel(store, channel, "write") as files:
        deliveries, now, wait = [], time.time(), math.inf
        for standing in standings(files):
            claim, endpoint, mail, last, target = standing
            way = route(endpoint)
            decision = standing.decide(way or "", now)
            if decision.hold or way is None:
                # Another courier may go away, and a notice at rest is owed again after a restart.
                if decision.hold != "stale":
                    timed = now < decision.until < math.inf
                    wait = min(wait, decision.until - now if timed else policy.LEASE)
                continue
            notice = policy.taken(last, mail, decision, way, target, now)
            _table(files).put(claim.role, notice)
            sid = None if claim.sid == endpoint.session else claim.sid
            text = policy.notice_text(channel, claim.role, notice.seq, notice.attempt, sid)
            deliveries.append(Delivery(channel, claim.role, endpoint, notice, text))
        return Due(deliveries, wait)


def settle(store: Store, *, delivery: Delivery, error: str | None) -> None:
    notice = delivery.notice
    outcome = "delivered" if error is None else f"failed: {error}"
    took = (time.time() - notice.at) * 1000
    trace(
        f"notice {delivery.channel} #{notice.seq} for {delivery.role}, attempt {notice.attempt}, "
        f"by {notice.route}, after {took:.0f} ms: {outcome}"
    )
    with open_channel(store, delivery.channel, "write") as files:
        table = _table(files)
        last = table.rows.get(delivery.role)
        if last and last.since == notice.since:
            if last.at == notice.at:
                table.put(delivery.role, policy.settled(last, error, settings.current()))
            elif error is None:  # It was answered and succeeded by another, but still counts.
                table.put(delivery.role, last._replace(wakes=[*last.wakes, notice.at]))


def deliver_directly(delivery: Delivery) -> str | None:
    """Deliver by the harness's own route. Returns why that failed."""
    try:
        waker_of(delivery.endpoint.wake).deliver(delivery.endpoint, delivery.text)
    except (Unreachable, OSError) as error:
        return explain(error)
    return None


def explain(error: Unreachable | OSError) -> str:
    if isinstance(error, PermissionError):
        return "a sandbox denies its socket; run `parley daemon start` outside the sandbox"
    return str(error)[:LONGEST_ERROR]


def has_bridge(store: Store, endpoint: Endpoint) -> bool:
    return sessions.bridge_lock(store, endpoint.key).is_taken()
