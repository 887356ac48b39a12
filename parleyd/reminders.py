"""Giving a session its briefing again, where its harness has no hook of ours to ask for it."""

import logging
import os
from contextlib import closing, suppress

import trio

from parley_client.errors import ParleyError
from parley_client.harnesses.contexts import Context
from parley_client.harnesses.interfaces import Unreachable
from parley_client.harnesses.table import BY_NAME
from parley_client.store import session_states, sessions
from parley_client.store.home import Store
from parley_client.store.session_states import GONE
from parley_client.transport.router import Router

log = logging.getLogger(__name__)

# Seconds. Shorter than a model's answer, so a turn that goes on has it by its next request.
_INTERVAL = 1.0


class Reminders:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._stamp = 0
        self._contexts: dict[str, Context | None] = {}
        """By session. None if its harness asks by itself."""
        self._gone: set[str] = set()

    async def run(self) -> None:
        while True:
            await trio.sleep(_INTERVAL)
            try:
                if self._states_changed():
                    await trio.to_thread.run_sync(self._read_states, abandon_on_cancel=True)
                if any(each and sid not in self._gone for sid, each in self._contexts.items()):
                    await trio.to_thread.run_sync(self._remind, abandon_on_cancel=True)
            except Exception as error:  # Waking goes on without us.
                log.debug("Cannot remind sessions: %.300r", error)

    def _states_changed(self) -> bool:
        before = self._stamp
        with suppress(FileNotFoundError):
            self._stamp = os.stat(session_states.folder(self._store).path).st_mtime_ns
        return self._stamp != before

    def _read_states(self) -> None:
        known, was_gone = self._contexts, self._gone
        self._contexts = {
            sid: known[sid] if sid in known else self._context_of(sid)
            for sid in session_states.everyone(self._store)
        }
        self._gone = set()
        for sid, context in self._contexts.items():
            if context and (state := session_states.read(self._store, sid)):
                if state.state == GONE:
                    self._gone.add(sid)
                elif sid in was_gone:
                    context.resumed()

    def _context_of(self, sid: str) -> Context | None:
        with suppress(Unreachable, OSError, ParleyError):
            endpoint = sessions.read(self._store, sid)
            harness = BY_NAME.get(endpoint.wake) if endpoint and not endpoint.far else None
            if harness and (module := harness.module("context")):
                context: Context = module.Context(endpoint)
                return context
        return None

    def _remind(self) -> None:
        for sid, context in self._contexts.items():
            try:
                if context and sid not in self._gone and context.needs_briefing():
                    context.brief(self._briefing(sid))
            except (Unreachable, OSError, ParleyError) as error:
                log.debug("Cannot remind %s: %s", sid, error)

    def _briefing(self, sid: str) -> str:
        from parley_client.team import briefing  # Late: many daemons never need it.

        with closing(Router(self._store)) as router:
            found = briefing.of_session(router, sid)
        return found.text if found else ""
