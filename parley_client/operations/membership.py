"""Claiming, vacating and listing roles."""

from contextlib import suppress
from typing import TypedDict

from parley_client.errors import Fix, Fixable, ParleyError
from parley_client.harnesses.table import WAKE_TYPES
from parley_client.operations.handing_over import state_of_another_holder, unread_note
from parley_client.operations.person import readers
from parley_client.store import daemon_record, sessions
from parley_client.store.channel import ChannelFiles, addressed_to, open_channel
from parley_client.store.home import ROSTER, Store
from parley_client.store.index import EnvelopeFilter
from parley_client.store.names import check_name
from parley_client.store.positions import Position
from parley_client.store.roster import HANDOFF_SID, HUMAN, Claim, Roster
from parley_client.store.session_states import GONE, STATES
from parley_client.store.tasks import CLAIMED
from parley_client.text.excerpts import excerpt
from parley_client.wake import farewells
from parley_client.wake.endpoints import Reach, reach
from parley_client.wake.states import RoleState, role_states

# Tasks that a join describes. It gives the seqs of all.
_MOST_DESCRIBED = 10


class Seat(TypedDict):
    channel: str
    role: str
    sid: str
    wake: str


class Takeover(TypedDict):
    unread: int
    lastSeen: int


Note = TypedDict(
    "Note",
    {
        "seq": int,
        "from": str,
        "excerpt": str,
        "unread": int,  # All the role's unread mail, of which the note is one.
        "lastSeen": int,  # The `last_seen` that returns it.
    },
)

HeldTask = TypedDict("HeldTask", {"seq": int, "from": str, "state": str, "excerpt": str})


class Joined(Seat, Reach):
    lastSeen: int
    takeover: Takeover | None
    handoff: Note | None
    """A hand-over's note that the role has not read."""
    tasks: list[HeldTask]
    """Those that the role holds, read or not. Only the first ten have an excerpt."""


class SeatInState(Seat, RoleState):
    pass


class Member(Reach, RoleState):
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
    store: Store,
    *,
    channel: str,
    role: str,
    sid: str,
    wake: str,
    force: bool = False,
    change_wake: bool = False,
) -> Joined:
    check_name("role", role)
    check_name("session id", sid)
    if wake not in WAKE_TYPES:
        raise ParleyError("usage", f"The wake type must be one of {', '.join(WAKE_TYPES)}.")
    states = state_of_another_holder(store, channel, role, sid) if force else {}
    with open_channel(store, channel, "create") as files:
        files.load_tasks()
        holder, former = files.roster.members.get(role), files.roster.latest(role)
        if holder and not force and not (change_wake and holder.wake != wake):
            sid = files.roster.held_by(role, sid).sid
        if former and former.wake != wake and (holder or not change_wake):
            raise _wake_immutable(channel, former, wake, is_held=holder is not None)
        if holder and holder.sid == sid:
            claim = holder
            files.roster.confirm()
        else:
            if holder and states.get(holder) != GONE and not _is_same_session(store, holder, sid):
                farewells.owe(files, holder)
            claim = _succeed(files, former, role, sid, wake, forced=holder is not None)
        position = files.positions.of(claim)
        takeover = _takeover(files, claim, position) if force and holder else None
        note, tasks = _note(files, claim, position), _tasks(files, role)
    store.sync_names()
    if force:
        farewells.deliver_if_no_daemon(store, channel)
    return {
        **seat_of(channel, claim),
        **reach(store, claim),
        "lastSeen": position.start,
        "takeover": takeover,
        "handoff": note,
        "tasks": tasks,
    }


def _wake_immutable(channel: str, former: Claim, wake: str, *, is_held: bool) -> Fixable:
    cause = f"{former.role} on {channel} has wake type {former.wake}, not {wake}."
    if not is_held:
        return Fixable("wake_immutable", cause, Fix("To change it, add", {"change_wake": True}))
    return Fixable(
        "wake_immutable",
        f"{cause} Only a vacant role's can change, by a join with `change_wake`. Its holder can "
        "vacate it, and so can you if it is blocked, limited or gone.",
        Fix("For that:", {"channel": channel, "role": former.role, "note": "NOTE"}, "handoff"),
    )


def _is_same_session(store: Store, holder: Claim, sid: str) -> bool:
    """One session can go by several sids."""
    keys = (sessions.endpoint_of(store, each, holder.wake).key for each in (holder.sid, sid))
    return len(set(keys)) == 1


