"""Keeps a pane current."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from parley_client.errors import ParleyError


class Pacer:
    """Runs one pane's look at intervals, and at once when asked. Looks never overlap."""

    def __init__(self, look: Callable[[], Awaitable[None]], pace: float) -> None:
        self._look, self._pace = look, pace
        self.is_paused = False
        """It then looks only when asked."""
        self._asked = asyncio.Event()
        self._looking = asyncio.Lock()
        self.problem = ""
        """Why the last look failed, if it did."""

    def hurry(self) -> None:
        self._asked.set()

    async def catch_up(self, report: Callable[[str], None]) -> None:
        """For whoever needs what a paused pane would show."""
        if self.is_paused:
            await self._look_once(report)

    async def _look_once(self, report: Callable[[str], None]) -> None:
        async with self._looking:
            try:
                await self._look()
                self.problem = ""
            except (ParleyError, OSError) as error:
                report(str(error))
                self.problem = str(error)

    async def run(self, report: Callable[[str], None]) -> None:
        while True:
            self._asked.clear()
            await self._look_once(report)
            with suppress(TimeoutError):
                async with asyncio.timeout(None if self.is_paused else self._pace):
                    await self._asked.wait()
