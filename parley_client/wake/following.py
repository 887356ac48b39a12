"""The daemon follows the sessions that hold roles, and announces a channel when one changes state.

A harness's `following` module tells it each state, which it saves for those who cannot ask. A
bridge saves its own session's. Announcing is all it takes to have waits and couriers look again.

A store may have thousands of dead channels, so it follows only those that were written or waited
on in the last day, and those on which it has seen a session that still lives.
"""

import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

import trio

from parley_client.errors import ParleyError
from parley_client.filewatch.directory import changes_in
from parley_client.harnesses.interfaces import StateFollower
from parley_client.harnesses.table import BY_NAME
from parley_client.store import session_states, sessions
from parley_client.store.changes import Changes
from parley_client.store.home import ROSTER, TRANSCRIPT, Store
from parley_client.store.names import is_name
from parley_client.store.roster import Roster
from parley_client.store.session_states import BUSY, GONE, IDLE, UNKNOWN, SessionState
from parley_client.store.sessions import Endpoint
from parley_client.trace import trace
from parley_client.wake import policy, states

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


class _Channel(NamedTuple):
    roster: object
    """The fingerprint of what was read."""
    endpoints: dict[str, Endpoint]
    """By sid."""


class Following:
    def __init__(self, store: Store, changes: Changes) -> None:
        self._store = store
        self._changes = changes
        self._lock = session_states.daemon_lock(store)
        self._name = ""
        self._channels: dict[str, _Channel] = {}
        self._used_at: dict[str, float] = {}
        self._roles: dict[Endpoint, set[str]] = {}
        """The channels on which each session holds one."""
        self._states: dict[Endpoint, SessionState] = {}
        self._followers: dict[str, tuple[set[Endpoint], trio.CancelScope]] = {}
        self._live: list[str] = []
        self._rosters = _Backlog[str]()
        self._news = _Backlog[Endpoint]()
        self._first_sights = _Backlog[str]()
        self._told: dict[Endpoint, SessionState | None] = {}
        """None if its follower has failed, so that readers must ask the harness."""
        self._nursery: trio.Nursery | None = None

    def prepare(self) -> None:
        """Before the daemon is seen to run: from then on, a store that is deleted must stay so."""
        with suppress(OSError, ParleyError):
            self._take_lock()

    async def run(self) -> None:
        while self._changes.is_in_place():
            try:
                await self._run()
            except Exception as error:  # Such as a full disk. Waking goes on without us.
                trace(f"cannot follow the sessions: {error!r:.300}")
            finally:
                self._nursery, self._name = None, ""
                self._lock.release()
                for table in (self._channels, self._roles, self._states, self._followers):
                    table.clear()
            await trio.sleep(_WAIT_AFTER_ERROR)

    async def _run(self) -> None:
        store = self._store
        if not self._name:
            await trio.to_thread.run_sync(self._take_lock)
        async with trio.open_nursery() as nursery:
            self._nursery = nursery
            await nursery.start(changes_in, store.sessions.path, self._endpoints_changed)
            await nursery.start(changes_in, session_states.folder(store).path, self._saved)
            self._changes.on_wait = self._channel_used
            with self._changes.each_change(self._channel_used):
                nursery.start_soon(self._rosters.serve, self._read_rosters)
                nursery.start_soon(self._news.serve, self._pass_on)
                nursery.start_soon(self._first_sights.serve, self._announce_slowly)
                nursery.start_soon(_every, _BRIDGE_INTERVAL, self._check_bridges)
                nursery.start_soon(_every, _TIDY_INTERVAL, self._tidy)
                nursery.start_soon(_every, session_states.STAMP_INTERVAL, self._stamp)
                self._live = session_states.followed(store)
                for channel in self._live:
                    self._channel_used(channel)
                await trio.sleep(_START_DELAY)
                for channel in await trio.to_thread.run_sync(_recent, store):
                    self._channel_used(channel)
                await trio.sleep_forever()

    def _take_lock(self) -> None:
        if not (self._lock.held or self._lock.acquire(_LOCK_TIMEOUT)):
            raise TimeoutError("another process holds the lock")
        self._store.sessions.create()
        session_states.folder(self._store).create()
        self._name = session_states.sign(self._lock)

    async def _stamp(self) -> None:
        self._lock.stamp()

    # Which sessions hold roles.

    def _channel_used(self, channel: str) -> None:
        with suppress(OSError):
            if is_name(channel):
                self._used_at[channel] = time.monotonic()
                known = self._channels.get(channel)
                if not known or known.roster != self._store.channels.fingerprint(channel + ROSTER):
                    self._rosters.add([channel])

    def _endpoints_changed(self, names: set[str]) -> None:
        sids = set(map(sessions.sid_of, names))
        channels = self._channels.items()
        self._rosters.add(name for name, each in channels if not sids.isdisjoint(each.endpoints))

    async def _read_rosters(self, channels: set[str]) -> None:
        def read() -> dict[str, _Channel]:
            return {channel: _read_channel(self._store, channel) for channel in channels}

        self._channels |= await trio.to_thread.run_sync(read)
        self._regroup()
        await trio.sleep(_RESTART_INTERVAL)

    def _regroup(self) -> None:
        before, self._roles = self._roles, {}
        for name, channel in self._channels.items():
            for endpoint in channel.endpoints.values():
                self._roles.setdefault(endpoint, set()).add(name)
        for endpoint in before.keys() | self._roles.keys():
            had, has = before.get(endpoint, set()), self._roles.get(endpoint, set())
            if had != has:
                self._news.add([endpoint])
            if endpoint in self._states:  # It may have changed before we knew of its new role.
                self._first_sights.add(has - had)
        for wake in BY_NAME:
            if not states.is_bridged(wake):
                self._restart(wake, {each for each in self._roles if each.wake == wake})

    # What they are doing.

    def _restart(self, wake: str, endpoints: set[Endpoint]) -> None:
        followed, scope = self._followers.get(wake, (set(), trio.CancelScope()))
        if followed != endpoints and self._nursery:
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
        self._news.add(each for each in self._bridged() if each.session in written)

    def bridge_changed(self, key: str) -> None:
        """It has attached itself to the daemon, or gone."""

        async def look() -> None:
            for pause in _LOOKS_AT_BRIDGE:
                await trio.sleep(pause)
                self._news.add(each for each in self._bridged() if each.key == key)

        if self._nursery:
            self._nursery.start_soon(look)

    async def _check_bridges(self) -> None:
        self._news.add(filter(self._may_live, self._bridged()))

    def _bridged(self) -> list[Endpoint]:
        return [each for each in self._roles if states.is_bridged(each.wake)]

    def _may_live(self, endpoint: Endpoint) -> bool:
        return self._states.get(endpoint, SessionState()).state != GONE

    async def _pass_on(self, endpoints: set[Endpoint]) -> None:
        """Saves first, so that whoever hears of a change finds it."""
        if not self._changes.is_in_place():  # Saving would make the store again.
            return
        left = endpoints - self._roles.keys()
        for endpoint in left:
            self._told.pop(endpoint, None)
        told = {each: self._told.get(each) for each in endpoints - left}
        found = await trio.to_thread.run_sync(self._save, told, left)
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

    def _save(
        self, told: dict[Endpoint, SessionState | None], left: set[Endpoint]
    ) -> dict[Endpoint, SessionState | None]:
        for endpoint in left:
            if not states.is_bridged(endpoint.wake):
                self._withdraw(endpoint)
        return {
            each: self._read_bridged(each)
            if states.is_bridged(each.wake)
            else self._save_told(each, state)
            for each, state in told.items()
        }

    def _read_bridged(self, endpoint: Endpoint) -> SessionState:
        state = states.from_bridge(self._store, endpoint)
        # A bridge that was killed could not say when.
        if state.state == GONE and not state.since and endpoint in self._states:
            state = self._completed(endpoint, state)
            if state.since:
                self._write(endpoint, state)
        return state

    def _save_told(self, endpoint: Endpoint, state: SessionState | None) -> SessionState | None:
        if state is None:
            self._withdraw(endpoint)
        elif (state := self._completed(endpoint, state)) != self._states.get(endpoint):
            self._write(endpoint, state)
        return state

    def _completed(self, endpoint: Endpoint, state: SessionState) -> SessionState:
        """With what its harness does not say, but we or the daemon before us have seen."""
        seen = self._states.get(endpoint)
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
            writer = states.writer_for(self._name, endpoint)
            session_states.write(self._store, endpoint.session, state, writer)
        except (OSError, ParleyError) as error:
            trace(f"cannot save the state of {endpoint.session}: {error}")
            self._withdraw(endpoint)

    def _withdraw(self, endpoint: Endpoint) -> None:
        with suppress(OSError, ParleyError):
            saved = session_states.saved(self._store, endpoint.session)
            if saved and saved.writer == states.writer_for(self._name, endpoint):
                session_states.forget(self._store, endpoint.session)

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
        oldest = time.monotonic() - policy.MAX_AGE
        for channel in {c for c, used in self._used_at.items() if used < oldest} - {*self._live}:
            del self._used_at[channel]
            self._channels.pop(channel, None)
        self._regroup()
        wanted = {each.session for each in self._roles}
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


def _recent(store: Store) -> list[str]:
    oldest = time.time() - policy.MAX_AGE

    def is_recent(name: str) -> bool:
        file = store.channels.stat(name)
        return file is not None and file.st_mtime > oldest

    rosters = store.channel_names(ROSTER)
    return [name for name in rosters if is_recent(name + TRANSCRIPT) or is_recent(name + ROSTER)]


def _read_channel(store: Store, channel: str) -> _Channel:
    try:
        roster = store.channels.fingerprint(channel + ROSTER)
        claims = Roster(store, channel).members.values()
        found = {claim.sid: states.endpoint_behind(store, claim) for claim in claims}
    except Exception as error:  # The store is not trusted, and the others go on.
        trace(f"cannot follow the sessions on {channel}: {error!r:.300}")
        return _Channel(None, {})
    return _Channel(roster, {sid: endpoint for sid, endpoint in found.items() if endpoint})
