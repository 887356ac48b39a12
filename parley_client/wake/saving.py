"""The daemon saves its sessions' states for those who cannot ask. Every call here may block."""

import time
from contextlib import suppress

from parley_client.errors import ParleyError
from parley_client.store import session_states
from parley_client.store.home import Store
from parley_client.store.session_states import BUSY, GONE, IDLE, UNKNOWN, SessionState
from parley_client.store.sessions import Endpoint
from parley_client.trace import trace
from parley_client.wake import states


class Saver:
    def __init__(self, store: Store, daemon: str) -> None:
        """`daemon` is its name as a writer."""
        self._store = store
        self._daemon = daemon

    def update(
        self, endpoint: Endpoint, told: SessionState | None, seen: SessionState | None
    ) -> SessionState | None:
        """The session's state now. `told` is its follower's word, and `seen` our last answer."""
        if states.is_told_by_bridge(endpoint):
            state = states.from_bridge(self._store, endpoint)
            # A bridge saves its own, but one that was killed could not say when.
            if state.state != GONE or state.since or not seen or endpoint.far:
                return state
        elif told:
            state = told
        else:
            self.withdraw(endpoint)
            return None
        state = self._completed(endpoint, state, seen)
        if state != seen:
            self._write(endpoint, state)
        return state

    def withdraw(self, endpoint: Endpoint) -> None:
        """So that readers ask the harness. An ended bridge's state still says where it worked."""
        if states.is_told_by_bridge(endpoint):
            return
        with suppress(OSError, ParleyError):
            saved = session_states.saved(self._store, endpoint.session)
            if saved and saved.writer == states.writer_for(self._daemon, endpoint):
                session_states.forget(self._store, endpoint.session)

    def _completed(
        self, endpoint: Endpoint, state: SessionState, seen: SessionState | None
    ) -> SessionState:
        """With what its harness does not say, but we or the daemon before us have seen."""
        last = seen or session_states.read(self._store, endpoint.session) or SessionState()
        state = state._replace(directory=state.directory or last.directory)
        if state.since or state.state == UNKNOWN:
            return state
        if state.state != last.state:
            return state._replace(since=time.time()) if seen else state
        # Turns may have come and gone while no daemon ran.
        return state._replace(since=last.since) if seen or last.state not in (IDLE, BUSY) else state

    def _write(self, endpoint: Endpoint, state: SessionState) -> None:
        try:
            writer = states.writer_for(self._daemon, endpoint)
            session_states.write(self._store, endpoint.session, state, writer)
        except (OSError, ParleyError) as error:
            trace(f"cannot save the state of {endpoint.session}: {error}")
            self.withdraw(endpoint)
