"""Finding changes by comparing listings, for when the system will not report them."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

_SHORTEST_PAUSE = 0.1
# A pause is this many times as long as a listing, so that a large directory costs no more.
_IDLE_FACTOR = 100


class Poller:
    def __init__(self, path: str, is_wanted: Callable[[str], object]) -> None:
        self._path = path
        self._is_wanted = is_wanted
        self._files: dict[str, object] = {}
        self.pause = _SHORTEST_PAUSE
        """The seconds to leave before the next `read`."""
        self.read()

    def read(self) -> set[str]:
        """The names that were written since the last call."""
        before, started = self._files, time.thread_time()
        with suppress(OSError):  # What we miss now, the next listing shows.
            self._files = self._list()
        self.pause = max(_SHORTEST_PAUSE, (time.thread_time() - started) * _IDLE_FACTOR)
        return {name for name, _ in before.items() ^ self._files.items()}

    def _list(self) -> dict[str, object]:
        files: dict[str, object] = {}
        for name in filter(self._is_wanted, os.listdir(self._path)):
            with suppress(FileNotFoundError):
                file = os.lstat(os.path.join(self._path, name))
                files[name] = file.st_ino, file.st_size, file.st_mtime_ns
        return files
