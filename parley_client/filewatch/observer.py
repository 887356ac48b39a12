"""Watching on macOS and Windows, through watchdog's threads."""

import os
import socket
from contextlib import suppress

from watchdog import events
from watchdog.observers import Observer

# Not opening and closing: a look at a channel would announce itself as a change.
_WRITES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
]


class Watcher(events.FileSystemEventHandler):
    def __init__(self, path: str) -> None:
        self._names: set[str] = set()
        self._observer = Observer()
        # Sockets, since Windows can wait for nothing else together with sockets.
        self._hear, self._tell = socket.socketpair()
        self._tell.setblocking(False)
        try:
            self._observer.schedule(self, path, event_filter=_WRITES)
            self._observer.start()
        except OSError:
            self.close()
            raise

    def fileno(self) -> int:
        return self._hear.fileno()

    def read(self, seconds: float) -> set[str]:
        self._hear.settimeout(seconds)
        with suppress(TimeoutError, BlockingIOError):
            self._hear.recv(1 << 16)
        return {self._names.pop() for _ in range(len(self._names))}

    def close(self) -> None:
        if self._observer.is_alive():
            self._observer.stop()
            self._observer.join()
        self._hear.close()
        self._tell.close()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        for path in (event.src_path, event.dest_path):
            self._names.add(os.path.basename(os.fsdecode(path)))
        with suppress(BlockingIOError):  # It has been told enough.
            self._tell.send(b"!")
