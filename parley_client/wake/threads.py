"""Worker threads for a courier: one while the work is quick, and more only for what is stuck."""

import math
from collections.abc import Callable
from typing import TypeVar

import trio

R = TypeVar("R")

# So many channels or harnesses can be stuck before they delay the rest.
_MOST = 32


class Threads:
    """A job starts when the one before it has ended, or has run for `head_start` seconds."""

    def __init__(self, head_start: float) -> None:
        self._head_start = head_start
        self._limiter = trio.CapacityLimiter(_MOST)
        self._queue = trio.Lock()
        self._latest_done = trio.Event()
        self._next_start = -math.inf

    async def run(self, job: Callable[[], R], *, abandon_on_cancel: bool = False) -> R:
        async with self._queue:
            with trio.move_on_at(self._next_start):
                await self._latest_done.wait()
            done = self._latest_done = trio.Event()
            self._next_start = trio.current_time() + self._head_start
        try:
            return await trio.to_thread.run_sync(
                job, abandon_on_cancel=abandon_on_cancel, limiter=self._limiter
            )
        finally:
            done.set()
