"""Taking and settling notices. Every courier comes here.

A courier *takes* a due notice under the channel's lock, delivers it outside the lock, and
*settles* it under the lock again. `recv` records its read under the same lock, so a send is either
printed by that `recv` or finds the role without a notice.
"""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from parley_client.errors import ParleyError
from parley_client.store import sessions
from parley_client.store.channel import ChannelFiles, open_channel
from parley_client.store.home import Store
from parley_client.store.role_table import RoleTable
from parley_client.store.roster import NEVER, Claim, Roster
from parley_client.store.session_states import BLOCKED, SessionState, start_lock
from parley_client.store.sessions import Endpoint
from parley_client.store.tasks import WAITING
from parley_client.text import command_lines
from parley_client.trace import trace
from parley_client.wake import endpoints, farewells, holders, policy, settings
from parley_client.wake.couriers import BRIDGE, SENDER, Courier
from parley_client.wake.mail import notice_text, unread_mail
from parley_client.wake.policy import Decision, LastNotice, Mail
from parley_client.wake.states import BRIEFLY, session_states

# The fields whose key in the file is not their name.
_STORED_AS = {"carrier": "route", "run": "target"}
# A waiter's death or a changed setting shows in no file that is watched.
_LONGEST_WAIT = 10.0
# Nor does the end of a delivery. If a sender's fails, the daemon should soon try.
_WAIT_FOR_SENDER = 0.5
# Nor does the end of a session's start.
_WAIT_FOR_START = 1.0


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
            last = _last_notice(files, rows, claim)
            endpoint = sessions.endpoint_of(files.store, claim.sid, claim.wake)
            run = endpoints.run_of(files.store, endpoint, last.run)
            found.append(Standing(claim, endpoint, mail, last, run))
    return found


def _last_notice(files: ChannelFiles, rows: dict[str, LastNotice], claim: Claim) -> LastNotice:
    last = rows.get(claim.role)
    # One for a seq that does not exist could never be answered.
    if not (last and last.since == claim.since and last.seq <= files.transcript.last_seq):
        return LastNotice(claim.since)
    if last.mark not in ("", files.transcript.mark(last.seq)):
        return last._replace(seq=0)  # An edit has given its seq to another message.
    return last


def take_due(store: Store, *, channel: str, courier: Courier) -> Due:
    """Take the notices that are due and that are this courier's. Each must then be settled."""
    # Without the lock: a bridge is suspended with its session, and must not then hold others'.
    serves = any(courier.serves(store, claim) for claim in Roster(store, channel).members.values())
    if not serves and not farewells.are_owed(store, channel, courier):
        return Due([], math.inf, has_wakeable=False)
    try:
        wait = holders.tell_senders(store, channel, courier)  # First: its word is mail too.
    except (OSError, ParleyError) as error:  # The mail that is there must still be noticed.
        trace(f"cannot tell the senders of tasks on {channel}: {error}")
        wait = _LONGEST_WAIT
    states: dict[Claim, SessionState] = {}
    while True:
        with open_channel(store, channel, "write") as files:
            look = _Look(files, courier, wait, states)
            if not look.to_ask:
                return look.finish()
        # A harness may be slow to answer, so it is not asked under the lock.
        states.update(zip(look.to_ask, session_states(store, look.to_ask, BRIEFLY), strict=True))


