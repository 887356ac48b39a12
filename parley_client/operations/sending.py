"""Appending a message."""

from typing import TypedDict

from parley_client.errors import ParleyError
from parley_client.operations import read_positions
from parley_client.operations.paging import is_long
from parley_client.operations.read_positions import Missed
from parley_client.store import records
from parley_client.store.channel import ChannelFiles, addressed_to, open_channel
from parley_client.store.home import Store
from parley_client.store.names import check_name
from parley_client.store.records import MAX_AFTER, PARLEY, Message, Record, TaskInfo
from parley_client.store.roster import HUMAN, NEVER, Claim

MAX_BODY = 8 << 20
LONG_BODY = (
    "The message is delivered, but an agent must read one this long in parts. Next time, put the "
    "text in a file and send its path."
)
_MAX_ACK = 200
_MAX_RECIPIENTS = 1000


class Sent(TypedDict):
    seq: int
    repeated: bool
    dropped: bool
    """The id is that of a dropped message, whose content can no longer be compared."""
    long: bool
    """A bounded read would cut it."""
    absent: list[str]
    """The recipients that are not members."""
    members: list[str]
    wakes: bool
    """Some member can be woken, so `wake` should follow."""
    unread: int
    """Messages for the sender after `last_seen`, if that was given."""
    missed: Missed | None
    """Those up to `last_seen` that the role was never shown."""
    shown: int
    """The last seq that the sender's role has been shown."""
    task: TaskInfo | None
    """The task that the message is, claims or finishes."""
    freed: list[int]
    """The tasks that waited only for the one that it finished."""


def body_too_large() -> ParleyError:
    return ParleyError(
        "body_too_large",
        f"The message is over the limit of {MAX_BODY >> 20} MiB. Put it in a file; send the path.",
    )


def clean_body(text: str) -> str:
    text = text.rstrip("\r\n")
    if not records.is_unicode(text):
        raise ParleyError("bad_body", "The message holds half of a surrogate pair.")
    if len(text.encode()) > MAX_BODY:
        raise body_too_large()
    if not text or text.isspace():
        raise ParleyError("empty_body", "The message is empty.")
    return text


def check_addressing(
    to: list[str] | None,
    broadcast: bool,
    ack: int | None,
    close: bool,
    expect_new: bool,
    reply_to: int | None = None,
    done: int | None = None,
) -> None:
    ways = [bool(to), broadcast, ack is not None].count(True)
    if ways > 1 or (not ways and reply_to is None and done is None):
        raise ParleyError(
            "usage", "Give exactly one of `to`, `broadcast` and `ack`, or `reply_to` or `done`."
        )
    others = {"close": close, "expect_new": expect_new, "reply_to": reply_to is not None}
    for name, is_given in others.items():
        if ack is not None and is_given:
            raise ParleyError("usage", f"`ack` cannot be combined with `{name}`.")
    if len(to or ()) > _MAX_RECIPIENTS:
        raise ParleyError("usage", f"The limit is {_MAX_RECIPIENTS} recipients. Use `broadcast`.")
    for role in to or ():
        check_name("recipient", role)


def check_task_options(
    task: bool,
    after: list[int] | None,
    done: int | None,
    *,
    ack: int | None,
    reply_to: int | None,
    close: bool,
    quiet: bool,
) -> None:
    if after and not task:
        raise ParleyError("usage", "`after` needs `task`.")
    if len(after or ()) > MAX_AFTER:
        raise ParleyError("usage", f"A task can come after at most {MAX_AFTER} others.")
    clashes = {
        ("task", "ack"): task and ack is not None,
        ("task", "close"): task and close,
        ("task", "done"): task and done is not None,
        ("done", "ack"): done is not None and ack is not None,
        ("done", "quiet"): done is not None and quiet,
        ("done", "reply_to"): done is not None and reply_to not in (None, done),
    }
    for (one, other), clash in clashes.items():
        if clash:
            raise ParleyError("usage", f"`{one}` cannot be combined with `{other}`.")


