"""Vacating a role with a note for whoever joins it next."""

from typing import TypedDict

from parley_client.store.home import Store


class HandedOver(TypedDict):
    channel: str
    role: str
    seq: int
    """Of the note."""
    unread: int
    tasks: list[int]


def handoff(store: Store, *, channel: str, role: str, sid: str, id: str, note: str) -> HandedOver:
    raise NotImplementedError
