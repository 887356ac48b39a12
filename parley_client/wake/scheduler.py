"""Keeps time for notices, in the daemon, or in a bridge while there is no daemon."""

import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import trio

from parley_client.errors import ParleyError
from parley_client.store.changes import Changes
from parley_client.store.channel import perform
from parley_client.store.home import ROSTER, TRANSCRIPT, Store
from parley_client.trace import trace
from parley_client.wake import notices, policy
from parley_client.wake.couriers import Courier

R = TypeVar("R")

# Delivers a notice, and returns why that failed.
Deliver = Callable[[notices.Notice], Awaitable[str | None]]

# A waiter's death, a new endpoint or a changed setting shows in no file that is watched.
_LONGEST_SLEEP = 10.0
# A notice in flight gets this long to be settled when we stop.
_FAREWELL = 2.0


class Scheduler:
    def __init__(self, store: Store, changes: Changes, courier: Courier, deliver: Deliver) -> None:
        self._store = store
        self._changes = changes
        self._courier = courier
        self._deliver = deliver
        self._attended: set[str] = set()
        # The rosters in which nobody can be woken. Their sends need not cost a thread each.
        self._unwakeable: dict[str, object] = {}
        # Unlimited, so that no stuck channel or harness takes a thread from another.
        self._threads = trio.CapacityLimiter(math.inf)

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        async with trio.open_nursery() as self._nursery:
            with self._changes.each_change(self._on_change):
                self.look_everywhere()
                task_status.started()
                await trio.sleep_forever()

    def look_everywhere(self) -> None:
        """What is owed follows from the files, so this finds the mail that came in our absence."""
        self._nursery.start_soon(self._sweep)

    async def _sweep(self) -> None:
        with suppress(ParleyError):
            for channel in await self._perform(_recent_channels):
                self._changes.announce(channel)

    def _on_change(self, channel: str) -> None:
        if channel not in self._attended and self._unwakeable.get(channel) != self._roster_of(
            channel
        ):
            self._attended.add(channel)
            self._nursery.start_soon(self._attend, channel)

    def _roster_of(self, channel: str) -> tuple[int, ...]:
        with suppress(OSError):
            return self._store.channels.fingerprint(channel + ROSTER) or ()
        return ()

    async def _attend(self, channel: str) -> None:
        while True:
            with self._changes.next_change(channel) as changed:
                roster = self._roster_of(channel)
                try:
                    due = await self._perform(
                        notices.take_due, channel=channel, courier=self._courier
                    )
                except Exception as error:  # The store is not trusted, and the others go on.
                    trace(f"cannot look at {channel}: {error!r:.300}")
                    due = notices.Due([], _LONGEST_SLEEP)
                for notice in due.notices:
                    self._nursery.start_soon(self._complete, notice)
                if roster and not due.has_wakeable and roster == self._roster_of(channel):
                    self._unwakeable[channel] = roster
                else:
                    self._unwakeable.pop(channel, None)
                if channel in self._unwakeable or (not changed.is_set() and due.wait == math.inf):
                    self._attended.remove(channel)
                    return
                with trio.move_on_after(min(due.wait, _LONGEST_SLEEP)):
                    await changed.wait()

    async def _complete(self, notice: notices.Notice) -> None:
        error: str | None = "it did not answer"
        try:
            with trio.move_on_after(policy.LEASE - _FAREWELL):
                error = await self._deliver(notice)
        except Exception as failure:
            error = f"{failure!r:.200}"
        finally:
            # Unsettled, it is taken again when its lease ends.
            with trio.move_on_after(_FAREWELL, shield=True), suppress(Exception):
                await self._perform(notices.settle, notice=notice, error=error)
        self._changes.announce(notice.channel)

    async def _perform(self, operation: Callable[..., R], **params: Any) -> R:
        return await trio.to_thread.run_sync(
            perform, operation, self._store, params, limiter=self._threads
        )


def _recent_channels(store: Store) -> list[str]:
    oldest = time.time() - policy.MAX_AGE
    files = ((c, store.channels.stat(c + TRANSCRIPT)) for c in store.channel_names(TRANSCRIPT))
    return [channel for channel, file in files if file and file.st_mtime > oldest]
