"""The store's channels at a glance."""

from typing import TypedDict

from parley_client.errors import ParleyError
from parley_client.operations.person import readers
from parley_client.store.channel import ChannelFiles, open_channel
from parley_client.store.envelopes import any_envelope
from parley_client.store.home import ROSTER, TRANSCRIPT, Store


class Summary(TypedDict):
    channel: str
    messageCount: int
    lastSeq: int
    lastActivity: str
    """The time of the last message, or else of the last join."""
    unread: dict[str, int]
    """For every role that is held, and for the person once a message has named them."""


class Listing(TypedDict):
    channels: list[Summary]
    unreadable: list[str]


def channels_list(store: Store, *, only: list[str] | None = None) -> Listing:
    """Every channel, or those of `only` that exist."""
    listing: Listing = {"channels": [], "unreadable": []}
    names = {*store.channel_names(TRANSCRIPT), *store.channel_names(ROSTER)}
    for channel in sorted(names if only is None else names.intersection(only)):
        try:
            with open_channel(store, channel) as files:
                listing["channels"].append(_summary(files))
        except ParleyError:  # One planted symlink must not hide the other channels.
            listing["unreadable"].append(channel)
    return listing


def _summary(files: ChannelFiles) -> Summary:
    members = files.roster.members
    last = next(files.transcript.select(any_envelope, newest_first=True), None)
    joined = max((claim.ts for claim in members.values()), default="")
    return {
        "channel": files.name,
        "messageCount": files.transcript.count(any_envelope),
        "lastSeq": files.transcript.last_seq,
        "lastActivity": last["ts"] if last else joined,
        "unread": {claim.role: files.unread(claim) for claim in readers(files)},
    }
