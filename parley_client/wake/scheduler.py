"""Keeps time for notices, in the daemon, or in a bridge while there is no daemon.

A *look* at a channel takes the notices that are due there. One is made when the channel changes,
when the time comes that the last look named, and when a session with unread mail ends or is
resumed. Between looks a channel has no task and no thread, since there may be thousands.
"""

import math
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

import trio

from parley_client.store.changes import Changes
from parley_client.store.channel import perform
from parley_client.store.home import ROSTER, TRANSCRIPT, Store
from parley_client.trace import trace
from parley_client.wake import notices, policy
from parley_client.wake.couriers import Courier
from parley_client.wake.threads import Threads

R = TypeVar("R")

# Delivers a notice, and returns why that failed.
Deliver = Callable[[notices.Notice], Awaitable[str | None]]

# A look that takes longer is probably waiting for a lock, and the next goes ahead.
_QUICK_LOOK = 0.05
_WAIT_AFTER_ERROR = 5.0
# A quick delivery waits this long for slower ones, to be settled together with them.
_SETTLE_INTERVAL = 0.1
# Between two checks of the sessions, and longer if they would take over a 200th of a core.
_RUN_INTERVAL = 0.5
_RUN_IDLE_FACTOR = 200
# When we stop, the last deliveries get this long, and then this long to be settled.
_LAST_ROUND = 5.0
_FAREWELL = 2.0


class _Rest(NamedTuple):
    """Of a channel between two looks."""

    until: float
    runs: Sequence[notices.Run] = ()


