"""Watching on Linux. watchdog would pass each event through three threads, and hide an overflow."""

import os
import sys
import time
from contextlib import suppress

from inotify_simple import INotify, flags

assert sys.platform == "linux"

# Not opening and closing: a look at a channel would announce itself as a change.
_WRITES = flags.CREATE | flags.MODIFY | flags.MOVED_FROM | flags.MOVED_TO | flags.DELETE
_COARSEST_CLOCK = 2.0  # Of a file system's times.


class Watcher:
    def __init__(self, path: str) -> None:
        self._path = path
        self._last_read = time.time()
        self._events = INotify()
        try:
            self._events.add_watch(path, _WRITES)
        except OSError:
            self.close()
            raise

    def fileno(self) -> int:
        return int(self._events.fileno())

    def read(self, seconds: float) -> set[str]:
        since, self._last_read = self._last_read, time.time()
        events = self._events.read(seconds * 1000)
        names = {event.name for event in events}
        if any(event.wd < 0 for event in events):  # The kernel's queue overflowed.
            since = min(since, self._last_read)  # The clock may have been set back.
            names |= self._written_since(since - _COARSEST_CLOCK)
        return names

    def close(self) -> None:
        self._events.close()

    def _written_since(self, moment: float) -> set[str]:
        names = set()
        with suppress(OSError), os.scandir(self._path) as entries:
            for entry in entries:
                with suppress(OSError):
                    if entry.stat(follow_symlinks=False).st_ctime >= moment:
                        names.add(entry.name)
        return names
