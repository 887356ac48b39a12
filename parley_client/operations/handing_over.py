"""Vacating a role with a note for whoever joins it next.

The note is a message to the role, and so waits with its other unread mail. Tasks are held by the
role, so they need no moving. The note is stored first: a repeat finds it, and finishes the rest.
"""

from typing import TypedDict

from parley_client.errors import Fix, Fixable, ParleyError
from parley_client.operations.sending import clean_body
from parley_client.store import records
from parley_client.store.channel import ChannelFiles, open_channel
from parley_client.store.home import Store
from parley_client.store.names import check_name
from parley_client.store.records import Message
from parley_client.store.roster import HANDOFF_SID, HUMAN, NEVER, Claim, Roster
from parley_client.store.session_states import BLOCKED, GONE, LIMITED, UNKNOWN
from parley_client.wake import farewells
from parley_client.wake.states import session_states

# A session in one of these cannot hand over by itself.
_STUCK = (BLOCKED, LIMITED, GONE)


class HandedOver(TypedDict):
    channel: str
    role: str
    wake: str
    seq: int
    """Of the note."""
    unread: int
    """How many messages wait for the next holder, besides the note."""
    tasks: list[int]


def handoff(store: Store, *, channel: str, role: str, sid: str, id: str, note: str) -> HandedOver:
    check_name("role", role)
    check_name("session id", sid)
    records.check_id(id)
    if role == HUMAN:
        raise ParleyError(
            "usage", f"{HUMAN} is the person's own role. Give the `role` to be handed over."
        )
    note = clean_body(note)
    states = state_of_another_holder(store, channel, role, sid)
    with open_channel(store, channel, "write") as files:
        files.load_tasks()
        roster = files.roster
        holder, author = roster.members.get(role), _author(roster, role, sid)
        earlier = _earlier(files, role, author, id, note)
        if earlier and not (holder and _held_at(holder, earlier)):
            seq = earlier["seq"]
            roster.confirm()
        else:
            holder = _check_allowed(roster, role, sid, states)
            seq = earlier["seq"] if earlier else files.append(_record(author, role, note), id)
            if holder.sid != sid and states[holder] != GONE:
                farewells.owe(files, holder)
            roster.remove(holder, author, sid, note=seq)
        last = holder or roster.latest(role)
        result = _result(files, role, last, seq)
    farewells.deliver_if_no_daemon(store, channel)
    return result


def state_of_another_holder(store: Store, channel: str, role: str, sid: str) -> dict[Claim, str]:
    """Empty if there is none. Ask before locking the channel: a harness may be slow to answer."""
    holder = Roster(store, channel).members.get(role)
    if holder is None or holder.sid == sid:
        return {}
    return {holder: session_states(store, [holder])[0].state}


def unread_note(files: ChannelFiles, role: str, after_seq: int) -> Message | None:
    """The newest that was left for the role."""
    notes = files.transcript.select(
        lambda envelope: envelope.sid == HANDOFF_SID and role in envelope.to,
        after_seq,
        newest_first=True,
    )
    return next(notes, None)


def _record(author: str, role: str, note: str) -> records.Record:
    sender = {"ts": records.timestamp(), "from": author, "sid": HANDOFF_SID}
    return sender | {"text": note, "to": [role]}


def _author(roster: Roster, role: str, sid: str) -> str:
    """A teammate's note must not pass for the person's."""
    held = [claim.role for claim in roster.members.values() if claim.sid == sid]
    return role if role in held else next(iter(held), HUMAN)


def _earlier(files: ChannelFiles, role: str, author: str, key: str, note: str) -> Message | None:
    """A holder that repeats its hand-over is no longer the holder, so both names are tried."""
    for sender in dict.fromkeys((author, role)):
        message = files.transcript.with_id(sender, key)
        if message is None:
            continue
        is_same = (message["text"], message.get("to")) == (note, [role])
        if message["sid"] == HANDOFF_SID and (is_same or records.is_dropped(dict(message))):
            files.transcript.confirm()
            return message
        if sender == author or message["sid"] == HANDOFF_SID:
            raise ParleyError(
                "id_conflict",
                f"That `id` belongs to #{message['seq']}, which has other content. Use a new id.",
            )
    return None


def _held_at(holder: Claim, note: Message) -> bool:
    return (records.epoch_seconds(holder.since) or 0) <= (records.epoch_seconds(note["ts"]) or 0)


def _check_allowed(roster: Roster, role: str, sid: str, states: dict[Claim, str]) -> Claim:
    holder, channel = roster.members.get(role), roster.channel
    # Where the role stands in for a session id, the caller may be any plain shell.
    was_replaced = sid != role and roster.about_replacement(role, sid)
    if holder is None or holder.sid == sid or was_replaced:
        return roster.held_by(role, sid)
    state = states.get(holder, UNKNOWN)
    if state in _STUCK:
        return holder
    rule = "Another session can hand over only a role that is blocked, limited or gone."
    if state != UNKNOWN:
        author, text = _author(roster, role, sid), "Please hand over your role."
        raise Fixable(
            "role_active",
            f"{role} on {channel} is {state}. {rule}",
            Fix(
                "Ask it to:", {"channel": channel, "role": author, "to": role, "text": text}, "send"
            ),
        )
    seat: dict[str, str | int | bool] = {"channel": channel, "role": role}
    if holder.wake == NEVER:
        seat["wake"] = NEVER
    raise Fixable(
        "role_active",
        f"The state of {role} on {channel} is unknown. {rule} Ask it to hand over. If it is gone "
        f"and another harness is to have the role, hand over with its session id, {holder.sid}.",
        Fix("Only if its session is gone, have the next one run:", seat | {"force": True}, "join"),
    )


def _result(files: ChannelFiles, role: str, last: Claim | None, seq: int) -> HandedOver:
    unread = 0
    if last:
        read = files.positions.of_any([last])[0].read
        unread = files.transcript.count(lambda e: last.receives(e) and e.sid != HANDOFF_SID, read)
    return {
        "channel": files.name,
        "role": role,
        "wake": last.wake if last else NEVER,
        "seq": seq,
        "unread": unread,
        "tasks": [task.seq for task in files.tasks() if task.holder == role],
    }
