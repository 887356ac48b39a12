"""Claude Code's bridge: the part of an MCP server that wakes the session which started it."""

import os
import sys

import trio

from parley_client.bridges import stdio
from parley_client.bridges.courier import Courier
from parley_client.bridges.mcp import Server
from parley_client.harnesses import identity
from parley_client.harnesses.claude import waking as claude
from parley_client.harnesses.interfaces import Unreachable
from parley_client.harnesses.table import BY_NAME
from parley_client.operations import notices, perform
from parley_client.operations.registering import session_register
from parley_client.store import sessions
from parley_client.store.home import Store

_HARNESS = BY_NAME["claude"]
_INBOX_TIMEOUT = 10.0


class Bridge:
    def __init__(self, store: Store, session: str, server: Server) -> None:
        self._store = store
        self._session = session
        self._server = server
        self._second = False
        self._inbox = os.environ.get(_HARNESS.address_variable, "")
        if sys.platform == "win32":  # Its inbox is a named pipe there, which we do not speak.
            self._inbox = ""

    async def carry(self) -> None:
        # Claude Code may start us before it has made its inbox.
        with trio.move_on_after(_INBOX_TIMEOUT):
            while self._inbox and not os.path.exists(self._inbox):
                await trio.sleep(0.05)
        if not os.path.exists(self._inbox):
            self._inbox = ""
            await self._server.initialized.wait()
        pid = identity.starter_pid(_HARNESS) if self._inbox else os.getppid()
        place = identity.whereabouts(_HARNESS, self._session, pid)
        try:
            self._register(place)
            await Courier(self._store, place.key, self._deliver).run(lambda: self._take_over(place))
        finally:
            # Every session starts a bridge, and most never join a channel.
            known = sessions.read(self._store, self._session)
            if known and known.key == place.key and not known.by_command:
                sessions.forget(self._store, self._session)

    def _take_over(self, place: identity.Whereabouts) -> bool:
        """One id can be open in two terminals. When the other closes, we serve it."""
        known = sessions.endpoint_of(self._store, self._session, _HARNESS.name)
        # With no record, our id was left behind by /clear, unless the other bridge removed it.
        return known.key != place.key and (bool(known.at) or self._second) and self._register(place)

    def _register(self, place: identity.Whereabouts) -> bool:
        known = sessions.endpoint_of(self._store, self._session, _HARNESS.name)
        self._second = known.key != place.key and notices.has_bridge(self._store, known)
        if known.key == place.key or self._second:
            return False
        # Our id is the one that Claude Code had when it started us, so we never `follow`.
        ids = {"sid": self._session, "session": self._session, "wake": _HARNESS.name}
        perform(session_register, self._store, ids | place._asdict())
        return True

    async def _deliver(self, text: str) -> str | None:
        if not self._inbox:
            await self._server.notify("notifications/claude/channel", {"content": text})
            return None
        token = os.environ.get("CLAUDE_CODE_MESSAGING_TOKEN")
        try:
            await trio.to_thread.run_sync(claude.post_notice, self._inbox, text, token)
        except (Unreachable, OSError) as error:
            return notices.explain(error)
        return None


def serve(store: Store, session: str) -> None:
    """The bridge alone, with no tools."""
    server = Server()
    stdio.run(server.converse, Bridge(store, session, server).carry)
