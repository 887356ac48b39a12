"""Tells trio tasks when a channel's files change, whoever changed them."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Self

import trio

from parley_client import filewatch
from parley_client.errors import ParleyError
from parley_client.filewatch.polling import Poller
from parley_client.store.home import Store, channel_of


class Changes:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._folder = store.channels
        self._directory = -1
        # By lower-case name: on Windows and macOS, a file may be spelt unlike its channel.
        self._subscribers: dict[str, set[trio.Event]] = {}
        self._writing: list[str] = []
        self._followers: list[Callable[[str], None]] = []
        self.on_wait: Callable[[str], None] = lambda channel: None
        """Told of each channel that someone begins to wait on."""
        self._source: filewatch.Watcher | Poller
        self.why_polling: str | None = None

    def __enter__(self) -> Self:
        # Held open, so that no new directory can be given this one's inode.
        self._directory = self._folder.open_directory()
        try:
            self._source = filewatch.Watcher(self._folder.path)
        except OSError as error:
            self._source = Poller(self._folder.path, channel_of)
            self.why_polling = filewatch.explain(error)
        return self

    def __exit__(self, *exception: object) -> None:
        if not isinstance(self._source, Poller):
            self._source.close()
        os.close(self._directory)

    def is_in_place(self) -> bool:
        try:
            return os.path.samestat(os.lstat(self._folder.path), os.fstat(self._directory))
        except OSError:
            return False

    async def run(self) -> None:
        while True:
            if isinstance(self._source, Poller):
                await trio.sleep(self._source.pause)
            else:
                await trio.lowlevel.wait_readable(self._source.fileno())
            self.catch_up()

    def catch_up(self) -> None:
        """Announce what has changed by now."""
        names = self._source.read() if isinstance(self._source, Poller) else self._source.read(0)
        for channel in filter(None, map(channel_of, names)):
            if channel not in self._writing:
                self.announce(channel)

    @contextmanager
    def own_write(self, channel: str) -> Iterator[None]:
        """Announces it when it is done. Any sooner, readers would only contend with the writer."""
        self._writing.append(channel)
        try:
            yield
        finally:
            self._writing.remove(channel)
            self.announce(channel)

    @contextmanager
    def next_change(self, channel: str) -> Iterator[trio.Event]:
        """Enter this before looking at the channel, or a change in between would be missed."""
        event = trio.Event()
        subscribers = self._subscribers.setdefault(channel.lower(), set())
        subscribers.add(event)
        self.on_wait(channel)
        try:
            yield event
        finally:
            subscribers.remove(event)
            if not subscribers:
                del self._subscribers[channel.lower()]

    @contextmanager
    def each_change(self, follower: Callable[[str], None]) -> Iterator[None]:
        self._followers.append(follower)
        try:
            yield
        finally:
            self._followers.remove(follower)

    def announce(self, channel: str) -> None:
        with suppress(OSError, ParleyError):
            channel = self._store.spelling_of(channel)  # Followers keep state by its name.
        for follower in self._followers:
            follower(channel)
        for event in self._subscribers.get(channel.lower(), ()):
            event.set()
