"""Claiming, vacating and listing roles."""

from typing import TypedDict

from parley_client.errors import Fix, Fixable, ParleyError
from parley_client.harnesses.table import WAKE_TYPES
from parley_client.operations.person import readers
from parley_client.store.channel import ChannelFiles, addressed_to, open_channel
from parley_client.store.home import ROSTER, Store
from parley_client.store.index import EnvelopeFilter
from parley_client.store.names import check_name
from parley_client.store.positions import Position
from parley_client.store.roster import HUMAN, Claim, Roster
from parley_client.wake.endpoints import Reach, reach


class Seat(TypedDict):
    channel: str
    role: str
    sid: str
    wake: str


class Takeover(TypedDict):
    unread: int
    lastSeen: int


class Joined(Seat, Reach):
    lastSeen: int
    takeover: Takeover | None


class Member(Reach):
    role: str
    sid: str
    wake: str
    owner: bool
    joinedAt: str
    """For a person who has not joined, when they were first addressed."""
    messageCount: int
    lastActivity: str
    unread: int


class Members(TypedDict):
    members: list[Member]
    damagedRosterLines: list[int]


def join(
    store: Store, *, channel: str, role: str, sid: str, wake: str, force: bool = False
) -> Joined:
    check_name("role", role)
    check_name("session id", sid)
    if wake not in WAKE_TYPES:
        raise ParleyError("usage", f"The wake type must be one of {', '.join(WAKE_TYPES)}.")
    with open_channel(store, channel, "create") as files:
        holder, former = files.roster.members.get(role), files.roster.latest(role)
        if holder and not force:
            sid = files.roster.held_by(role, sid).sid
        if former and former.wake != wake:
            raise ParleyError(
                "wake_immutable",
                f"{role} on {channel} has wake type {former.wake}, which cannot become {wake}. "
                "Join under another role.",
            )
        if holder and holder.sid == sid:
            claim = holder
            files.roster.confirm()
        else:
            previous = files.roster.person if role == HUMAN else former
            before = files.positions.of_any([previous])[0] if previous else Position()
            claim = files.roster.claim(role, sid, wake, forced=holder is not None)
            # What a waiting command showed to another session is not in this one's context.
            position = Position(claim.since, read=before.read, shown=before.read)
            if holder:
                position = _taken_over(files, claim, before)
                files.positions.advance_cursor(sid, position.start)
            files.positions.put(claim, position)
            files.positions.set_aside_all_but(files.roster.members)
        position = files.positions.of(claim)
        takeover = _takeover(files, claim, position) if force and holder else None
    store.sync_names()
    return {
        **seat_of(channel, claim),
        **reach(store, claim),
        "lastSeen": position.start,
        "takeover": takeover,
    }


def catch_up_from(joined: Joined) -> int:
    """The `last_seen` that brings a new holder all the role's unread mail."""
    takeover = joined["takeover"]
    return takeover["lastSeen"] if takeover and takeover["unread"] else joined["lastSeen"]


def _from_others(claim: Claim) -> EnvelopeFilter:
    """The role's mail, without what its earlier sessions broadcast."""
    wanted = addressed_to(claim)
    return lambda envelope: envelope.sender != claim.role and wanted(envelope)


def _taken_over(files: ChannelFiles, claim: Claim, before: Position) -> Position:
    """The role keeps its unread mail."""
    end = files.transcript.last_seq
    # A session that passed over its inheritance leaves that still unread.
    inherited = before.inherited if before.read == before.start else before.read
    oldest = next(files.transcript.select(_from_others(claim), before.read), None)
    read = oldest["seq"] - 1 if oldest else end
    return Position(claim.since, read=read, shown=read, start=end, inherited=inherited)


def _takeover(files: ChannelFiles, claim: Claim, position: Position) -> Takeover:
    """Worked out from the stored position, so that a repeated join reports the same."""

    def count(after_seq: int) -> int:
        return files.transcript.count(_from_others(claim), after_seq)

    inherited = count(position.inherited) - count(position.start)
    # A session that forces its own role, as a restart under the same id does, may have more.
    since = count(max(position.read, position.start))
    return {
        "unread": inherited + since,
        "lastSeen": position.read if since and not inherited else position.inherited,
    }


def leave(store: Store, *, channel: str, role: str, sid: str, repeat: bool = False) -> Seat:
    with open_channel(store, channel, "write") as files:
        if repeat and (gone := _removed_by(files.roster, role, role, sid)):
            files.roster.confirm()
            return seat_of(channel, gone)
        claim = files.roster.held_by(role, sid)
        files.roster.remove(claim, by=claim)
        return seat_of(channel, claim)


def members_remove(
    store: Store, *, channel: str, role: str, sid: str, member: str, repeat: bool = False
) -> Seat:
    check_name("role", member)
    with open_channel(store, channel, "write") as files:
        roster = files.roster
        actor = roster.held_by(role, sid)
        if role != roster.owner:
            raise ParleyError(
                "not_owner", f"Only the owner of {channel}, {roster.owner}, can remove a member."
            )
        if member == role:
            raise Fixable(
                "owner_not_removable",
                "The owner cannot be removed.",
                Fix("To vacate it:", {"channel": channel, "role": role}, "leave"),
            )
        if repeat and (gone := _removed_by(roster, member, role, sid)):
            roster.confirm()
            return seat_of(channel, gone)
        if member not in roster.members:
            raise ParleyError(
                "no_such_member",
                f"{member} is not a member of {channel}. Members: {', '.join(roster.members)}.",
            )
        claim = roster.members[member]
        roster.remove(claim, by=actor)
        return seat_of(channel, claim)


def _removed_by(roster: Roster, member: str, role: str, sid: str) -> Claim | None:
    event = roster.removals.get(member, {})
    done = (event.get("byRole"), event.get("bySid")) == (role, sid)
    return roster.latest(member) if done else None


def members_list(store: Store, *, channel: str) -> Members:
    with open_channel(store, channel) as files:
        return {
            "members": [_member(files, claim) for claim in readers(files)],
            "damagedRosterLines": files.roster.damaged_lines,
        }


def _member(files: ChannelFiles, claim: Claim) -> Member:
    last = next(files.transcript.select(claim.sent, newest_first=True), None)
    began = claim.ts if claim.joined else next(files.transcript.select(claim.receives))["ts"]
    return {
        "role": claim.role,
        "sid": claim.sid,
        "wake": claim.wake,
        "owner": claim.joined and claim.role == files.roster.owner,
        "joinedAt": began,
        "messageCount": files.transcript.count(claim.sent),
        "lastActivity": last["ts"] if last else began,
        "unread": files.unread(claim),
        **reach(files.store, claim),
    }


def members_wait(store: Store, *, channel: str, roles: list[str]) -> list[Seat] | None:
    wanted = dict.fromkeys(check_name("role", role) for role in roles)
    members = Roster(store, channel).members
    if not wanted.keys() <= members.keys():
        return None
    return [seat_of(channel, members[role]) for role in wanted]


def whoami(store: Store, *, sid: str, channel: str | None = None) -> list[Seat]:
    check_name("session id", sid)
    seats = []
    for name in store.channel_names(ROSTER) if channel is None else [channel]:
        try:
            members = Roster(store, name).members
        except ParleyError:
            if channel is not None:
                raise
            continue  # One planted symlink must not hide the other channels.
        seats += [seat_of(name, claim) for claim in members.values() if claim.sid == sid]
    return seats


def seat_of(channel: str, claim: Claim) -> Seat:
    return {"channel": channel, "role": claim.role, "sid": claim.sid, "wake": claim.wake}
