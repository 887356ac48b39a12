"""Someone at a terminal, 80×24 unless told, played by Textual's pilot."""

import asyncio
import functools
import os
import time
from unittest.mock import patch

from parley_client.transport.router import open_router
from parley_client.viewer.app import Viewer
from tests.support import TIMEOUT


def on_asyncio(test):
    """Textual runs on asyncio, and pytest would give an async test to trio."""

    @functools.wraps(test)
    def run(**fixtures):
        (world,) = fixtures.values()
        with patch.dict(os.environ, world.env):
            asyncio.run(test(**fixtures))

    return run


class Person:
    def __init__(self, world, channel="c", role="human", directory=None, size=(80, 24)):
        self.viewer = Viewer(open_router(), channel, role, directory or world.home)
        self._running = self.viewer.run_test(size=size, notifications=True)
        self.bells = 0
        self.viewer.bell = self._hear

    def _hear(self):
        self.bells += 1

    async def __aenter__(self):
        self.pilot = await self._running.__aenter__()
        self.press = self.pilot.press
        return self

    async def __aexit__(self, *error):
        await self._running.__aexit__(*error)
        self.viewer.router.close()

    def screen(self):
        return "\n".join(strip.text for strip in self.viewer.screen._compositor.render_strips())

    async def until(self, condition):
        deadline = time.monotonic() + TIMEOUT
        while not condition():
            assert time.monotonic() < deadline, self.screen()
            await self.pilot.pause(0.03)

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.screen() for text in texts))

    async def says(self, text):
        self.viewer.composer.insert(text)
        await self.press("enter")

    def place_of(self, text):
        rows = enumerate(self.screen().splitlines())
        return next((row.index(text), y) for y, row in rows if text in row)

    async def clicks(self, text, times=1):
        await self.sees(text)
        await self.pilot.click(offset=self.place_of(text), times=times)

    async def scrolls(self, event, over):
        # The pilot has no public wheel.
        await self.pilot._post_mouse_events([event], offset=self.place_of(over))
