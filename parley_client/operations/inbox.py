"""What waits for a session, across channels."""

from typing import TypedDict

from parley_client.errors import ParleyError
from parley_client.operations.membership import Seat, whoami
from parley_client.store.channel import open_channel
from parley_client.store.home import Store


class Mailbox(Seat):
    unread: int
    lastSeen: int
    """The `last_seen` that returns the unread messages."""


class Inbox(TypedDict):
    roles: list[Mailbox]
    unreadable: list[str]
    """Channels in which the session holds a role, but whose mail cannot be counted."""


def inbox(store: Store, *, sid: str, channel: str | None = None) -> Inbox:
    """Each role that the session holds. No read position moves."""
    found: Inbox = {"roles": [], "unreadable": []}
    for seat in whoami(store, sid=sid, channel=channel):
        try:
            with open_channel(store, seat["channel"]) as files:
                claim = files.roster.members.get(seat["role"])
                if claim and claim.sid == sid:  # It may have left since.
                    read = files.positions.of(claim).read
                    found["roles"].append({**seat, "unread": files.unread(claim), "lastSeen": read})
        except ParleyError:  # One planted symlink must not hide the other channels.
            if seat["channel"] not in found["unreadable"]:
                found["unreadable"].append(seat["channel"])
    return found
