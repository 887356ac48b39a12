"""The daemon follows the sessions that hold roles, and announces a channel when one changes state.

`followed` says which sessions those are. A harness's `following` module tells each state, and
`saving` stores it. A bridge saves its own session's. Announcing is all it takes to have waits and
couriers look again.
"""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Generic, TypeVar

import trio

from parley_client.errors import ParleyError
from parley_client.filewatch.directory import changes_in
from parley_client.harnesses.interfaces import StateFollower
from parley_client.harnesses.table import BY_NAME
from parley_client.store import session_states
from parley_client.store.changes import Changes
from parley_client.store.home import Store
from parley_client.store.session_states import GONE, UNKNOWN, SessionState
from parley_client.store.sessions import Endpoint
from parley_client.trace import trace
from parley_client.wake import states
from parley_client.wake.followed import Followed, in_use
from parley_client.wake.saving import Saver

T = TypeVar("T")

_WAIT_AFTER_ERROR = 5.0
# It outlasts a reader's probe.
_LOCK_TIMEOUT = 0.1
# Between two starts of a follower, as when a whole team joins.
_RESTART_INTERVAL = 0.2
# A dying bridge hangs up just before it loses its lock, so we look several times.
_LOOKS_AT_BRIDGE = (0.0, 0.02, 0.1, 0.5)
# For a bridge that dies while it is not attached to us.
_BRIDGE_INTERVAL = 10.0
_TIDY_INTERVAL = 3600.0
# The search for recent channels waits this long, so that the daemon's first calls do not.
_START_DELAY = 0.5
# Between the first announcements of channels, so that new mail never queues behind thousands.
_FIRST_SIGHT_INTERVAL = 0.01


class Following:
    """Holds the lock that makes the saved states count, and starts afresh after any failure."""

    def __init__(self, store: Store, changes: Changes) -> None:
        self._store = store
        self._changes = changes
        self._lock = session_states.daemon_lock(store)
        self._name = ""
        self._round: _Round | None = None

    def prepare(self) -> None:
        """Before the daemon is seen to run: from then on, a store that is deleted must stay so."""
        with suppress(OSError, ParleyError):
            self._take_lock()

    async def run(self) -> None:
        while self._changes.is_in_place():
            try:
                if not self._name:
                    await trio.to_thread.run_sync(self._take_lock)
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(_every, session_states.STAMP_INTERVAL, self._stamp)
                    self._round = _Round(self._store, self._changes, self._name, nursery)
                    await self._round.run()
            except Exception as error:  # Such as a full disk. Waking goes on without us.
                trace(f"cannot follow the sessions: {error!r:.300}")
            finally:
                self._round, self._name = None, ""
                self._lock.release()
            await trio.sleep(_WAIT_AFTER_ERROR)

    def bridge_changed(self, key: str) -> None:
        """It has attached itself to the daemon, or gone."""
        if self._round:
            self._round.bridge_changed(key)

    def _take_lock(self) -> None:
        if not (self._lock.held or self._lock.acquire(_LOCK_TIMEOUT)):
            raise TimeoutError("another process holds the lock")
        self._store.sessions.create()
        session_states.folder(self._store).create()
        self._name = session_states.sign(self._lock)

    async def _stamp(self) -> None:
        self._lock.stamp()


