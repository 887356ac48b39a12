"""Tells trio tasks when a channel's files change, whoever changed them."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

import trio

from parley_client.errors import ParleyError
from parley_client.filewatch import Watcher
from parley_client.store.home import Store, channel_of


class Changes:
    def __init__(self, store: Store) -> None:
        self._folder = store.channels
        # By lower-case name: on Windows and macOS, a file may be spelt unlike its channel.
        self._subscribers: dict[str, set[trio.Event]] = {}
        self._writing: list[str] = []
        self._followers: list[Callable[[str], None]] = []

    def __enter__(self) -> Self:
        # Held open, so that no new directory can be given this one's inode.
        self._directory = self._folder.open_directory()
        try:
            self._watcher = Watcher(self._folder.path)
        except OSError as error:
            os.close(self._directory)
            raise ParleyError(
                "daemon_failed", f"Cannot watch {self._folder.path}: {error}."
            ) from error
        return self

    def __exit__(self, *exception: object) -> None:
        self._watcher.close()
        os.close(self._directory)

    def is_in_place(self) -> bool:
        try:
            return os.path.samestat(os.lstat(self._folder.path), os.fstat(self._directory))
        except OSError:
            return False

    async def run(self) -> None:
        while True:
            await trio.lowlevel.wait_readable(self._watcher.fileno())
            for channel in filter(None, map(channel_of, self._watcher.read(0))):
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
        for follower in self._followers:
            follower(channel)
        for event in self._subscribers.get(channel.lower(), ()):
            event.set()
