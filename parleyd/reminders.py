"""Giving a session its briefing again, where its harness has no hook of ours to ask for it."""

import logging
import os
from contextlib import closing, suppress
from typing import NamedTuple

import trio

from parley_client.errors import ParleyError
from parley_client.harnesses.contexts import Context
from parley_client.harnesses.interfaces import Unreachable
from parley_client.harnesses.table import BY_NAME
from parley_client.store import session_states, sessions
from parley_client.store.home import Store
from parley_client.store.roster import Roster
from parley_client.store.session_states import GONE
from parley_client.transport.router import Router

log = logging.getLogger(__name__)

# Seconds. Shorter than a model's answer, so a turn that goes on has it by its next request.
_INTERVAL = 1.0


class _Watched(NamedTuple):
    sid: str
    """Under which it holds its roles."""
    context: Context


class Reminders:
    """It goes by the states that the daemon saves, and so costs one `stat` while they stay."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._stamp = 0
        self._watched: dict[str, _Watched] = {}
        """By the harness's own id, like the two below."""
        self._live: set[str] = set()
        self._gone: set[str] = set()
        self._channels: list[str] = []

    async def run(self) -> None:
        while True:
            await trio.sleep(_INTERVAL)
            try:
                if self._states_changed():
                    await trio.to_thread.run_sync(self._read_states, abandon_on_cancel=True)
                if self._watched:
                    await trio.to_thread.run_sync(self._remind, abandon_on_cancel=True)
            except Exception as error:  # Waking goes on without us.
                log.debug("Cannot remind sessions: %.300r", error)

    def _states_changed(self) -> bool:
        before = self._stamp
        with suppress(FileNotFoundError):
            self._stamp = os.stat(session_states.folder(self._store).path).st_mtime_ns
        return self._stamp != before

    def _read_states(self) -> None:
        store = self._store
        saved = {each: session_states.read(store, each) for each in session_states.everyone(store)}
        live = {session for session, state in saved.items() if state and state.state != GONE}
        channels = session_states.followed(store)
        if (live, channels) != (self._live, self._channels):
            self._live, self._channels = live, channels
            self._watched = {each: self._watched[each] for each in self._watched.keys() & live}
            for channel in channels:
                with suppress(OSError, ParleyError):
                    self._watch(channel)
        for session in self._gone & self._watched.keys():
            self._watched[session].context.resumed()
        # One that is back stays here until its channel is followed again.
        self._gone = (self._gone | (saved.keys() - live)) & (saved.keys() - self._watched.keys())

    def _watch(self, channel: str) -> None:
        for claim in Roster(self._store, channel).members.values():
            if module := claim.wake in BY_NAME and BY_NAME[claim.wake].module("context"):
                endpoint = sessions.endpoint_of(self._store, claim.sid, claim.wake)
                is_new = endpoint.session in self._live and endpoint.session not in self._watched
                if is_new and not endpoint.far:
                    with suppress(Unreachable):
                        context = module.Context(endpoint)
                        self._watched[endpoint.session] = _Watched(claim.sid, context)

    def _remind(self) -> None:
        for sid, context in self._watched.values():
            try:
                if context.needs_briefing():
                    context.brief(self._briefing(sid))
            except (Unreachable, OSError, ParleyError) as error:
                log.debug("Cannot remind %s: %s", sid, error)

    def _briefing(self, sid: str) -> str:
        from parley_client.team import briefing  # Late: many daemons never need it.

        with closing(Router(self._store)) as router:
            found = briefing.of_session(router, sid)
        return found.text if found else ""
