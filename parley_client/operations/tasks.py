"""Listing and reopening tasks."""

from typing import TypedDict

from parley_client.store.channel import ChannelFiles
from parley_client.store.home import Store

Listed = TypedDict(
    "Listed",
    {
        "channel": str,
        "seq": int,
        "from": str,
        "holder": str | None,
        "state": str,
        "age": int,  # Seconds since it was sent.
        "title": str,  # The start of its first line.
        "waitsFor": list[int],
    },
)


class Tasks(TypedDict):
    tasks: list[Listed]
    unreadable: list[str]


class Released(TypedDict):
    task: int
    seq: int
    """Of the message that tells of it, which `wake` should follow."""


def listed(files: ChannelFiles) -> list[Listed]:
    """The tasks that are not done."""
    return []


def tasks_list(store: Store, *, channel: str | None = None, done_too: bool = False) -> Tasks:
    raise NotImplementedError


def tasks_release(
    store: Store, *, channel: str, seq: int, role: str, sid: str, id: str
) -> Released:
    raise NotImplementedError
