"""Joins a member's role on its team's channels, on behalf of a session that is starting.

Where the harness chooses the session's id late, a *stand-in* id holds the role until then. So
mail can be sent to the role, and its state shows, while the harness waits at a dialog.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from parley_client.errors import ParleyError
from parley_client.operations.membership import join, leave
from parley_client.store import session_states, sessions
from parley_client.store.home import Store
from parley_client.store.lock import Lock
from parley_client.store.roster import Roster
from parley_client.store.session_states import GONE, UNKNOWN, SessionState
from parley_client.store.sessions import Endpoint
from parley_client.team import record
from parley_client.team.record import Member, Team
from parley_client.wake import excuses, states
from parley_client.wake.couriers import has_bridge
from parley_client.wake.endpoints import move_roles

# It outlasts a reader's probe.
_LOCK_TIMEOUT = 1.0


class Seats:
    def __init__(self, store: Store, team: Team, member: Member) -> None:
        self._store, self._channel = store, team.channel
        self._channels = list(dict.fromkeys(filter(None, (team.channel, team.lane_channel))))
        self._role, self._wake = member.role, member.agent
        self._remembered = member.sid
        self._lock: Lock | None = None
        self._reported: SessionState | None = None
        self.sid = ""

    def refuse_if_taken(self) -> None:
        for channel in self._channels:
            if not (holder := Roster(self._store, channel).members.get(self._role)):
                continue
            [found] = states.session_states(self._store, [holder])
            is_starting = session_states.start_lock(self._store, holder.sid).is_taken()
            if is_starting or found.state not in (GONE, UNKNOWN):
                raise ParleyError(
                    "role_active",
                    f"A session that is running holds {self._role} on {channel}. End it, or "
                    f"replace it: parley team restart {self._role}",
                )

    @contextmanager
    def starting(self, sid: str, state: SessionState) -> Iterator[None]:
        """Holds the roles for the session `sid`, or for a stand-in if that is empty."""
        try:
            self._begin(sid or f"starting-{os.urandom(6).hex()}", state)
            for channel in self._channels:
                self._join(channel)
            excuses.end_rest(self._store, self._channel, self._role)
            if sid:
                self.remember(sid)
            yield
        finally:
            with suppress(OSError, ParleyError):
                self._end_start(SessionState(GONE, time.time(), "it ended while starting"))

    def _join(self, channel: str) -> None:
        holder = Roster(self._store, channel).members.get(self._role)
        seat = {"channel": channel, "role": self._role}
        if holder and holder.wake != self._wake:  # Only a vacant role's can change.
            leave(self._store, **seat, sid=holder.sid, repeat=False)
        join(self._store, **seat, sid=self.sid, wake=self._wake, force=True, change_wake=True)

    def settle(self, endpoint: Endpoint) -> None:
        """The harness has opened the session, which can be woken at `endpoint`."""
        endpoint = endpoint._replace(at=time.time())
        sessions.write(self._store, endpoint.session, endpoint)
        self.remember(endpoint.session)
        if endpoint.session == self.sid:
            return
        earlier, lock = self.sid, self._lock
        self._begin(endpoint.session, SessionState(UNKNOWN, time.time(), "starting", os.getcwd()))
        for channel in self._channels:
            move_roles(self._store, Roster(self._store, channel), {earlier}, endpoint)
        session_states.save_starting(self._store, earlier, None)
        if lock:
            lock.release()

    def remember(self, sid: str) -> None:
        """As the session to resume."""
        if sid != self._remembered:
            with record.editing(self._store, self._channel) as team:
                if member := team.member(self._role):
                    member.sid = sid
            self._remembered = sid

    @property
    def is_starting(self) -> bool:
        return self._lock is not None

    def report(self, state: SessionState) -> None:
        if not self._reported or self._reported._replace(since=state.since) != state:
            session_states.save_starting(self._store, self.sid, state)
            self._reported = state

    def is_live(self) -> bool:
        endpoint = sessions.endpoint_of(self._store, self.sid, self._wake)
        return has_bridge(self._store, endpoint) or self._own_state() not in (GONE, UNKNOWN)

    def end_start_unless_gone(self) -> None:
        """What was saved of an earlier run may outlast the session's opening by a moment."""
        if self._own_state() != GONE:
            self._end_start()

    def _own_state(self) -> str:
        holder = Roster(self._store, self._channel).members.get(self._role)
        return states.reported_states(self._store, [holder])[0].state if holder else UNKNOWN

    def _begin(self, sid: str, state: SessionState) -> None:
        lock = session_states.start_lock(self._store, sid)
        if not lock.acquire(_LOCK_TIMEOUT):
            raise ParleyError("role_active", f"Another window is starting {self._role}.")
        self.sid, self._lock, self._reported = sid, lock, None
        self.report(state)

    def _end_start(self, last: SessionState | None = None) -> None:
        if lock := self._lock:
            self._lock = None
            session_states.save_starting(self._store, self.sid, last)
            lock.release()