def _succeed(
    files: ChannelFiles, former: Claim | None, role: str, sid: str, wake: str, *, forced: bool
) -> Claim:
    previous = files.roster.person if role == HUMAN else former
    before = files.positions.of_any([previous])[0] if previous else Position()
    claim = files.roster.claim(role, sid, wake, forced=forced)
    # What a waiting command showed to another session is not in this one's context.
    position = Position(claim.since, read=before.read, shown=before.read)
    if forced:
        position = _taken_over(files, claim, before)
        files.positions.advance_cursor(sid, position.start)
    files.positions.put(claim, position)
    files.positions.set_aside_all_but(files.roster.members)
    return claim


def _note(files: ChannelFiles, claim: Claim, position: Position) -> Note | None:
    message = unread_note(files, claim.role, position.read)
    return message and {
        "seq": message["seq"],
        "from": message["from"],
        "excerpt": excerpt(message["text"]),
        "unread": files.transcript.count(_from_others(claim), position.read),
        "lastSeen": position.read,
    }


def _tasks(files: ChannelFiles, role: str) -> list[HeldTask]:
    def start_of(seq: int) -> str:
        return excerpt(files.transcript.at(files.position_of(seq))["text"])

    held = [task for task in files.tasks() if task.holder == role]
    return [
        {
            "seq": task.seq,
            "from": task.sender,
            "state": task.state,
            "excerpt": start_of(task.seq) if place < _MOST_DESCRIBED else "",
        }
        for place, task in enumerate(held)
    ]


def described(joined: Joined) -> list[HeldTask]:
    return joined["tasks"][:_MOST_DESCRIBED]


def has_work(joined: Joined) -> bool:
    """No notice will come for a task that the role's last holder has read."""
    return any(task["state"] == CLAIMED for task in joined["tasks"])


def catch_up_from(joined: Joined) -> int:
    """The `last_seen` that brings a new holder all the role's unread mail."""
    waiting = (joined["takeover"], joined["handoff"])
    return min(
        (each["lastSeen"] for each in waiting if each and each["unread"]),
        default=joined["lastSeen"],
    )


def _from_others(claim: Claim) -> EnvelopeFilter:
    """The role's mail, without what its earlier sessions broadcast."""
    wanted = addressed_to(claim)
    return lambda each: (each.sender != claim.role or each.sid == HANDOFF_SID) and wanted(each)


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
        files.roster.remove(claim, role, claim.sid)
    _tell_senders(store, channel, role)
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
        roster.remove(claim, role, actor.sid)
    _tell_senders(store, channel, member)
    return seat_of(channel, claim)


def _tell_senders(store: Store, channel: str, role: str) -> None:
    """Of the tasks of a role that has just left. With no daemon, nobody else may ever look."""
    with suppress(OSError, ParleyError):
        with open_channel(store, channel) as files:
            if daemon_record.serving(store) or all(each.holder != role for each in files.tasks()):
                return
            seq = files.transcript.last_seq + 1
        from parley_client.wake import couriers, holders, sender  # Late: most roles hold none.

        holders.tell_senders(store, channel, couriers.Courier(couriers.SENDER))
        sender.wake(store, channel=channel, seq=seq)


def _removed_by(roster: Roster, member: str, role: str, sid: str) -> Claim | None:
    event = roster.removals.get(member, {})
    done = (event.get("byRole"), event.get("bySid")) == (role, sid)
    return roster.latest(member) if done else None


def members_list(store: Store, *, channel: str) -> Members:
    with open_channel(store, channel) as files:
        claims = readers(files)
        pairs = zip(claims, role_states(store, claims), strict=True)
        return {
            "members": [_member(files, claim, state) for claim, state in pairs],
            "damagedRosterLines": files.roster.damaged_lines,
        }


def _member(files: ChannelFiles, claim: Claim, state: RoleState) -> Member:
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
        **state,
    }


def members_wait(
    store: Store, *, channel: str, roles: list[str], state: str | None = None
) -> list[Seat] | None:
    """Wait until all the roles are held, and with `state`, until all are in it at once."""
    wanted = dict.fromkeys(check_name("role", role) for role in roles)
    if state not in (None, *STATES):
        raise ParleyError("usage", f"`state` must be one of {', '.join(STATES)}.")
    members = Roster(store, channel).members
    if not wanted.keys() <= members.keys():
        return None
    claims = [members[role] for role in wanted]
    if state is None:
        return [seat_of(channel, claim) for claim in claims]
    states = role_states(store, claims)
    if any(each["state"] != state for each in states):
        return None
    pairs = zip(claims, states, strict=True)
    seats: list[SeatInState] = [{**seat_of(channel, claim), **each} for claim, each in pairs]
    return [*seats]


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