def send(
    store: Store,
    *,
    channel: str,
    role: str,
    sid: str,
    id: str,
    text: str,
    to: list[str] | None = None,
    broadcast: bool = False,
    ack: int | None = None,
    reply_to: int | None = None,
    close: bool = False,
    expect_new: bool = False,
    last_seen: int | None = None,
    quiet: bool = False,
    task: bool = False,
    after: list[int] | None = None,
    done: int | None = None,
) -> Sent:
    check_addressing(to, broadcast, ack, close, expect_new, reply_to, done)
    check_task_options(task, after, done, ack=ack, reply_to=reply_to, close=close, quiet=quiet)
    records.check_id(id)
    after = sorted(set(after or ()))
    if done is not None:
        reply_to = done
    content: Record = {"text": clean_body(text)}
    if ack is None:
        if to:
            content["to"] = to
        if broadcast:
            content["broadcast"] = True
        if reply_to is not None:
            content["replyTo"] = reply_to
        if close:
            content["closed"] = True
    else:
        content["text"] = _ack_text(ack, content["text"])
    if quiet:
        content["quiet"] = True

    with open_channel(store, channel, "write") as files:
        if task or done or (ack and files.transcript.is_about_a_task(ack)):
            files.load_tasks()
        earlier = files.transcript.with_id(role, id)
        # A session that has since lost its role may still learn what became of its send.
        claim = earlier and earlier["sid"] == sid and files.roster.latest(role, sid)
        claim = claim or files.roster.require(role, sid)
        if last_seen is not None:
            read_positions.check_last_seen(files, last_seen)
        answered = None
        freed: list[int] = []
        dropped = earlier is not None and records.is_dropped(dict(earlier))
        if earlier:
            if not dropped:
                _check_same(earlier, content, after if task else None, done)
            files.transcript.confirm()
            seq = earlier["seq"]
        else:
            if expect_new:
                _check_new(files, claim)
            if ack is not None:
                content |= _acknowledging(files, claim, ack)
            elif done is not None:
                freed = _mark_done(files, claim, content, done)
            elif reply_to is not None:
                request = files.position_of(reply_to)
                if not (to or broadcast):
                    content["to"] = [_sender_of(files, claim, request)]
            if task:
                _mark_task(files, content, after)
            answered = ack or reply_to
            envelope: Record = {"ts": records.timestamp(), "from": role, "sid": sid}
            if "task" in content:  # Ahead of the body, where `ChannelFiles.open` looks for it.
                envelope["task"] = content["task"]
            seq = files.append(envelope | content, id)
            if freed:
                files.free_due_tasks()
        read, missed = last_seen or 0, None
        if (read or answered) and files.roster.stands(claim):
            read, missed = _record_read(files, claim, read, answered)
        files.unlock()
        members = list(files.roster.members)
        message = files.transcript.as_message(seq, {"from": role} | content)
        stored = earlier or message
        return {
            "seq": seq,
            "repeated": earlier is not None,
            "dropped": dropped,
            "long": is_long(message),
            "absent": [
                each
                for each in dict.fromkeys(content.get("to", ()))
                if each not in members and each != HUMAN
            ],
            "members": members,
            "wakes": not (quiet or "quiet" in stored)
            and any(each.wake != NEVER for each in files.roster.members.values()),
            "unread": 0 if last_seen is None else files.transcript.count(addressed_to(claim), read),
            "missed": missed,
            "shown": files.positions.of(claim).shown,
            "task": stored.get("task"),
            "freed": freed,
        }


def _mark_task(files: ChannelFiles, content: Record, after: list[int]) -> None:
    from parley_client.operations import tasks  # Late, here and below: most messages are no task.

    content["task"] = tasks.new_event(files, after)
    if "waits" in content["task"]:
        content["quiet"] = True


def _mark_done(files: ChannelFiles, claim: Claim, content: Record, seq: int) -> list[int]:
    """Returns the tasks that this frees."""
    from parley_client.operations import tasks

    task, freed = tasks.finish(files, claim, seq)
    content["task"] = {"event": "done", "of": seq} | ({"more": True} if freed else {})
    content["to"] = _with(task.sender, content.get("to", []))  # A broadcast may miss the person.
    return freed


def _with(role: str, roles: list[str]) -> list[str]:
    return roles if role in roles else [*roles, role]


