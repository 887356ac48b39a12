"""The daemon as a courier. It wakes a session itself, or through the bridge attached to it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import attrs
import trio
from trio.to_thread import run_sync as in_thread

from parley_client.errors import ParleyError
from parley_client.store import sessions
from parley_client.store.changes import Changes
from parley_client.store.home import Store
from parley_client.store.lock import Lock
from parley_client.store.names import check_name
from parley_client.store.session_states import GONE
from parley_client.wake import endpoints
from parley_client.wake.couriers import BRIDGE, DAEMON, Courier
from parley_client.wake.far import records as far
from parley_client.wake.following import Following
from parley_client.wake.notices import Notice
from parley_client.wake.scheduler import Scheduler
from parley_client.wake.threads import Threads

_LONGEST_POLL = 60.0
# Between two polls a bridge is delivering, which its harness gets a few seconds for.
_ABSENCE = 8.0
# A delivery that takes longer is waiting for its harness, and the next goes ahead.
_QUICK_DELIVERY = 0.01
# It outlasts a reader's probe.
_LOCK_TIMEOUT = 0.1
# A join waits this long for a hub to take its session on.
_INTRODUCTION = 3.0
# For a far wait that has ended to record what it showed, or to ask again.
_ROUND_TRIP = 2.0


@attrs.define
class _Job:
    text: str
    done: trio.Event = attrs.Factory(trio.Event)
    error: str | None = None


class _Attachment:
    def __init__(self, name: str = "", link: int = 0, lock: Lock | None = None) -> None:
        """The arguments are a far bridge's: which of its attachments this is, and its lock."""
        self.name, self.link, self.lock = name, link, lock
        self.offer, self.take = trio.open_memory_channel[_Job](0)
        self.current: _Job | None = None
        self.polls = 0


