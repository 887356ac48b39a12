"""The mail that waits for the person."""

from itertools import islice
from typing import TypedDict

from parley_client.operations import read_positions
from parley_client.store.channel import ChannelFiles, open_channel
from parley_client.store.home import Store
from parley_client.store.records import Message
from parley_client.store.roster import Claim
from parley_client.text.excerpts import excerpt

_MOST_LISTED = 20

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
    person = files.roster.person
    names_them, read = person.is_named_in, files.positions.of(person).read
    newest = islice(files.transcript.select(names_them, read, newest_first=True), _MOST_LISTED)
    return {
        "questions": [_question(files.name, message) for message in newest][::-1],
        "unread": files.transcript.count(names_them, read),
        "lastSeen": read,
    }


def _question(channel: str, message: Message) -> Question:
    return {
        "channel": channel,
        "seq": message["seq"],
        "ts": message["ts"],
        "from": message["from"],
        "excerpt": excerpt(message["text"]),
    }


def readers(files: ChannelFiles) -> list[Claim]:
    """Those whose mail is counted: the members, and the person once a message has named them."""
    claims, person = list(files.roster.members.values()), files.roster.person
    if not person.joined and files.transcript.count(person.receives):
        claims.append(person)
    return claims


def person_read(store: Store, *, channel: str, seq: int) -> None:
    """The person has been shown their mail up to `seq`."""
    with open_channel(store, channel, "write") as files:
        read_positions.check_last_seen(files, seq)
        end = min(seq, files.transcript.last_seq)
        read_positions.record_shown(files, files.roster.person, 0, end, is_read=True)
