"""Saves the state that a harness's script reports, for as long as this is the session's bridge."""

import os
import threading
import time
from contextlib import suppress
from typing import Any

import trio

from parley_client.errors import ParleyError
from parley_client.store import session_states, sessions
from parley_client.store.home import ROSTER, Store
from parley_client.store.roster import Roster
from parley_client.store.session_states import BLOCKED, BUSY, GONE, IDLE, LIMITED, SessionState
from parley_client.trace import trace
from parley_client.wake.bridge import AskDaemon, BridgeCourier, Deliver

# A script that reports does so as it starts us, so it has long done that by the first check.
_CHECK_INTERVAL = 1.0

_NEVER_REPORTED = "its extension or plugin is out of date; run `parley setup`, then restart it"
_NOT_UNDERSTOOD = "its extension or plugin reported a state that this Parley does not know"


def reported(fields: dict[Any, object]) -> SessionState:
    """A state frame's meaning. A field that is not valid counts as absent."""
    state, since, detail, directory = map(fields.get, ("state", "since", "detail", "directory"))
    now = time.time()
    if not (isinstance(directory, str) and _is_path(directory)):
        directory = ""
    if not isinstance(state, str) or state not in (IDLE, BUSY, BLOCKED, LIMITED):
        return SessionState(detail=_NOT_UNDERSTOOD, directory=directory)
    if isinstance(since, bool) or not isinstance(since, int | float) or not 0 < since <= now:
        since = now
    return SessionState(
        state=state,
        since=float(since),
        detail=detail if isinstance(detail, str) else "",
        directory=directory,
        billing=state == LIMITED and fields.get("billing") is True,
    ).bounded()


def _is_path(text: str) -> bool:
    is_whole = text == text.encode(errors="replace").decode()  # No half of a surrogate pair.
    return os.path.isabs(text) and "\0" not in text and is_whole


class ReportingCourier(BridgeCourier):
    def __init__(self, store: Store, key: str, deliver: Deliver, ask_daemon: AskDaemon) -> None:
        super().__init__(store, key, deliver, ask_daemon)
        self._state = SessionState()
        self._saving = threading.Lock()  # `claim` runs in a thread.

    def claim(self) -> bool:
        # First, or an earlier bridge's last state would pass for ours until we had signed the lock.
        if not self._lock.is_taken():
            self._forget()
        is_ours = super().claim()
        self._save()
        return is_ours

    def report(self, state: SessionState) -> None:
        self._state = state
        self._save()

    async def keep_saved(self) -> None:
        """A full disk may have refused the state, or another bridge cleared it away."""
        while True:
            await trio.sleep(_CHECK_INTERVAL)
            if self._state == SessionState():
                self._state = SessionState(detail=_NEVER_REPORTED)
            self._save()

    def close(self) -> None:
        if self._lock.held:
            self.report(SessionState(GONE, time.time(), directory=self._state.directory))
            self._lock.release()
            with suppress(OSError, ParleyError):
                _clear_away(self._store)

    def _save(self) -> None:
        with self._saving:
            try:
                if not self._lock.is_in_place():
                    return
                writer = session_states.bridge_writer(self._store, self._key) or ""
                if session_states.saved(self._store, self._key) != (self._state, writer):
                    session_states.write(self._store, self._key, self._state)
            except (OSError, ParleyError) as error:
                trace(f"bridge: cannot save the state: {error}")
                self._forget()  # No state is better than the one before.

    def _forget(self) -> None:
        with suppress(OSError, ParleyError):
            session_states.forget(self._store, self._key)


def _clear_away(store: Store) -> None:
    """Forget the states of ended bridges. That of a role's holder still says where it worked."""
    holders = {
        sessions.endpoint_of(store, claim.sid, claim.wake).session
        for channel in store.channel_names(ROSTER)
        for claim in Roster(store, channel).members.values()
    }
    for session in set(session_states.everyone(store)) - holders:
        lock = sessions.bridge_lock(store, session)
        if lock.read(1) and not lock.is_taken():
            session_states.forget(store, session)
