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

    def hurry(self) -> None:
        self._asked.set()

    async def run(self, report: Callable[[str], None]) -> None:
        reported = ""
        while True:
            self._asked.clear()
            try:
                await self._look()
                reported = ""
            except (ParleyError, OSError) as error:
                if str(error) != reported:
                    report(reported := str(error))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._asked.wait(), self._pace)
