"""The mail that waits for the person."""

from typing import TypedDict

from parley_client.store.channel import ChannelFiles
from parley_client.store.home import Store

Question = TypedDict(
    "Question", {"channel": str, "seq": int, "ts": str, "from": str, "excerpt": str}
)


class Questions(TypedDict):
    questions: list[Question]
    """The newest 20 at most, oldest first."""
    unread: int
    lastSeen: int
    """The `last_seen` that returns them all."""


def questions(files: ChannelFiles) -> Questions:
    """The unread messages that name `human` as a recipient, whether or not anyone has joined."""
    return {"questions": [], "unread": 0, "lastSeen": 0}


def person_read(store: Store, *, channel: str, seq: int) -> None:
    """The person has been shown their mail up to `seq`."""
    raise NotImplementedError