class _Round:
    """All that is known while the lock is held under one name."""

    def __init__(self, store: Store, changes: Changes, name: str, nursery: trio.Nursery) -> None:
        self._store = store
        self._changes = changes
        self._nursery = nursery
        self._saver = Saver(store, name)
        self._followed = Followed(store)
        self._roles: dict[Endpoint, set[str]] = {}
        """The channels on which each session holds one."""
        self._followers: dict[str, tuple[set[Endpoint], trio.CancelScope]] = {}
        self._told: dict[Endpoint, SessionState | None] = {}
        """None if its follower has failed, so that readers must ask the harness."""
        self._states: dict[Endpoint, SessionState] = {}
        """As they were last saved and announced."""
        self._live: list[str] = []
        """The channels that have a live session."""
        self._rosters = _Backlog[str]()
        self._news = _Backlog[Endpoint]()
        self._first_sights = _Backlog[str]()

    async def run(self) -> None:
        store, nursery = self._store, self._nursery
        await nursery.start(changes_in, store.sessions.path, self._endpoints_changed)
        await nursery.start(changes_in, session_states.folder(store).path, self._saved)
        # Now, since we are about to replace that list.
        live = await trio.to_thread.run_sync(session_states.followed, store)
        self._changes.on_wait = self._channel_used
        with self._changes.each_change(self._channel_used):
            nursery.start_soon(self._rosters.serve, self._read_rosters)
            nursery.start_soon(self._news.serve, self._pass_on)
            nursery.start_soon(self._first_sights.serve, self._announce_slowly)
            nursery.start_soon(_every, _BRIDGE_INTERVAL, self._check_bridges)
            nursery.start_soon(_every, _TIDY_INTERVAL, self._tidy)
            await trio.sleep(_START_DELAY)
            for channel in await trio.to_thread.run_sync(in_use, store, set(live)):
                self._channel_used(channel)
            await trio.sleep_forever()

    # Which sessions hold roles.

    def _channel_used(self, channel: str) -> None:
        if self._followed.use(channel):
            self._rosters.add([channel])

    def _endpoints_changed(self, names: set[str]) -> None:
        self._rosters.add(self._followed.naming(names))

    async def _read_rosters(self, channels: set[str]) -> None:
        await self._followed.read(channels)
        self._regroup()
        await trio.sleep(_RESTART_INTERVAL)

    def _regroup(self) -> None:
        before, self._roles = self._roles, self._followed.by_session()
        for endpoint in before.keys() | self._roles.keys():
            had, has = before.get(endpoint, set()), self._roles.get(endpoint, set())
            if had != has:
                self._news.add([endpoint])
            if endpoint in self._states:  # It may have changed before we knew of its new role.
                self._first_sights.add(has - had)
        for wake in BY_NAME:
            if not states.is_bridged(wake):
                self._restart(wake, {e for e in self._roles if e.wake == wake and not e.far})

    # What they are doing.

    def _restart(self, wake: str, endpoints: set[Endpoint]) -> None:
        followed, scope = self._followers.get(wake, (set(), trio.CancelScope()))
        if followed != endpoints:
            scope.cancel()
            self._followers[wake] = endpoints, (scope := trio.CancelScope())
            if endpoints:
                self._nursery.start_soon(self._follow, wake, list(endpoints), scope)

    async def _follow(self, wake: str, endpoints: list[Endpoint], scope: trio.CancelScope) -> None:
        with scope:
            while True:
                try:
                    follower: StateFollower | None = BY_NAME[wake].module("following")
                    if follower is None:
                        return
                    await follower.follow(endpoints, self._tell)
                except Exception as error:
                    trace(f"cannot follow the sessions of {wake}: {error!r:.300}")
                for endpoint in endpoints:
                    self._tell(endpoint, None)
                await trio.sleep(_WAIT_AFTER_ERROR)

    def _tell(self, endpoint: Endpoint, state: SessionState | None) -> None:
        self._told[endpoint] = state and state.bounded()
        self._news.add([endpoint])

    def _saved(self, names: set[str]) -> None:
        written = set(map(session_states.session_of, names))
        self._news.add(each for each in self._bridged() if each.state_name in written)
        starts = set(map(session_states.starting_in, names))
        self._first_sights.add(
            channel
            for each in self._roles
            if each.session in starts
            for channel in self._roles[each]
        )

    def bridge_changed(self, key: str) -> None:
        async def look() -> None:
            for pause in _LOOKS_AT_BRIDGE:
                await trio.sleep(pause)
                self._news.add(each for each in self._bridged() if each.key == key)

        with suppress(RuntimeError):  # The round has just ended.
            self._nursery.start_soon(look)

    async def _check_bridges(self) -> None:
        self._news.add(filter(self._may_live, self._bridged()))

    def _bridged(self) -> list[Endpoint]:
        return [each for each in self._roles if states.is_told_by_bridge(each)]

    def _may_live(self, endpoint: Endpoint) -> bool:
        return self._states.get(endpoint, SessionState()).state != GONE

    async def _pass_on(self, endpoints: set[Endpoint]) -> None:
        """Saves first, so that whoever hears of a change finds it."""
        if not self._changes.is_in_place():  # Saving would make the store again.
            return

        def save() -> dict[Endpoint, SessionState | None]:
            for each in left:
                self._saver.withdraw(each)
            return {each: self._saver.update(each, *known[each]) for each in known}

        left = endpoints - self._roles.keys()
        for endpoint in left:
            self._told.pop(endpoint, None)
        known = {each: (self._told.get(each), self._states.get(each)) for each in endpoints - left}
        found = await trio.to_thread.run_sync(save)
        changed: set[str] = set()
        for endpoint in endpoints:
            last, state = self._states.pop(endpoint, None), found.get(endpoint)
            channels = self._roles.get(endpoint, set())
            if state:
                self._states[endpoint] = state
            if state and not last:
                self._first_sights.add(channels)
            elif state != last:
                changed |= channels
        for channel in changed:
            self._changes.announce(channel)
        await self._remember_live()

    async def _announce_slowly(self, channels: set[str]) -> None:
        for channel in channels:
            self._changes.announce(channel)
            await trio.sleep(_FIRST_SIGHT_INTERVAL)

    # Which channels are worth following.

    async def _remember_live(self) -> None:
        def is_live(endpoint: Endpoint) -> bool:
            state = self._states.get(endpoint)
            return state is not None and state.state not in (GONE, UNKNOWN)

        live = sorted({name for each in filter(is_live, self._roles) for name in self._roles[each]})
        if live != self._live:
            self._live = live
            await trio.to_thread.run_sync(session_states.save_followed, self._store, live)

    async def _tidy(self) -> None:
        self._followed.drop_unused(self._live)
        self._regroup()
        wanted = {each.state_name for each in self._roles}
        await trio.to_thread.run_sync(session_states.forget_old, self._store, wanted)


class _Backlog(Generic[T]):
    """Work that is asked for from anywhere, and done in batches by one task."""

    def __init__(self) -> None:
        self._items: set[T] = set()
        self._filled = trio.Event()

    def add(self, items: Iterable[T]) -> None:
        self._items.update(items)
        if self._items:
            self._filled.set()

    async def serve(self, work: Callable[[set[T]], Awaitable[None]]) -> None:
        while True:
            await self._filled.wait()
            batch, self._items, self._filled = self._items, set(), trio.Event()
            await work(batch)


async def _every(seconds: float, work: Callable[[], Awaitable[None]]) -> None:
    while True:
        await trio.sleep(seconds)
        await work()