class _Look:
    """Works out what is due on a locked channel. Nothing is taken until `finish`."""

    def __init__(
        self, files: ChannelFiles, courier: Courier, wait: float, states: dict[Claim, SessionState]
    ) -> None:
        self._files = files
        self._courier = courier
        self._wait = wait
        self._states = states
        self._now = time.time()
        self._notices: list[Notice] = []
        self._runs: list[Run] = []
        self._rows: dict[str, LastNotice] = {}
        self.to_ask: list[Claim] = []
        """The roles whose states would matter, and are not among `states`."""

        with_mail = {each.claim.role: each for each in standings(files)}
        # Each holder's oldest task.
        tasks = {each.holder: each for each in reversed(files.tasks()) if each.state != WAITING}
        for role, claim in files.roster.members.items():
            if (role in with_mail or role in tasks) and courier.serves(files.store, claim):
                if role in with_mail:
                    self._look_at_mail(with_mail[role])
                else:
                    self._look_at_holder(claim, tasks[role].seq)

    def finish(self) -> Due:
        if self._rows:
            table = _table(self._files)
            table.rows |= self._rows
            table.save()
        for role, endpoint, carrier, text in farewells.take(self._files, self._courier):
            # Of no claim, so that settling it changes nothing.
            taken = LastNotice("none", carrier=carrier, at=self._now)
            self._notices.append(Notice(self._files.name, role, endpoint, taken, text))
        return Due(self._notices, self._wait, runs=tuple(self._runs))

    def _look_at_mail(self, standing: Standing) -> None:
        claim, endpoint, mail, last, run = standing
        courier, now = self._courier, self._now
        if courier.kind != SENDER and (anchored := policy.anchored(last, mail, now)) != last:
            self._rows[claim.role] = last = anchored
        carrier = courier.carrier_to(self._files.store, endpoint)
        # A sandbox may hide a session that the others see, and have rightly not woken again.
        seen = last.run if courier.has_waited else run
        decision = standing._replace(last=last, run=seen).decide(carrier or "", now)
        if decision.hold != "stale":
            self._runs.append(Run(claim.sid, claim.wake, run))
        is_repeat = not decision.hold and decision.attempt > 1
        is_held_back = is_repeat or decision.hold == "outstanding"
        # A limit can last for days, and only a retry then gives notice of the mail.
        is_stale = decision.hold == "stale"
        if carrier and (is_stale or (is_held_back and policy.is_unanswered(mail, last, seen))):
            state = self._state_of(claim, last, is_needed=is_repeat)
            if policy.is_worth_retrying(state):
                if self._is_retry_due(last, state):
                    retry = policy.retried(last, mail, state.since, carrier, run, now)
                    self._take(standing, retry)
                return
            if is_repeat and state.state == BLOCKED:
                self._rows[claim.role] = last = last._replace(put_off_at=now)
                decision = standing._replace(last=last, run=seen).decide(carrier, now)
        if carrier and not decision.hold:
            if start_lock(self._files.store, claim.sid).is_taken():
                # A notice that overtook its briefing would have it work a whole turn without that.
                self._wait = min(self._wait, _WAIT_FOR_START)
            else:
                self._take(standing, policy.taken(last, mail, decision, carrier, run, now))
        elif decision.hold != "stale":
            self._wait = min(self._wait, _wait_for(standing, decision, now))

    def _look_at_holder(self, claim: Claim, task: int) -> None:
        """It has read all its mail."""
        files = self._files
        endpoint = sessions.endpoint_of(files.store, claim.sid, claim.wake)
        if not (carrier := self._courier.carrier_to(files.store, endpoint)):
            return
        last = _last_notice(files, _table(files).rows, claim)
        state = self._state_of(claim, last)
        if policy.is_worth_retrying(state) and self._is_retry_due(last, state):
            run = endpoints.run_of(files.store, endpoint, last.run)
            taken = policy.retried(last, None, state.since, carrier, run, self._now)
            self._rows[claim.role] = taken = taken._replace(mark="")
            text = _task_text(files.name, claim, endpoint.session, task, taken.attempt)
            self._notices.append(Notice(files.name, claim.role, endpoint, taken, text))

    def _state_of(self, claim: Claim, last: LastNotice, *, is_needed: bool = False) -> SessionState:
        """Unless it `is_needed`, it is only asked for once a retry could be due."""
        if claim in self._states:
            if self._courier.kind == BRIDGE:  # Only the daemon hears of a change of state.
                self._wait = min(self._wait, _LONGEST_WAIT, *settings.current().retry_seconds)
            return self._states[claim]
        if self._is_retry_due(last._replace(retries=0), SessionState()) or is_needed:
            self.to_ask.append(claim)
        return SessionState()

    def _is_retry_due(self, last: LastNotice, state: SessionState) -> bool:
        left = policy.retry_at(last, state.since, settings.current(), self._now) - self._now
        if left > 0:
            self._wait = min(self._wait, left)
        return left <= 0

    def _take(self, standing: Standing, taken: LastNotice) -> None:
        files, claim, endpoint = self._files, standing.claim, standing.endpoint
        self._rows[claim.role] = taken = taken._replace(mark=files.transcript.mark(taken.seq))
        text = notice_text(files, claim, endpoint.session, taken)
        self._notices.append(Notice(files.name, claim.role, endpoint, taken, text))


def _task_text(channel: str, claim: Claim, session: str, task: int, attempt: int) -> str:
    """Like a notice of mail, it must be enough for a model that has lost its context."""
    sid = None if claim.sid == session else claim.sid
    result = command_lines.Blank("'RESULT'")
    done = command_lines.command("send", channel, role=claim.role, sid=sid, done=task, text=result)
    show = command_lines.command("messages show", channel, task)
    text = (
        f"[Parley task #{task} unfinished · {channel} · {claim.role}] A usage limit ended your "
        f"last turn. Go on with the task. When it is finished, run: {done} "
        f"To see it again, run: {show}"
    )
    return f"{text} (attempt {attempt})" if attempt > 1 else text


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
