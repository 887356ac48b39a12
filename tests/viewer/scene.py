"""A morning's work, and the README's picture of it: python -m tests.viewer.scene"""

import asyncio
import os
import re
import tempfile
from unittest.mock import patch

from parley_client.transport.router import open_router
from parley_client.viewer.app import Viewer
from tests.support import REPOSITORY, World


def play(world):
    for channel in ("docs-site", "release-2-4"):
        world.join("writer", "editor", channel=channel)
    world.send("writer", "editor", "The notes are ready.", channel="release-2-4")
    world.join("author", "reviewer", "tester", channel="review-parser")
    for role, *arguments in (
        (
            "author",
            "--to",
            "reviewer",
            "-m",
            "Please review `parser.py`: it now streams its input.",
        ),
        ("reviewer", "--ack", 1, "-m", "Reading it now."),
        ("reviewer", "--reply-to", 1, "-m", "A quote at the end of a chunk is lost (line 88)."),
        ("author", "--to", "tester", "-m", "Fixed. Can you run the fuzzer on my branch?"),
    ):
        world.run("send", "review-parser", "--as", role, *arguments)


async def photograph(world):
    viewer = Viewer(open_router(), "review-parser", "human", world.home)
    async with viewer.run_test(size=(80, 24)) as pilot:
        while not (viewer.transcript.selected and viewer.channels):
            await pilot.pause(0.05)
        await pilot.press("i", *"@tester Try CRLF files too")
        return viewer.export_screenshot()


def main():
    with tempfile.TemporaryDirectory() as directory:
        world = World(directory)
        try:
            play(world)
            with patch.dict(os.environ, world.env, clear=True):
                picture = asyncio.run(photograph(world))
        finally:
            world.close()
    # The reader's own monospace font will do, and needs no other host.
    picture = re.sub(r"\s*@font-face \{.*?\}", "", picture, flags=re.DOTALL)
    (REPOSITORY / "docs" / "watch.svg").write_text(picture, encoding="utf-8")


if __name__ == "__main__":
    main()
