"""What waits for a session, across channels."""

from typing import TypedDict

from parley_client.errors import ParleyError
from parley_client.operations.membership import Seat, seat_of, whoami
from parley_client.operations.person import readers
from parley_client.store.channel import ChannelFiles, open_channel
from parley_client.store.home import ROSTER, Store
from parley_client.store.roster import HUMAN, PERSON_SIDS, Claim


class Mailbox(Seat):
    unread: int
    lastSeen: int
    """The `last_seen` that returns the unread messages."""


class Inbox(TypedDict):
    roles: list[Mailbox]
    unreadable: list[str]
    """Channels in which the session holds a role, but whose mail cannot be counted."""


def inbox(store: Store, *, sid: str, channel: str | None = None, person: bool = False) -> Inbox:
    """Each role that the session holds, and with `person` also `human`. No read position moves."""
    person = person or sid in PERSON_SIDS
    names = [seat["channel"] for seat in whoami(store, sid=sid, channel=channel)]
    if person:
        names = store.channel_names(ROSTER) if channel is None else [channel]
    found: Inbox = {"roles": [], "unreadable": []}
    for name in dict.fromkeys(names):
        try:
            with open_channel(store, name) as files:
                found["roles"] += [
                    _mailbox(files, claim)
                    for claim in readers(files)
                    if claim.sid == sid or (person and claim.role == HUMAN)
                ]
        except ParleyError:  # One planted symlink must not hide the other channels.
            found["unreadable"].append(name)
    return found


def _mailbox(files: ChannelFiles, claim: Claim) -> Mailbox:
    read = files.positions.of(claim).read
    return {**seat_of(files.name, claim), "unread": files.unread(claim), "lastSeen": read}
