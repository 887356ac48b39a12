"""The part of the MCP server that wakes the session which started it."""

import os
from contextlib import closing, suppress

import trio

from parley_client.bridges import stdio
from parley_client.bridges.mcp.server import Server
from parley_client.errors import ParleyError
from parley_client.harnesses import identity
from parley_client.harnesses.interfaces import McpBridge, Unreachable
from parley_client.harnesses.table import Harness
from parley_client.store.home import Store
from parley_client.trace import trace
from parley_client.transport.router import Router, open_router
from parley_client.wake import endpoints
from parley_client.wake.bridge import BridgeCourier, Registration
from parley_client.wake.far import bridge as far

# A harness may start us before it has made its inbox.
_INBOX_TIMEOUT = 10.0
# For a store that cannot be written at present.
_RETRY_INTERVAL = 1.0


def serve(store: Store | None, harness: Harness, session: str) -> None:
    """The bridge alone, with no tools."""
    server = Server()
    stdio.run(server.converse, lambda: carry(store, harness, session, server))


async def carry(store: Store | None, harness: Harness, session: str, server: Server) -> None:
    """There is no `store` under PARLEY_SOCKET."""
    client: McpBridge = harness.module("mcp")
    inbox = await _once_there(client.own_inbox())
    if not inbox and not client.NOTIFICATION:
        await trio.sleep_forever()  # Nothing can wake it, and the tools go on.
    if not inbox:
        await server.initialized.wait()

    async def deliver(text: str) -> str | None:
        if not inbox:
            await server.notify(client.NOTIFICATION, {"content": text})
            return None
        try:
            await trio.to_thread.run_sync(client.post, inbox, text)
        except (Unreachable, OSError) as error:
            return endpoints.explain(error)
        return None

    pid = identity.starter_pid(harness) if inbox else os.getppid()
    place = identity.whereabouts(harness, session, pid)
    if store is None:
        with closing(open_router()) as remote:
            return await far.carry(remote.ask_daemon, harness, session, place, deliver)
    registration = Registration(store, harness.name, session, place)
    with closing(Router(store)) as router:
        courier = BridgeCourier(store, place.key, deliver, router.ask_daemon)
        try:
            while True:
                try:
                    registration.make()
                    await courier.run(registration.take_over)
                except* (OSError, ParleyError) as errors:
                    # Ending would take the tools along, which can still read or say what is wrong.
                    trace(f"bridge: cannot serve: {errors.exceptions[0]}")
                await trio.sleep(_RETRY_INTERVAL)
        finally:
            with suppress(OSError, ParleyError):
                registration.withdraw_if_unused()


async def _once_there(inbox: str) -> str:
    """Empty if it does not appear."""
    with trio.move_on_after(_INBOX_TIMEOUT):
        while inbox and not os.path.exists(inbox):
            await trio.sleep(0.05)
    return inbox if os.path.exists(inbox) else ""