class DaemonCourier:
    def __init__(self, store: Store, changes: Changes) -> None:
        self._store = store
        self._changes = changes
        self._reporting = trio.Lock()
        self._bridges: dict[str, _Attachment] = {}
        self._following = Following(store, changes)
        self._following.prepare()
        self._threads = Threads(_QUICK_DELIVERY)
        self._scheduler = Scheduler(store, changes, Courier(DAEMON, self._bridges), self._deliver)

    @property
    def attached(self) -> int:
        return len(self._bridges)

    async def run(self, task_status: trio.TaskStatus[None]) -> None:
        async with trio.open_nursery() as self._nursery:
            self._nursery.start_soon(self._following.run)
            await self._scheduler.run(task_status)
            self._nursery.cancel_scope.cancel()

    def finish(self) -> None:
        """Once no bridge can poll any more. They follow the files from then on."""
        for key, bridge in list(self._bridges.items()):
            self._detach(key, bridge)
        self._scheduler.finish()

    async def bridge_next(
        self, *, key: str, timeout: float, first: bool = False, error: str | None = None
    ) -> str | None:
        """A bridge's poll for its next notice. `error` is why its last one failed, if it did."""
        bridge = self._bridges.get(check_name("session id", key))
        if bridge and first:
            self._detach(key, bridge)
        if bridge is None or first:
            bridge = self._attach(key, _Attachment())
        return await self._poll(key, bridge, timeout, error)

    async def far_report(
        self,
        *,
        key: str,
        bridge: str,
        link: int,
        run: str,
        wake: str,
        session: str,
        report: far.Report,
        attach: bool = False,
    ) -> dict[str, list[str]] | None:
        """Saves a far session's state. A hub has no `session`.

        None unless the bridge is now attached: the session may have ended, or another may have it.
        """
        key, store = far.key_for(key), self._store
        async with self._reporting:
            held = self._bridges.get(key)
            if held and (held.name != bridge or held.link > link):
                return None
            if session:
                await in_thread(far.save, store, key, run[: endpoints.LONGEST_ERROR], report)
            if held and (held.link < link or report["state"] == GONE):
                self._detach(key, held)
            if report["state"] == GONE:
                return None
            if is_new := attach and key not in self._bridges:
                lock = sessions.bridge_lock(store, key)
                if not await in_thread(lock.acquire, _LOCK_TIMEOUT):
                    return None
                new = self._attach(key, _Attachment(bridge, link, lock))
                self._nursery.start_soon(self._expect_poll, key, new, new.polls)
            if key not in self._bridges:
                return None
            has_moved = await in_thread(far.resume, store, key, wake, session) if session else False
            if has_moved:
                self._scheduler.look_everywhere()
        asks = is_new and not session
        return {"sessions": await in_thread(far.served_by, store, key) if asks else []}

    async def far_next(
        self, *, key: str, bridge: str, link: int, timeout: float, error: str | None = None
    ) -> dict[str, str | None] | None:
        """As `bridge_next`. None if the bridge must attach itself again."""
        held = self._bridges.get(key := far.key_for(key))
        if held is None or (held.name, held.link) != (bridge, link):
            return None
        return {"text": await self._poll(key, held, timeout, error)}

    async def introduce(self, sid: str) -> None:
        """Tell its hub of a far session that has just registered."""
        endpoint = await in_thread(sessions.read, self._store, sid)
        if endpoint and endpoint.key not in self._bridges:
            with trio.move_on_after(_INTRODUCTION):
                await self._hand_to(endpoint.far, endpoint.session)

    @contextmanager
    def far_waiter(self, channel: str, role: str, sid: str) -> Iterator[None]:
        """Around a wait for mail. A far one cannot take the lock that holds notices back."""
        lock = None
        with suppress(OSError, ParleyError):  # The wait itself will say what is wrong.
            endpoint = sessions.read(self._store, sid)
            if endpoint and endpoint.far:
                names = check_name("channel", channel), check_name("role", role)
                (lock := sessions.waiter_lock(self._store, *names)).share()
        try:
            yield
        finally:
            if lock:
                with suppress(RuntimeError):  # We are stopping.
                    self._nursery.start_soon(self._end_wait_soon, channel, lock)

    async def _end_wait_soon(self, channel: str, lock: Lock) -> None:
        try:
            await trio.sleep(_ROUND_TRIP)
        finally:
            lock.release()
        self._changes.announce(channel)

    def _attach(self, key: str, bridge: _Attachment) -> _Attachment:
        self._bridges[key] = bridge
        self._scheduler.look_everywhere()
        self._following.bridge_changed(key)
        return bridge

    async def _poll(
        self, key: str, bridge: _Attachment, timeout: float, error: str | None
    ) -> str | None:
        if job := bridge.current:
            job.error, bridge.current = error and error[: endpoints.LONGEST_ERROR], None
            job.done.set()
        bridge.polls += 1
        try:
            with trio.move_on_after(min(max(timeout, 0), _LONGEST_POLL)):
                bridge.current = await bridge.take.receive()
                return bridge.current.text
        except trio.ClosedResourceError:
            pass
        except trio.Cancelled:
            self._detach(key, bridge)  # It hung up.
            raise
        finally:
            with suppress(RuntimeError):  # We are stopping.
                self._nursery.start_soon(self._expect_poll, key, bridge, bridge.polls)
        return None

    async def _expect_poll(self, key: str, bridge: _Attachment, polls: int) -> None:
        await trio.sleep(_ABSENCE)
        if bridge.polls == polls:
            self._detach(key, bridge)

    def _detach(self, key: str, bridge: _Attachment) -> None:
        if self._bridges.get(key) is bridge:
            del self._bridges[key]
            bridge.take.close()
            if bridge.lock:
                bridge.lock.release()
            self._following.bridge_changed(key)
            if job := bridge.current:
                job.error = "its bridge went away"
                job.done.set()

    async def _deliver(self, notice: Notice) -> str | None:
        if notice.taken.carrier != BRIDGE:
            deliver = partial(endpoints.deliver, notice.endpoint, notice.text)
            return await self._threads.run(deliver, abandon_on_cancel=True)
        return await self._hand_to(notice.endpoint.key, notice.text)

    async def _hand_to(self, key: str, text: str) -> str | None:
        job = _Job(text)
        try:
            await self._bridges[key].offer.send(job)
        except (KeyError, trio.BrokenResourceError):
            return "its bridge went away"
        await job.done.wait()
        return job.error
