"""Telling a task's sender that its holder is gone, or has left the task unfinished.

Every courier comes here before it takes notices. The word is a message to the sender, so it wakes
that role like any other. Its id names the *holding*, which is one claim's having one task. So it
is stored once, whoever notices, and a successor who goes too is news again.
"""

import math
import time
from binascii import crc32
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import NamedTuple

from parley_client.errors import ParleyError
from parley_client.store import records
from parley_client.store.channel import ChannelFiles, open_channel
from parley_client.store.claims import NOTE
from parley_client.store.home import Store
from parley_client.store.records import PARLEY, Message, Record
from parley_client.store.roster import HUMAN, Claim
from parley_client.store.session_states import GONE, IDLE, UNKNOWN, SessionState
from parley_client.store.tasks import CLAIMED, Task
from parley_client.text.command_lines import command
from parley_client.wake import excuses
from parley_client.wake.couriers import BRIDGE, SENDER, Courier
from parley_client.wake.mail import unread_mail
from parley_client.wake.states import BRIEFLY, is_bridged, session_states

# Seconds. A session whose bridge is being restarted seems gone for a moment.
_GONE_FOR = 5.0
# Longer than a pause between two turns.
_IDLE_FOR = 15.0
# For a successor to join a role that was handed over.
_VACANT_FOR = 60.0
# For another agent to answer the holder, for the holder to answer its notices, or for a command
# that it runs in the background. That may be a server, which never ends.
_UNANSWERED_FOR = 600.0
# Only the daemon learns of a change of state by itself, so a bridge asks this often.
_BRIDGE_INTERVAL = 3.0
# The holder's newest messages, among which one that awaits an answer is looked for.
_MOST_QUESTIONS = 20
# Each costs an fsync under the lock, and a send may be waiting for us.
_MOST_AT_ONCE = 20
# Beside a channel: when a sender first missed each holder's bridge.
_MISSED = ".missed"

# By store and session id: states that came with no time, dated when this process first saw them.
_first_seen: dict[tuple[str, str], SessionState] = {}


class Holding(NamedTuple):
    task: Task
    claim: Claim
    removal: Record | None
    """The roster's event, if the role has been vacated since."""

    @property
    def name(self) -> str:
        claim = crc32(ascii((self.claim.role, self.claim.since)).encode())
        # Only after a release can the same claim have the same task a second time.
        return f"{self.task.seq}-{self.task.changed if self.task.released else 0}-{claim:08x}"

    @property
    def vacated_by(self) -> object:
        return self.removal and self.removal.get("byRole")


class Lapse(NamedTuple):
    """Why a task is not being worked on."""

    kind: str
    what: str
    """It follows the holder's name in a sentence."""
    due: float
    """When it has lasted long enough to be told."""


def holdings(files: ChannelFiles) -> list[Holding]:
    found, roster = [], files.roster
    for task in files.tasks():
        if task.holder in roster.members:
            found.append(Holding(task, roster.members[task.holder], None))
        elif task.holder and (claim := roster.latest(task.holder)):
            removal = roster.removals.get(task.holder, {})
            given = files.transcript.at(files.position_of(task.seq, dropped_too=True))
            # A task for a role that was vacant already is waiting for somebody to join.
            if _time(removal) >= _time(given):
                found.append(Holding(task, claim, removal))
    return found


def states_of(
    store: Store, claims: Iterable[Claim], timeout: float | None = None
) -> dict[Claim, SessionState]:
    distinct = list(dict.fromkeys(claims))
    return dict(zip(distinct, session_states(store, distinct, timeout), strict=True))


def dated(store: Store, claim: Claim, state: SessionState) -> SessionState:
    """With a `since`, even if its harness gave none. For a process that lives long."""
    key = store.path, claim.sid
    if state.since or state.state == UNKNOWN:
        _first_seen.pop(key, None)
        return state
    first = _first_seen.get(key)
    since = first.since if first and first.state == state.state else time.time()
    _first_seen[key] = state = state._replace(since=since)
    return state


def _dated_by_senders(
    files: ChannelFiles, states: dict[Claim, SessionState]
) -> dict[Claim, SessionState]:
    """A sender does not stay to see whether a killed bridge comes back, so the next one looks."""
    folder, name = files.store.state, files.name + _MISSED
    before, now = folder.read_json(name), time.time()
    missed = {
        claim.sid: then if type(then := before.get(claim.sid)) is float and 0 < then < now else now
        for claim, state in states.items()
        if state.state == GONE and not state.since and is_bridged(claim.wake)
    }
    if missed != before:
        with suppress(OSError, ParleyError):
            folder.replace(name, records.encode(missed))
    return {c: each._replace(since=missed.get(c.sid, each.since)) for c, each in states.items()}


def absence(holding: Holding, state: SessionState) -> Lapse | None:
    """None if the holder's session is there, or may be."""
    if holding.removal is None:
        return Lapse(GONE, "is gone", state.since + _GONE_FOR) if state.state == GONE else None
    if holding.removal.get(NOTE):
        what = "was handed over, and nobody has joined it"
        return Lapse(GONE, what, _time(holding.removal) + _VACANT_FOR)
    return Lapse(GONE, "has left", 0)


