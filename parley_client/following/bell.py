"""Ends a blocking pause when a channel's files change. `changes` does the like for trio tasks."""

import time

from parley_client.following.watch import Watch
from parley_client.store.home import Store, channel_of


class Bell:
    """Only a shortcut: where the folder cannot be watched, each pause runs its full length.

    For one thread at a time. Keep it between waits: closing takes longer than a delivery.
    """

    def __init__(self, store: Store) -> None:
        self._path = store.channels.path
        self._watch: Watch | None = None

    def pause(self, channel: str, seconds: float) -> None:
        if self._watch is None:
            try:
                self._watch = Watch(self._path)
            except OSError:
                time.sleep(seconds)
            return  # A change just now was not seen.
        deadline = time.monotonic() + seconds
        while seconds > 0:
            if channel.lower() in (channel_of(name.lower()) for name in self._watch.read(seconds)):
                return
            seconds = deadline - time.monotonic()

    def close(self) -> None:
        if self._watch:
            self._watch.close()
