"""A bridge as a courier. It gets its session's notices from the daemon, or else from the files."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import trio

from parley_client.errors import ParleyError
from parley_client.harnesses.identity import Whereabouts
from parley_client.store import session_states, sessions
from parley_client.store.changes import Changes
from parley_client.store.channel import perform
from parley_client.store.home import Store
from parley_client.trace import trace
from parley_client.wake import endpoints
from parley_client.wake.couriers import BRIDGE, Courier, has_bridge
from parley_client.wake.scheduler import Scheduler

# Hands a notice's text to the harness, and returns why that failed.
Deliver = Callable[[str], Awaitable[str | None]]
# Takes a method, its parameters and a timeout. Raises ConnectionError if no daemon answers.
AskDaemon = Callable[[str, dict[str, Any], float], object]

# A poll's end shows that the daemon is not hung, so it bounds how long a hung one delays a notice.
_POLL = 4.0
# While its stamp shows that instead. Fifty bridges' short polls would cost it over 1% of a core.
_LONG_POLL = 50.0
_HARNESS_TIMEOUT = 5.0
_CHECK_INTERVAL = 1.0


class BridgeCourier:
    def __init__(self, store: Store, key: str, deliver: Deliver, ask_daemon: AskDaemon) -> None:
        self._ask_daemon = ask_daemon
        self._store = store
        self._key = key
        self._hand_over = deliver
        self._lock = sessions.bridge_lock(store, key)

    def claim(self) -> bool:
        """Become the session's one bridge, unless another is. The timeout outlasts a probe."""
        self._store.channels.create()
        if not self._lock.held and self._lock.acquire(0.1):
            sessions.sign_bridge_lock(self._store, self._lock)
        return self._lock.held

    async def run(self, has_new_charge: Callable[[], bool] = lambda: False) -> None:
        """`has_new_charge` is asked now and then. True has us look afresh at what is owed."""
        while True:
            while not await trio.to_thread.run_sync(self.claim):
                await trio.sleep(_CHECK_INTERVAL)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._carry)
                while self._lock.is_in_place() and not has_new_charge():
                    await trio.sleep(_CHECK_INTERVAL)
                nursery.cancel_scope.cancel()
            if not self._lock.is_in_place():  # The store was moved or deleted.
                self._lock.release()

    async def _carry(self) -> None:
        while True:
            await self._serve_daemon()
            await self._follow_files_if_possible()

    async def _serve_daemon(self) -> None:
        params: dict[str, object] = {"key": self._key, "first": True}
        while True:
            is_there, text = await self._poll(params)
            if not is_there:
                return
            error = await self._deliver(text) if isinstance(text, str) else None
            params |= {"first": False, "error": error}

    async def _poll(self, params: dict[str, object]) -> tuple[bool, object]:
        """Whether the daemon answered, and with what."""

        # We go on awaiting the answer: a daemon that recovers may put a notice in it.
        async def stand_in_while_it_hangs() -> None:
            while True:
                await trio.sleep(_CHECK_INTERVAL)
                if not session_states.daemon_writer(self._store):
                    await self._follow_files_if_possible()

        outcome: tuple[bool, object] = False, None
        is_stamping = session_states.daemon_writer(self._store) is not None
        timeout = _LONG_POLL if is_stamping else _POLL
        ask = partial(self._ask_daemon, "bridge.next", params | {"timeout": timeout}, timeout + 2)
        async with trio.open_nursery() as nursery:
            if is_stamping:
                nursery.start_soon(stand_in_while_it_hangs)
            with suppress(ConnectionError):
                outcome = True, await trio.to_thread.run_sync(ask, abandon_on_cancel=True)
            nursery.cancel_scope.cancel()
        return outcome

    async def _follow_files_if_possible(self) -> None:
        try:
            await self._follow_files()
        except (OSError, ParleyError) as error:  # Such as a store that was just deleted.
            trace(f"bridge: cannot follow the files: {error}")
            await trio.sleep(_CHECK_INTERVAL)

    async def _follow_files(self) -> None:
        """Until a daemon answers."""

        def goes_on() -> bool:
            with suppress(ConnectionError):
                self._ask_daemon("daemon.status", {}, _CHECK_INTERVAL)
                return False
            return changes.is_in_place()

        trace("bridge: following the files")
        self._store.channels.create()
        with Changes(self._store) as changes:
            courier = Courier(BRIDGE, [self._key])
            scheduler = Scheduler(self._store, changes, courier, lambda n: self._deliver(n.text))
            endpoints_seen = sessions.stamp(self._store)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(changes.run)
                await nursery.start(scheduler.run)
                await trio.sleep(_CHECK_INTERVAL)
                while await trio.to_thread.run_sync(goes_on):
                    # Our process may have resumed a session, whose channels are now ours too.
                    if (stamp := sessions.stamp(self._store)) != endpoints_seen:
                        endpoints_seen = stamp
                        scheduler.look_everywhere()
                    await trio.sleep(_CHECK_INTERVAL)
                nursery.cancel_scope.cancel()

    async def _deliver(self, text: str) -> str | None:
        return await delivered_in_time(self._hand_over, text)


async def delivered_in_time(deliver: Deliver, text: str) -> str | None:
    with trio.move_on_after(_HARNESS_TIMEOUT):
        return await deliver(text)
    return "its harness did not take the notice"


class Registration:
    """A bridge's record of its session's endpoint, where the endpoint names a process."""

    def __init__(self, store: Store, wake: str, session: str, place: Whereabouts) -> None:
        self._store = store
        self._wake = wake
        self._session = session
        self._place = place
        self._is_second = False
        """The same id is open in another terminal, whose bridge came first."""

    def make(self) -> bool:
        """Whether it had to be written."""
        known = sessions.endpoint_of(self._store, self._session, self._wake)
        is_ours = known.key == self._place.key
        self._is_second = not is_ours and has_bridge(self._store, known)
        if is_ours or self._is_second:
            return False
        # Our id is the one that the harness had when it started us, so we never `follow`.
        ids = {"sid": self._session, "session": self._session, "wake": self._wake}
        perform(endpoints.session_register, self._store, ids | self._place._asdict())
        return True

    def take_over(self) -> bool:
        """Whether the other terminal has closed, so that we serve the session from now on."""
        known = sessions.endpoint_of(self._store, self._session, self._wake)
        # With no record, our id was left behind by /clear, unless the other bridge removed it.
        return known.key != self._place.key and (bool(known.at) or self._is_second) and self.make()

    def withdraw_if_unused(self) -> None:
        """Every session starts a bridge, and most never join a channel."""
        known = sessions.read(self._store, self._session)
        if known and known.key == self._place.key and not known.by_command:
            sessions.forget(self._store, self._session)