class Scheduler:
    def __init__(self, store: Store, changes: Changes, courier: Courier, deliver: Deliver) -> None:
        self._store = store
        self._changes = changes
        self._courier = courier
        self._deliver = deliver
        self._threads = Threads(_QUICK_LOOK)
        # The channels that are being looked at, each with the event of that ending,
        self._looking: dict[str, trio.Event] = {}
        # and those of them that have changed since their look began.
        self._changed: set[str] = set()
        self._resting: dict[str, _Rest] = {}
        # The rosters in which we can wake nobody. Their sends need not cost a look each.
        self._unwakeable: dict[str, object] = {}
        self._alarm = trio.CancelScope()
        self._finishing = trio.Event()

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        async with trio.open_nursery() as self._work:
            async with trio.open_nursery() as self._clocks:
                with self._changes.each_change(self._look):
                    self._clocks.start_soon(self._keep_time)
                    self._clocks.start_soon(self._follow_runs)
                    self.look_everywhere()
                    task_status.started()
                    await self._finishing.wait()
                    self._changes.catch_up()
                self._clocks.cancel_scope.cancel()
            self._work.cancel_scope.deadline = trio.current_time() + _LAST_ROUND

    def finish(self) -> None:
        """Has `run` return, once it has delivered what senders may have left to us until now."""
        self._finishing.set()

    def look_everywhere(self) -> None:
        """What is owed follows from the files, so this finds the mail that came in our absence."""
        self._unwakeable.clear()
        self._clocks.start_soon(self._sweep)

    async def _sweep(self) -> None:
        while True:
            with suppress(Exception):  # As for a look.
                return self._look_soon(await self._perform(_recent_channels))
            await trio.sleep(_WAIT_AFTER_ERROR)

    def _look_soon(self, channels: Iterable[str]) -> None:
        for channel in channels:
            self._resting[channel] = _Rest(-math.inf)
            self._alarm.cancel()

    async def _keep_time(self) -> None:
        while True:
            earliest = min((rest.until for rest in self._resting.values()), default=math.inf)
            with trio.CancelScope(deadline=earliest) as self._alarm:
                await trio.sleep_forever()
            now = trio.current_time()
            for channel in [each for each, rest in self._resting.items() if rest.until <= now]:
                self._look(channel)
                # One by one, so that new mail never queues behind thousands of these.
                if channel in self._looking:
                    with trio.move_on_after(_QUICK_LOOK):
                        await self._looking[channel].wait()

    async def _follow_runs(self) -> None:
        while True:
            await trio.sleep(_RUN_INTERVAL)
            if runs := {run for rest in self._resting.values() for run in rest.runs}:
                with suppress(Exception):  # As for a look.
                    over, cost = await self._perform(_runs_that_are_over, runs=runs)
                    resting = self._resting.items()
                    self._look_soon([c for c, rest in resting if over.intersection(rest.runs)])
                    await trio.sleep(cost * _RUN_IDLE_FACTOR)

    def _look(self, channel: str) -> None:
        self._resting.pop(channel, None)
        if channel in self._looking:
            self._changed.add(channel)
        elif self._unwakeable.get(channel) != self._roster_of(channel):
            self._looking[channel] = trio.Event()
            self._work.start_soon(self._look_until_quiet, channel)

    def _roster_of(self, channel: str) -> tuple[int, ...]:
        with suppress(OSError):
            return self._store.channels.fingerprint(channel + ROSTER) or ()
        return ()

    async def _look_until_quiet(self, channel: str) -> None:
        while True:
            self._changed.discard(channel)
            roster = self._roster_of(channel)
            try:
                due = await self._perform(notices.take_due, channel=channel, courier=self._courier)
            except Exception as error:  # The store is not trusted, and the others go on.
                trace(f"cannot look at {channel}: {error!r:.300}")
                due = notices.Due([], _WAIT_AFTER_ERROR)
            if due.notices:
                self._work.start_soon(self._carry, channel, due.notices)
            if channel not in self._changed:
                break
        self._looking.pop(channel).set()
        if channel in self._resting:  # Another look was asked for meanwhile.
            return
        if roster and not due.has_wakeable:
            self._unwakeable[channel] = roster
        elif due.wait < math.inf:
            rest = self._resting[channel] = _Rest(trio.current_time() + due.wait, due.runs)
            self._alarm.deadline = min(self._alarm.deadline, rest.until)

    async def _carry(self, channel: str, taken: list[notices.Notice]) -> None:
        outcomes: list[notices.Outcome] = []
        left, all_done = len(taken), trio.Event()

        async def deliver(notice: notices.Notice) -> None:
            nonlocal left
            error: str | None = "it did not answer"
            try:
                with trio.move_on_after(policy.LEASE - _FAREWELL):
                    error = await self._deliver(notice)
            except Exception as failure:
                error = f"{failure!r:.200}"
            finally:
                outcomes.append(notices.Outcome(notice, error))
                left -= 1
                if not left:
                    all_done.set()

        async def settle() -> None:
            batch, outcomes[:] = outcomes[:], []
            # Unsettled, they are taken again when their lease ends.
            with trio.move_on_after(_FAREWELL, shield=True), suppress(Exception):
                if batch:
                    await self._perform(notices.settle, channel=channel, outcomes=batch)

        try:
            async with trio.open_nursery() as deliveries:
                for notice in taken:
                    deliveries.start_soon(deliver, notice)
                while left:
                    with trio.move_on_after(_SETTLE_INTERVAL):
                        await all_done.wait()
                    await settle()
        finally:
            await settle()
        self._changes.announce(channel)

    async def _perform(self, operation: Callable[..., R], **params: Any) -> R:
        return await self._threads.run(partial(perform, operation, self._store, params))


def _recent_channels(store: Store) -> list[str]:
    """The latest first."""
    oldest = time.time() - policy.MAX_AGE
    files = ((c, store.channels.stat(c + TRANSCRIPT)) for c in store.channel_names(TRANSCRIPT))
    written = {channel: file.st_mtime for channel, file in files if file and file.st_mtime > oldest}
    return sorted(written, key=written.__getitem__, reverse=True)


def _runs_that_are_over(store: Store, *, runs: set[notices.Run]) -> tuple[set[notices.Run], float]:
    """And the processor time that it took to find them."""
    started = time.thread_time()
    over = {run for run in runs if not run.is_current(store)}
    return over, time.thread_time() - started
