"""What the public library returns. These fields are promised to stay."""

from dataclasses import dataclass

from parley_client.operations.tasks import Listed
from parley_client.store import records


@dataclass(frozen=True, kw_only=True)
class Message:
    """One message of a channel.

    Attributes:
        channel: The channel's name.
        seq: Its number in the channel, from 1.
        ts: When it was sent, in ISO 8601.
        sender: The role that sent it.
        sid: The id of the session that sent it.
        text: The body.
        to: The roles that it is for. Empty for a broadcast.
        closed: It needs no reply.
        reply_to: The seq that this reply or acknowledgement answers.
        ack: It is an acknowledgement.
        cut: How many characters `max_chars` took off the end of `text`.
        quiet: It raised no notice of its own.
        task: The seq of the task that it is, or that it tells of.
        task_state: That task's state when the message was read: as in `Task`, or "dropped".
    """

    channel: str
    seq: int
    ts: str
    sender: str
    sid: str
    text: str
    to: tuple[str, ...]
    closed: bool
    reply_to: int | None
    ack: bool
    cut: int
    quiet: bool = False
    task: int | None = None
    task_state: str | None = None


@dataclass(frozen=True, kw_only=True)
class Wake:
    """How a send went for one recipient that can be woken. The message is stored whatever it says.

    Attributes:
        role: The recipient.
        status: One of the words that `parley send` reports, such as "notified" or "unreachable".
        reason: Why it is unreachable, if it is.
        state: What its session is doing, as in `Member`.
        detail: More on that, if there is more.
    """

    role: str
    status: str
    reason: str | None
    state: str = "unknown"
    detail: str | None = None


@dataclass(frozen=True, kw_only=True)
class Member:
    """A role that is held.

    Attributes:
        role: Its name.
        sid: The id of the session that holds it.
        wake: Its wake type.
        owner: It was the first to join, and may remove others.
        unread: How many of its messages it has not read.
        wakeable: A notice would reach it now.
        state: What its session is doing: "idle", "busy", "blocked", "limited", "gone" or "unknown".
        since: When that began, in ISO 8601, if it is known.
        detail: More on its state, such as what it is blocked on.
        directory: Where its session works, if that is known.
        branch: The git branch there, if there is one.
    """

    role: str
    sid: str
    wake: str
    owner: bool
    unread: int
    wakeable: bool
    state: str = "unknown"
    since: str | None = None
    detail: str | None = None
    directory: str | None = None
    branch: str | None = None


@dataclass(frozen=True, kw_only=True)
class Task:
    """A message that was sent as work.

    Attributes:
        channel: The channel's name.
        seq: The message's.
        sender: The role that sent it.
        holder: The role whose task it is, if any.
        state: One of "waiting" (for other tasks), "open" (for a claim), "claimed" and "done".
        age: The seconds since it was sent.
        title: The start of its first line.
        waits_for: The tasks that must be done before it begins.
    """

    channel: str
    seq: int
    sender: str
    holder: str | None
    state: str
    age: int
    title: str
    waits_for: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Mailbox:
    """One role of a session.

    Attributes:
        channel: The channel's name.
        role: The role's name.
        unread: How many of its messages it has not read.
        last_seen: The `last_seen` that returns those.
    """

    channel: str
    role: str
    unread: int
    last_seen: int


@dataclass(frozen=True, kw_only=True)
class ChannelSummary:
    """A channel at a glance.

    Attributes:
        name: Its name.
        message_count: How many messages it holds.
        last_seq: The number of its last message, or 0.
        last_activity: The time of its last message, or else of its last join, in ISO 8601.
        unread: The count of unread messages, for every role that is held.
    """

    name: str
    message_count: int
    last_seq: int
    last_activity: str
    unread: dict[str, int]


def as_message(channel: str, stored: records.Message) -> Message:
    return Message(
        channel=channel,
        seq=stored["seq"],
        ts=stored["ts"],
        sender=stored["from"],
        sid=stored["sid"],
        text=stored["text"],
        to=tuple(stored.get("to", ())),
        closed=stored.get("closed", False),
        reply_to=stored.get("replyTo"),
        ack=stored.get("ack", False),
        cut=stored.get("cut", 0),
        quiet=stored.get("quiet", False),
        task=stored["task"]["seq"] if "task" in stored else None,
        task_state=stored["task"]["state"] if "task" in stored else None,
    )


def as_task(listed: Listed) -> Task:
    return Task(
        channel=listed["channel"],
        seq=listed["seq"],
        sender=listed["from"],
        holder=listed["holder"],
        state=listed["state"],
        age=listed["age"],
        title=listed["title"],
        waits_for=tuple(listed["waitsFor"]),
    )
