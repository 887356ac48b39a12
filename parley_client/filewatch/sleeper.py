"""A sleep that a file's change cuts short, for code that has no event loop."""

import time
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakSet

from parley_client.filewatch import Watcher

# Linux gives a user 128 watchers in all, and without one the daemon has to poll.
_MOST_WATCHING = 8
_watching: "WeakSet[Sleeper]" = WeakSet()


class Sleeper:
    """Only a shortcut: where the directory cannot be watched, each sleep runs its full length.

    For one thread at a time. Keep it between sleeps: closing takes longer than passing a message.
    """

    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._watcher: Watcher | None = None

    def sleep(self, seconds: float, is_awaited: Callable[[str], bool]) -> None:
        """`is_awaited` is given the name of each file that is written."""
        if self._watcher is None:
            _watching.add(self)
            if len(_watching) <= _MOST_WATCHING:
                with suppress(OSError):
                    self._watcher = Watcher(self._directory)
            if self._watcher is None:
                _watching.discard(self)
                time.sleep(seconds)
            return  # A change just now was not seen.
        deadline = time.monotonic() + seconds
        while seconds > 0 and not any(map(is_awaited, self._watcher.read(seconds))):
            seconds = deadline - time.monotonic()

    def close(self) -> None:
        _watching.discard(self)
        if self._watcher:
            self._watcher.close()