def _check_same(
    earlier: Message, content: Record, after: list[int] | None, done: int | None
) -> None:
    """`after` is None unless the message is a task."""
    info = earlier.get("task")
    was_after = info["after"] if info and info["event"] == "new" else None
    was_done = info["seq"] if info and info["event"] == "done" else None
    if info and was_done and "to" in content:  # A dropped task no longer names its sender.
        content = content | {
            "to": _with(info["from"] or earlier.get("to", [""])[-1], content["to"])
        }
    keys = ["text", "broadcast", "closed"]
    if not after:  # Else it is quiet if it had to wait.
        keys.append("quiet")
    # A recipient that was not given follows from the message that is answered.
    if "to" in content:
        keys.append("to")
    if "replyTo" in content or "ack" not in earlier:
        keys.append("replyTo")
    is_same_event = (was_after, was_done) == (after, done)
    if not is_same_event or any(earlier.get(key) != content.get(key) for key in keys):
        raise ParleyError(
            "id_conflict",
            f"That `id` belongs to #{earlier['seq']}, which has other content. Use a new id.",
        )


def _check_new(files: ChannelFiles, claim: Claim) -> None:
    """Each side may send an opener, but nobody has sent a second message."""
    senders = [
        (envelope.sender, envelope.sid)
        for envelope, usage in files.transcript.index.envelopes().items()
        for _ in range(min(usage.messages, 2))
    ]
    if files.transcript.count(claim.sent) or len(senders) > len(set(senders)):
        raise ParleyError(
            "channel_not_new",
            f"{files.name} is already in use. Choose another channel, or leave out `expect_new`.",
        )


def _ack_text(seq: int, status: str) -> str:
    if len(status) > _MAX_ACK or len(status.splitlines()) > 1:
        raise ParleyError(
            "bad_ack", f"An acknowledgement is one line of at most {_MAX_ACK} characters."
        )
    return f"{records.ACK_PREFIX}{seq}] {status}"


def _acknowledging(files: ChannelFiles, claim: Claim, seq: int) -> Record:
    """The acknowledgement's recipient, and its event if it claims a task."""
    position = files.position_of(seq)
    message = files.transcript.at(position)
    if "task" in message and message["task"]["event"] in records.OFFERS:
        from parley_client.operations import tasks

        return tasks.acknowledge(files, claim, seq)
    envelope = files.transcript.index.envelope_at(position)
    if envelope and claim.sent(envelope):
        raise ParleyError("bad_ack", f"#{seq} is your own message.")
    if not (envelope and envelope.sender and envelope.reaches(claim.role)):
        raise ParleyError("bad_ack", f"#{seq} is not addressed to {claim.role}.")
    if message["from"] == PARLEY:
        raise ParleyError("bad_ack", f"#{seq} is from Parley itself, and needs no acknowledgement.")
    if "ack" in message:
        raise ParleyError("bad_ack", f"#{seq} is itself an acknowledgement, and needs none.")
    return {"to": [check_name("recipient", message["from"])]}


def _sender_of(files: ChannelFiles, claim: Claim, position: int) -> str:
    envelope = files.transcript.index.envelope_at(position)
    if envelope is None or not envelope.sender or claim.sent(envelope):
        raise ParleyError(
            "bad_reply", "`reply_to` names no other role's message. Add `to` or `broadcast`."
        )
    if envelope.sender == PARLEY:
        raise ParleyError(
            "bad_reply",
            "`reply_to` names a message from Parley itself, which reads no reply. To write to a "
            "role about it, add `to` or `broadcast`.",
        )
    return check_name("recipient", envelope.sender)


def _record_read(
    files: ChannelFiles, claim: Claim, last_seen: int, answered: int | None
) -> tuple[int, Missed | None]:
    """Returns the seq up to which the sender claims to have read, and what it missed of that."""
    gap = read_positions.record_last_seen(files, claim, last_seen)
    read = files.positions.of(claim).read
    oldest = next(files.transcript.select(addressed_to(claim), read), None) if answered else None
    if oldest and oldest["seq"] == answered:  # It cannot have answered what it has not read.
        read_positions.record_shown(files, claim, read, answered, is_read=True)
        return _record_read(files, claim, max(last_seen, answered), None)
    return last_seen, gap
