"""Keeps a pane current."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from parley_client.errors import ParleyError


class Pacer:
    """Runs one pane's look at intervals, and at once when asked. Looks never overlap."""

    def __init__(self, look: Callable[[], Awaitable[None]], pace: float) -> None:
        self._look, self._pace = look, pace
        self._asked = asyncio.Event()
        self.problem = ""
        """Why the last look failed, if it did."""

    def hurry(self) -> None:
        self._asked.set()

    async def run(self, report: Callable[[str], None]) -> None:
        while True:
            self._asked.clear()
            try:
                await self._look()
                self.problem = ""
            except (ParleyError, OSError) as error:
                report(str(error))
                self.problem = str(error)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._asked.wait(), self._pace)
