"""Noticing that the code on disk is no longer the code that is running."""

import os
from collections.abc import Callable
from contextlib import suppress

import trio

from parley_client.store import daemon_record

_ROOT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_LOOK_INTERVAL = 2.0
# An installer removes the old files first. If no new ones come, Parley was moved or uninstalled.
_REINSTALL_TIMEOUT = 120.0

Stamps = dict[str, str | None]


def _raise_unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error


def look() -> Stamps:
    """Raises OSError if it cannot tell, as when we are short of descriptors."""
    paths = [daemon_record.MARKER]
    # A checkout is half edited much of the time, which is no moment to restart from it.
    if not os.path.exists(os.path.join(_ROOT, ".git")):
        for package in ("parley_client", "parleyd"):
            top = os.path.join(_ROOT, package)
            for directory, children, names in os.walk(top, onerror=_raise_unless_gone):
                children[:] = [child for child in children if child != "__pycache__"]
                # Not the `._NAME.py` in which macOS keeps a file's attributes.
                modules = (name for name in names if name.endswith(".py") and name[0] != ".")
                paths += [os.path.join(directory, name) for name in modules]
    return {path: daemon_record.stamp(path) for path in paths}


async def wait_for_upgrade(running: Stamps, on_first_sign: Callable[[], None]) -> None:
    """Returns once the code has changed and the installer seems to have finished."""

    async def look_again() -> Stamps:
        while True:
            await trio.sleep(_LOOK_INTERVAL)
            with suppress(OSError, MemoryError, RuntimeError):  # The last: no room for a thread.
                return await trio.to_thread.run_sync(look)

    while (seen := await look_again()) == running:
        pass
    on_first_sign()
    with trio.move_on_after(_REINSTALL_TIMEOUT):
        while (now := await look_again()) != seen or not now[daemon_record.MARKER]:
            seen = now
