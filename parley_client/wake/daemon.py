"""The daemon as a courier. It wakes a session itself, or through the bridge attached to it."""

from contextlib import suppress
from functools import partial

import attrs
import trio

from parley_client.store.changes import Changes
from parley_client.store.home import Store
from parley_client.store.names import check_name
from parley_client.wake import endpoints
from parley_client.wake.couriers import BRIDGE, DAEMON, Courier
from parley_client.wake.following import Following
from parley_client.wake.notices import Notice
from parley_client.wake.scheduler import Scheduler
from parley_client.wake.threads import Threads

_LONGEST_POLL = 60.0
# Between two polls a bridge is delivering, which its harness gets a few seconds for.
_ABSENCE = 8.0
# A delivery that takes longer is waiting for its harness, and the next goes ahead.
_QUICK_DELIVERY = 0.01


@attrs.define
class _Job:
    text: str
    done: trio.Event = attrs.Factory(trio.Event)
    error: str | None = None


class _Attachment:
    def __init__(self) -> None:
        self.offer, self.take = trio.open_memory_channel[_Job](0)
        self.current: _Job | None = None
        self.polls = 0


class DaemonCourier:
    def __init__(self, store: Store, changes: Changes) -> None:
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
            bridge = self._bridges[key] = _Attachment()
            self._scheduler.look_everywhere()
            self._following.bridge_changed(key)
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
            self._following.bridge_changed(key)
            if job := bridge.current:
                job.error = "its bridge went away"
                job.done.set()

    async def _deliver(self, notice: Notice) -> str | None:
        if notice.taken.carrier != BRIDGE:
            deliver = partial(endpoints.deliver, notice.endpoint, notice.text)
            return await self._threads.run(deliver, abandon_on_cancel=True)
        job = _Job(notice.text)
        try:
            await self._bridges[notice.endpoint.key].offer.send(job)
        except (KeyError, trio.BrokenResourceError):
            return "its bridge went away"
        await job.done.wait()
        return job.error
