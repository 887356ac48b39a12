"""How a bridge gets its session's notices: from the daemon, or else by following the files."""

from collections.abc import Awaitable, Callable
from contextlib import closing, suppress

import trio

from parley_client.errors import ParleyError
from parley_client.following.changes import Changes
from parley_client.following.waker import Waker
from parley_client.operations import notices
from parley_client.store import sessions
from parley_client.store.home import Store
from parley_client.trace import trace
from parley_client.transport.router import NoDaemon, Router

# Hands a notice's text to the harness, and returns why that failed.
Deliver = Callable[[str], Awaitable[str | None]]

# A poll's end shows that the daemon is not hung, so it bounds how long a hung one delays a notice.
_POLL = 4.0
_HARNESS_TIMEOUT = 5.0
_CHECK_INTERVAL = 1.0


class Courier:
    def __init__(self, store: Store, key: str, deliver: Deliver) -> None:
        self._store = store
        self._key = key
        self._hand_over = deliver
        self._lock = sessions.bridge_lock(store, key)

    def claim(self) -> bool:
        """Become the session's one bridge, unless another is. The timeout outlasts a probe."""
        self._store.channels.create()
        if not self._lock.held and self._lock.acquire(0.1):
            self._lock.stamp()
        return self._lock.held

    async def run(self, has_new_charge: Callable[[], bool] = lambda: False) -> None:
        """`has_new_charge` is asked now and then. True has us look afresh at what is owed."""
        with closing(Router(self._store)) as router:
            while True:
                while not await trio.to_thread.run_sync(self.claim):
                    await trio.sleep(_CHECK_INTERVAL)
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._carry, router)
                    while self._lock.is_in_place() and not has_new_charge():
                        await trio.sleep(_CHECK_INTERVAL)
                    nursery.cancel_scope.cancel()
                if not self._lock.is_in_place():  # The store was deleted.
                    self._lock.release()

    async def _carry(self, router: Router) -> None:
        while True:
            await self._serve_daemon(router)
            try:
                await self._follow_files(router)
            except (OSError, ParleyError):
                if self._lock.is_in_place():
                    raise
                return  # The store was deleted as we began to watch it, so `run` starts afresh.

    async def _serve_daemon(self, router: Router) -> None:
        params: dict[str, object] = {"key": self._key, "timeout": _POLL, "first": True}
        with suppress(NoDaemon):
            while True:
                text = await trio.to_thread.run_sync(
                    router.ask_daemon, "bridge.next", params, _POLL + 2, abandon_on_cancel=True
                )
                error = await self._deliver(text) if isinstance(text, str) else None
                params |= {"first": False, "error": error}

    async def _follow_files(self, router: Router) -> None:
        def route(endpoint: sessions.Endpoint) -> str | None:
            return notices.BRIDGE if endpoint.key == self._key else None

        def goes_on() -> bool:
            with suppress(NoDaemon):
                router.ask_daemon("daemon.status", {}, _CHECK_INTERVAL)
                return False
            return changes.is_in_place()

        trace("bridge: following the files")
        self._store.channels.create()
        with Changes(self._store) as changes:
            waker = Waker(self._store, changes, route, lambda each: self._deliver(each.text))
            async with trio.open_nursery() as nursery:
                nursery.start_soon(changes.run)
                await nursery.start(waker.run)
                await trio.sleep(_CHECK_INTERVAL)
                while await trio.to_thread.run_sync(goes_on):
                    await trio.sleep(_CHECK_INTERVAL)
                nursery.cancel_scope.cancel()

    async def _deliver(self, text: str) -> str | None:
        with trio.move_on_after(_HARNESS_TIMEOUT):
            return await self._hand_over(text)
        return "its harness did not take the notice"
