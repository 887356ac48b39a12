"""Wakes the far sessions of a harness that starts no bridge, as a daemon on their machine would.

Several processes may offer to be the hub. The daemon takes the first, and the others stand by.
"""

import os
import time
from collections.abc import Awaitable, Callable
from functools import partial

import trio

from parley_client.harnesses.identity import Whereabouts
from parley_client.harnesses.table import HARNESSES, Harness
from parley_client.store.names import is_name
from parley_client.store.sessions import Endpoint
from parley_client.wake import endpoints
from parley_client.wake.bridge import AskDaemon
from parley_client.wake.far import names
from parley_client.wake.far.bridge import FarBridge, follow


class Hub(FarBridge):
    def __init__(self, ask_daemon: AskDaemon, harness: Harness) -> None:
        super().__init__(ask_daemon, names.hub_key(harness), self._take_on, harness.name)
        self._harness = harness
        self._served: dict[str, tuple[Endpoint, FarBridge, trio.CancelScope]] = {}
        self._following = trio.CancelScope()
        self.stands_by = False

    async def run(self) -> None:
        async with trio.open_nursery() as self._nursery:
            await super().run()

    async def attached(self, sessions: list[str] | None) -> None:
        self.stands_by = sessions is None
        self._serve_only(set(sessions or ()))

    async def _take_on(self, session: str) -> str | None:
        """Its join waits for this."""
        self._serve_only({*self._served, session})
        if session in self._served:
            await self._served[session][1].first_attempt()
        return None

    def _serve_only(self, sessions: set[str]) -> None:
        if sessions == self._served.keys():
            return
        for session in self._served.keys() - sessions:
            self._served.pop(session)[2].cancel()
        for session in filter(is_name, sessions - self._served.keys()):
            self._served[session] = self._start(session)
        self._following.cancel()
        self._following = trio.CancelScope()
        bridges = {endpoint: bridge for endpoint, bridge, _ in self._served.values()}
        self._nursery.start_soon(_within, self._following, partial(follow, self._harness, bridges))

    def _start(self, session: str) -> tuple[Endpoint, FarBridge, trio.CancelScope]:
        harness = self._harness
        address = os.environ.get(harness.address_variable, "")
        endpoint = Endpoint(harness.name, session, session, address, at=time.time())

        async def deliver(text: str) -> str | None:
            return await trio.to_thread.run_sync(
                endpoints.deliver, endpoint, text, abandon_on_cancel=True
            )

        async def serve() -> None:
            await bridge.first_state()
            await bridge.run()

        key = names.bridge_key(harness, Whereabouts(session, "", 0))
        bridge = FarBridge(self._ask_daemon, key, deliver, harness.name, session)
        self._nursery.start_soon(_within, scope := trio.CancelScope(), serve)
        return endpoint, bridge, scope


async def serve_all(ask_daemon: AskDaemon) -> None:
    """For each harness that needs a hub."""
    async with trio.open_nursery() as nursery:
        for harness in filter(names.hub_key, HARNESSES):
            nursery.start_soon(Hub(ask_daemon, harness).run)


async def _within(scope: trio.CancelScope, task: Callable[[], Awaitable[None]]) -> None:
    with scope:
        await task()
