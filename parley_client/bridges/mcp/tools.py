"""The tools with which a role converses, and the list of all tools."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

import attrs
import trio

from parley_client.api import presence
from parley_client.api.outlook import caveat, outlook
from parley_client.api.reading import Reading
from parley_client.api.session import Session, new_id
from parley_client.bridges.mcp.history import Log, Search
from parley_client.bridges.mcp.team import Handoff, Release, Tasks, ToolCalls, inheritance
from parley_client.bridges.mcp.tool import (
    LOOKS,
    MAX_CHARS,
    Context,
    Effect,
    Tool,
    optional,
    those_set,
    told,
)
from parley_client.errors import ParleyError
from parley_client.harnesses import identity
from parley_client.harnesses.configuring import MCP_LONGEST_WAIT
from parley_client.operations.history import messages_log
from parley_client.operations.inbox import inbox
from parley_client.operations.membership import catch_up_from, described, has_work, members_list
from parley_client.operations.paging import Bounds
from parley_client.operations.sending import LONG_BODY
from parley_client.store.roster import NEVER
from parley_client.text import command_lines, task_advice

_LIMIT = 20
# A harness that calls tools from a script hands control back to its model after 30 seconds.
_WAIT_IN_A_SCRIPT = 25


@attrs.frozen
class Join:
    """Claim a role on a channel, which is created if need be."""

    EFFECT: ClassVar = Effect(destructive=True, idempotent=True)  # `force` ousts the holder.

    channel: str
    role: str
    force: bool = optional(False, "Take the role from a session that is gone")
    change_wake: bool = optional(False, "Take a vacant role that another kind of agent had")

    def run(self, context: Context) -> dict[str, Any]:
        session = context.session(self.channel, self.role)
        wake = identity.DETECT if identity.present() else NEVER
        joined = session.join(wake, self.force, change_wake=self.change_wake)
        then = "listen with recv's wait."
        if outlook(session, joined).will_be_woken:
            then = "carry on or end your turn: a notice will wake you."
        if has_work(joined):
            then = f"do your tasks. Afterwards, {then}"
        advice = f"Catch up once: recv with last_seen {catch_up_from(joined)}. Then {then}"
        lines = [advice, *inheritance(joined), caveat(session, joined)]
        return {**joined, "tasks": described(joined), "next": "\n".join(filter(None, lines))}


@attrs.frozen
class Send:
    """Send a message and wake its recipients. Give one of to, reply_to, ack, done and broadcast.
    To ask the person, send to the role human."""

    EFFECT: ClassVar = Effect()

    channel: str
    role: str
    text: str
    to: list[str] = attrs.field(factory=list, metadata={"description": "Roles"})
    reply_to: int | None = optional(None, "The seq that this answers")
    ack: int | None = optional(
        None, "The seq that this acknowledges, with a one-line text. It claims a task"
    )
    broadcast: bool = False
    close: bool = optional(False, "No reply is needed")
    quiet: bool = optional(False, "Wake nobody for this")
    id: str | None = optional(None, "A repeat with this key stores nothing new")
    task: bool = optional(False, "This is work: its recipient's, or the first's to ack it")
    after: list[int] = attrs.field(
        factory=list, metadata={"description": "Tasks that must be done before this task begins"}
    )
    done: int | None = optional(None, "The seq of your task that this ends")

    def run(self, context: Context) -> dict[str, Any]:
        session = context.session(self.channel, self.role)
        sent = session.send(
            self.text,
            new_id() if self.id is None else self.id,
            to=self.to,
            broadcast=self.broadcast,
            ack=self.ack,
            reply_to=self.reply_to,
            close=self.close,
            expect_new=False,
            last_seen=None,
            quiet=self.quiet,
            task=self.task,
            after=self.after,
            done=self.done,
        )
        return {"seq": sent["seq"]} | those_set(
            wakes=[those_set(**report) for report in session.wake(sent)],
            repeated=self.id is not None and sent["repeated"],
            dropped=sent["dropped"],
            task=sent["task"],
            freed=sent["freed"],
            notJoined=sent["absent"],
            members=sent["absent"] and sent["members"],
            next=sent["long"] and LONG_BODY,
        )


@attrs.frozen
class Recv:
    """Read the messages for your role, and mark them as read. From a script, print the whole
    result. Do not reply to a message that is closed. One that is replayed was in an earlier
    result: deal with it if you never saw that."""

    # Not read-only: a read ends the role's notices, and others see its unread count fall.
    EFFECT: ClassVar = Effect(idempotent=True)

    channel: str
    role: str
    last_seen: int = attrs.field(
        metadata={"description": "The last checkpoint that you have, or 0. Not a seq that you sent"}
    )
    wait: float = optional(
        0,
        f"Seconds to wait for a message, up to {MCP_LONGEST_WAIT}. Not needed if join said that a "
        f"notice will wake you. From a script, use {_WAIT_IN_A_SCRIPT} and repeat in a new script, "
        "or set its yield time above the wait. If it yields anyway, collect its result",
    )
    sender: str | None = optional(None, "Only this role's message ends the wait")
    limit: int = optional(_LIMIT, f"Default {_LIMIT}; 0 for all")
    max_chars: int = optional(MAX_CHARS, f"Default {MAX_CHARS}; 0 for all")
    offset: int = optional(0, "Characters to skip in the first message")
    skip_unread: bool = optional(False, "Give up older mail that you were never shown")

    def run(self, context: Context) -> dict[str, Any]:
        if not 0 <= self.wait <= MCP_LONGEST_WAIT:
            raise ParleyError("usage", f"wait is from 0 to {MCP_LONGEST_WAIT} seconds.")
        if self.sender is not None and not self.wait:
            raise ParleyError("usage", "sender says whom to wait for, so it needs wait.")
        # A harness cuts by bytes. A caller that chooses its own bound gets just that.
        max_bytes = command_lines.SHOWN_WHOLE if self.max_chars == MAX_CHARS else 0
        bounds = Bounds(self.limit, self.max_chars, max_bytes, self.offset)
        bounds.check()
        session = context.session(self.channel, self.role)
        reading = Reading(session, self.last_seen, for_a_model=True, skip_unread=self.skip_unread)
        reading.check()
        # A result is our only way to tell of missed mail, and its sender may be waiting too.
        if self.wait and not (self.offset or reading.missed):
            cancelled = trio.from_thread.check_cancelled
            pages = list(reading.wait(self.wait, bounds, cancelled, sender=self.sender))
            context.after_grace.append(partial(_give_notice, session))
        else:
            pages = list(reading.receive(bounds))
        if self.offset and (first := pages[0])["messages"]:
            seq = first["messages"][0]["seq"]
            if seq in first["replayedSeqs"]:
                first["replayedSeqs"].remove(seq)  # This part of it is new.
            elif not session.sandbox_advice():  # Where no read is recorded, we cannot tell.
                raise ParleyError(
                    "usage", f"You have not been shown the start of #{seq}. Leave offset out."
                )
        context.once_sent.append(reading.record)
        messages = [
            told(each) | those_set(replayed=each["seq"] in page["replayedSeqs"])
            for page in pages
            for each in page["messages"]
        ]
        stored = [each for page in pages for each in page["messages"]]
        about_tasks = task_advice.lines(self.role, stored, ToolCalls())
        return {"messages": messages, "checkpoint": reading.checkpoint} | those_set(
            remaining=reading.remaining,
            damagedLines=sorted({line for page in pages for line in page["damagedLines"]}),
            next="\n".join([*self._advice(reading, messages), *about_tasks]),
        )

    def _advice(self, reading: Reading, messages: list[dict[str, Any]]) -> Iterator[str]:
        for each in messages:
            if "cut" in each:
                seq, offset = each["seq"], self.offset + len(each["text"])
                rest = f"recv with last_seen {seq - 1} and offset {offset}"
                yield f"#{seq} is cut. For more of it, {rest}."
        if gap := reading.missed:
            first = gap["first"]
            yield f"You have not been shown #{first}: recv with last_seen {first - 1}."
        elif gap := reading.overflow:
            yield (
                f"This result is long enough to be cut, so #{gap['first']} and later stay unread: "
                f"recv with last_seen {gap['first'] - 1} and no max_chars."
            )
        elif reading.remaining:
            yield f"For the remaining messages, recv with last_seen {reading.checkpoint}."


def _give_notice(session: Session) -> None:
    """Of mail that is still unread after a wait, whose result the model may never have collected.

    The wait held the sender's notice back. With no daemon or bridge, nobody else would make it up.
    """
    last = session.router.call(messages_log, channel=session.channel, to=session.role, limit=1)
    for message in last["messages"]:
        session.wake_for(message["seq"])


@attrs.frozen
class Members:
    """A channel's roles, with their unread counts, whether they can be woken, and their state:
    idle, busy, blocked (waiting for the person), limited (out of quota), gone or unknown."""

    EFFECT: ClassVar = LOOKS

    channel: str

    def run(self, context: Context) -> dict[str, Any]:
        members = context.router.call(members_list, channel=self.channel)["members"]
        keys = ("role", "owner", "wake", "wakeable", "unread", "lastActivity")
        if_known = ("state", "since", "detail", "directory", "branch")
        shown = [
            {k: v for k, v in each.items() if k in keys or (k in if_known and v)}
            for each in members
        ]
        advice = [] if members else context.doubts_about(self.channel)
        return {"members": shown} | those_set(next="\n".join(advice))


@attrs.frozen
class Inbox:
    """Your roles on all channels, each with its unread count and the lastSeen that reads those."""

    EFFECT: ClassVar = LOOKS

    role: str | None = optional(None, "Only needed if a call without it is refused")

    def run(self, context: Context) -> dict[str, Any]:
        sid = presence.own_sid(context.router, context.sid, self.role)
        if sid is None:
            raise ParleyError("no_session", "This client has no session id. Give your role.")
        found = context.router.call(inbox, sid=sid)
        return {**found} if found["unreadable"] else {"roles": found["roles"]}


@attrs.frozen
class Leave:
    """Give up your role on a channel."""

    EFFECT: ClassVar = Effect(destructive=True, idempotent=True)

    channel: str
    role: str

    def run(self, context: Context) -> dict[str, Any]:
        return {**context.session(self.channel, self.role).leave()}


TOOLS: dict[str, type[Tool]] = {
    tool.__name__.lower(): tool
    for tool in (Join, Send, Recv, Members, Inbox, Leave, Search, Log, Tasks, Release, Handoff)
}