def _idleness(files: ChannelFiles, claim: Claim, state: SessionState, task: int) -> Lapse | None:
    """Of an idle holder, whose oldest task is `task`."""
    position = files.positions.of(claim)
    since = state.since or position.shown_at
    if mail := unread_mail(files, claim):
        due = max(since, mail.newest_at) + _UNANSWERED_FOR
        return Lapse(IDLE, "is idle and does not read its mail", due)
    if position.read < task:  # It was sent quietly.
        return None
    unanswered = list(_unanswered(files, claim, task))
    if any(HUMAN in message.get("to", ()) for message in unanswered):
        return None  # The person may take any time.
    if not unanswered:
        excuse = excuses.of(files.store, files.name, claim.role)
        what = "has long been waiting for the lane" if excuse.waits else "has gone idle"
        pause = _UNANSWERED_FOR if state.runs_command else _IDLE_FOR
        return Lapse(IDLE, what, max(since + pause, excuse.until))
    what = f"has gone idle with no answer to its #{unanswered[0]['seq']}"
    return Lapse(IDLE, what, max(since + _IDLE_FOR, _time(unanswered[0]) + _UNANSWERED_FOR))


def _unanswered(files: ChannelFiles, claim: Claim, after: int) -> Iterator[Message]:
    """What the holder has said and heard nothing back on, newest first. Any may be a question."""
    transcript = files.transcript
    for said in islice(transcript.select(claim.sent, after, newest_first=True), _MOST_QUESTIONS):
        if not said.keys() & {"ack", "task", "quiet", "closed"}:
            heard = islice(transcript.select(claim.receives, said["seq"]), _MOST_QUESTIONS)
            if not any(_answers(each, said) for each in heard):
                yield said


def _answers(heard: Message, said: Message) -> bool:
    was_asked = heard["from"] in said.get("to", ()) or not said.get("to")
    # From an agent, an acknowledgement only promises an answer.
    return was_asked and ("ack" not in heard or heard["from"] == HUMAN)


def tell_senders(store: Store, channel: str, courier: Courier) -> float:
    """Call it without the channel's lock. Returns the seconds until it should be called again."""
    with open_channel(store, channel) as files:
        # Nobody needs word of what they did themselves.
        held = [h for h in holdings(files) if h.task.sender not in (h.claim.role, h.vacated_by)]
        if not held:
            return math.inf
        states = states_of(store, (each.claim for each in held if each.removal is None), BRIEFLY)
        if courier.kind == SENDER:
            states = _dated_by_senders(files, states)
        else:
            states = {claim: dated(store, claim, state) for claim, state in states.items()}
        lapses = list(_untold(files, held, states))
        last_seq = files.transcript.last_seq
        polls = courier.kind == BRIDGE and _is_party(files, held, courier)
    now = time.time()
    waits = [lapse.due - now for _, lapse in lapses if lapse.due > now]
    if due := [(holding, lapse) for holding, lapse in lapses if lapse.due <= now]:
        with open_channel(store, channel, "write") as files:
            # What has been sent meanwhile may be the task's end, or mail for its holder.
            standing, is_quiet = holdings(files), files.transcript.last_seq == last_seq
            for holding, lapse in due[:_MOST_AT_ONCE]:
                if holding in standing and (is_quiet or lapse.kind == GONE):
                    text, task = _word(channel, holding, lapse), holding.task
                    files.tell([task.sender], text, _key(holding, lapse), task.seq)
    return min([*waits, _BRIDGE_INTERVAL if polls else math.inf])


def _is_party(files: ChannelFiles, held: list[Holding], courier: Courier) -> bool:
    """Whether the courier serves a sender or a holder."""
    roles = {role for each in held for role in (each.task.sender, each.claim.role)}
    claims = filter(None, map(files.roster.members.get, roles))
    return any(courier.serves(files.store, claim) for claim in claims)


def _untold(
    files: ChannelFiles, held: list[Holding], states: dict[Claim, SessionState]
) -> Iterator[tuple[Holding, Lapse]]:
    # A holder that has handed out tasks of its own is waiting for them.
    leading = {task.sender for task in files.tasks() if task.holder != task.sender}
    oldest = {holding.claim: holding.task.seq for holding in reversed(held)}
    # Once for each holder, which may have a thousand tasks.
    idleness = cache(lambda claim: _idleness(files, claim, states[claim], oldest[claim]))
    for holding in held:
        task, claim, _ = holding
        state = states.get(claim, SessionState())
        if state.state == GONE and excuses.rests(files.store, files.name, claim.role, claim.sid):
            continue
        lapse = absence(holding, state)
        if state.state == IDLE and task.state == CLAIMED and claim.role not in leading:
            lapse = lapse or idleness(claim)
        if lapse and not files.has_told(_key(holding, lapse)):
            yield holding, lapse


def _key(holding: Holding, lapse: Lapse) -> str:
    return f"holder-{holding.name}-{lapse.kind}"


def tells_of_absence(message: Message) -> bool:
    return message["from"] == PARLEY and message.get("id", "").endswith(f"-{GONE}")


def _word(channel: str, holding: Holding, lapse: Lapse) -> str:
    task, role = holding.task, holding.claim.role
    if lapse.kind == IDLE:
        advice = f"Ask {role} to go on, or to end it with --done {task.seq}."
    elif task.sender == HUMAN:
        advice = f"It goes on if a session takes up the role {role}. `parley status` says how."
    else:
        advice = (
            f"It goes on if a session takes up the role {role}, which the person can see to. "
            f"`{command('members list', channel)}` shows whether one has."
        )
    release = command("tasks release", channel, task.seq, role=task.sender)
    return (
        f"{role} {lapse.what}, and your task #{task.seq} is not done. {advice} "
        f"Or reopen it for another role: {release}"
    )


def _time(record: Record | Message) -> float:
    ts = record.get("ts")
    return (records.epoch_seconds(ts) if isinstance(ts, str) else None) or 0
