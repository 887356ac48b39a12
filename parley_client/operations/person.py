"""The mail that waits for the person."""

from itertools import islice
from typing import TypedDict

from parley_client.operations import read_positions
from parley_client.store.channel import ChannelFiles, open_channel
from parley_client.store.claims import UNJOINED_PERSON
from parley_client.store.home import Store
from parley_client.store.records import Message
from parley_client.store.roster import Claim

_MOST_LISTED = 20
_EXCERPT = 200  # Characters.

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
    names_them = UNJOINED_PERSON.receives
    read = files.positions.of(files.roster.person).read
    newest = islice(files.transcript.select(names_them, read, newest_first=True), _MOST_LISTED)
    return {
        "questions": [_question(files.name, message) for message in newest][::-1],
        "unread": files.transcript.count(names_them, read),
        "lastSeen": read,
    }


def _question(channel: str, message: Message) -> Question:
    excerpt = " ".join(message["text"].lstrip()[: 4 * _EXCERPT].split())
    if len(excerpt) > _EXCERPT or len(message["text"].strip()) > 4 * _EXCERPT:
        excerpt = excerpt[: _EXCERPT - 1] + "…"
    return {
        "channel": channel,
        "seq": message["seq"],
        "ts": message["ts"],
        "from": message["from"],
        "excerpt": excerpt,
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
