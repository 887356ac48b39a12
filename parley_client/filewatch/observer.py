"""Watching on macOS and Windows, through watchdog's threads.

Both systems drop events under load, and watchdog does not say when. So a thread of our own also
compares listings, slowly.
"""

import errno
import os
import socket
import threading
from collections.abc import Iterable
from contextlib import suppress

from watchdog import events
from watchdog.observers import Observer

from parley_client.filewatch.polling import Poller

# Not opening and closing: a look at a channel would announce itself as a change.
_WRITES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
]
# The least time between two listings, and so about how late a dropped event is made up for.
_SWEEP_INTERVAL = 2.0


class Watcher(events.FileSystemEventHandler):
    def __init__(self, path: str) -> None:
        path = _as_stored(os.path.realpath(path, strict=True))
        self._names: set[str] = set()
        self._observer = Observer()
        self._closed = threading.Event()
        self._sweeper = threading.Thread(target=self._sweep, args=[Poller(path, bool)], daemon=True)
        # Sockets, since Windows can wait for nothing else together with sockets.
        self._hear, self._tell = socket.socketpair()
        self._tell.setblocking(False)
        try:
            self._observer.schedule(self, path, event_filter=_WRITES)
            self._observer.start()
            self._sweeper.start()
        except OSError:
            self.close()
            raise
        except (SystemError, RuntimeError) as error:  # No stream from macOS, or no thread.
            self.close()
            raise OSError(errno.EIO, f"the system would not start a watch ({error})") from error

    def fileno(self) -> int:
        return self._hear.fileno()

    def read(self, seconds: float) -> set[str]:
        self._hear.settimeout(seconds)
        with suppress(TimeoutError, BlockingIOError):
            self._hear.recv(1 << 16)
        return {self._names.pop() for _ in range(len(self._names))}

    def close(self) -> None:
        self._closed.set()
        self._observer.stop()
        for thread in (self._observer, self._sweeper):
            if thread.is_alive():
                thread.join()
        self._hear.close()
        self._tell.close()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        paths = event.src_path, event.dest_path
        self._report([os.path.basename(os.fsdecode(path)) for path in paths])

    def _sweep(self, poller: Poller) -> None:
        while not self._closed.wait(max(_SWEEP_INTERVAL, poller.pause)):
            if names := poller.read():
                self._report(names)

    def _report(self, names: Iterable[str]) -> None:
        self._names.update(names)
        with suppress(BlockingIOError):  # It has been told enough.
            self._tell.send(b"!")


def _as_stored(path: str) -> str:
    """In the letter case that the file system keeps. watchdog drops events that differ from it."""
    parent, name = os.path.split(path)
    if not name:
        return path
    with suppress(OSError):
        if name not in (names := os.listdir(parent)):
            name = next((each for each in names if each.casefold() == name.casefold()), name)
    return os.path.join(_as_stored(parent), name)
