"""Ends a blocking pause when a channel's files change. `changes` does the like for trio tasks."""

import time
from contextlib import suppress
from weakref import WeakSet

from parley_client.following.watch import Watch
from parley_client.store.home import Store, channel_of

# Linux gives a user 128 watchers in all, and without one the daemon cannot start.
_MOST_WATCHING = 8
_watching: "WeakSet[Bell]" = WeakSet()


class Bell:
    """Only a shortcut: where the folder cannot be watched, each pause runs its full length.

    For one thread at a time. Keep it between waits: closing takes longer than a delivery.
    """

    def __init__(self, store: Store) -> None:
        self._path = store.channels.path
        self._watch: Watch | None = None

    def pause(self, channel: str, seconds: float) -> None:
        if self._watch is None:
            _watching.add(self)
            if len(_watching) <= _MOST_WATCHING:
                with suppress(OSError):
                    self._watch = Watch(self._path)
            if self._watch is None:
                _watching.discard(self)
                time.sleep(seconds)
            return  # A change just now was not seen.
        deadline = time.monotonic() + seconds
        while seconds > 0:
            if channel.lower() in (channel_of(name.lower()) for name in self._watch.read(seconds)):
                return
            seconds = deadline - time.monotonic()

    def close(self) -> None:
        _watching.discard(self)
        if self._watch:
            self._watch.close()
