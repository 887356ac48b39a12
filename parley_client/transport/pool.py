"""What a router keeps between calls."""

import os
from typing import Generic, Protocol, TypeVar


class Closable(Protocol):
    def close(self) -> None: ...


T = TypeVar("T", bound=Closable)


class Pool(Generic[T]):
    """Safe to share between threads. Whoever takes an item has it alone."""

    def __init__(self) -> None:
        self._idle: list[tuple[int, T]] = []

    def take(self) -> T | None:
        try:
            while True:
                pid, item = self._idle.pop()
                # After a fork, parent and child would read each other's answers.
                if pid == os.getpid():
                    return item
        except IndexError:
            return None

    def put(self, item: T) -> None:
        self._idle.append((os.getpid(), item))

    def close(self) -> None:
        while item := self.take():
            item.close()
