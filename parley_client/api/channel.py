"""The public library. What is here is promised to keep working, so keep it small."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Self

from parley_client.api import arguments
from parley_client.api.across import Home, router_for
from parley_client.api.paging import log_pages
from parley_client.api.results import Member, Message, Task, Wake, as_message, as_task
from parley_client.api.session import Session, cancellably, new_id
from parley_client.api.tasks import release_task
from parley_client.operations.history import LOG_LIMIT, Log, messages_wait
from parley_client.operations.membership import members_list, members_wait
from parley_client.operations.paging import Bounds
from parley_client.operations.receiving import Received
from parley_client.operations.tasks import tasks_list


class Channel:
    """A channel, used as one role. Calls block, work from any thread, and raise `ParleyError`.

    Args:
        name: The channel's name.
        role: The role to act as. It must `join` before it sends or receives.
        sid: The session's id. By default PARLEY_ID, or the id of the agent's session in which this
            program runs, or else the role.
        home: The store's directory. By default PARLEY_HOME, or else `~/.parley`.
    """

    # Called now and then during a wait, which it ends by raising.
    _check_cancelled: Callable[[], None] | None = None

    def __init__(self, name: str, role: str, *, sid: str | None = None, home: Home = None) -> None:
        name, role = arguments.text("name", name), arguments.text("role", role)
        sid = arguments.optional_text("sid", sid)
        self._router = router_for(home)
        self._session = Session(self._router, name, role, sid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Release connections. The role stays joined."""
        self._router.close()

    def join(self, *, wake: str = "never", force: bool = False, change_wake: bool = False) -> int:
        """Claim the role. Returns the `last_seen` to start from.

        Args:
            wake: How the role is told of new mail: "never", "detect" for the agent's session in
                which this program runs, or that agent's name. A role keeps its first choice.
            force: Take the role from a session that is gone.
            change_wake: Let a vacant role have another `wake` than before.
        """
        wake = arguments.text("wake", wake)
        return self._session.join(wake, bool(force), change_wake=bool(change_wake))["lastSeen"]

    def leave(self) -> None:
        """Give up the role. Messages to it wait for whoever joins next."""
        self._session.leave()

    def handoff(self, note: str, *, id: str | None = None) -> None:
        """Give up the role. Whoever joins it next gets the note, its unread mail and its tasks.

        Args:
            note: What the next holder must know.
            id: A repeat with this key changes nothing.
        """
        self._session.handoff(arguments.text("note", note), _key(id))

    def send(
        self,
        text: str,
        *,
        to: str | Iterable[str] = (),
        broadcast: bool = False,
        ack: int | None = None,
        reply_to: int | None = None,
        close: bool = False,
        expect_new: bool = False,
        id: str | None = None,
        last_seen: int | None = None,
        quiet: bool = False,
        on_wake: Callable[[Wake], object] | None = None,
        task: bool = False,
        after: int | Iterable[int] = (),
        done: int | None = None,
    ) -> int:
        """Store a message durably and wake its recipients. Returns its seq.

        Give one of `to`, `broadcast` and `ack`, or `reply_to`, or `done`.

        Args:
            text: The body, of at most 8 MiB.
            to: A role, or several.
            broadcast: Send to every other role.
            ack: The seq of a message to acknowledge. `text` is then a status of one line.
            reply_to: The seq of the message that this answers. By default it goes to its sender.
            close: Mark the message as needing no reply.
            expect_new: Refuse if the channel is already in use.
            id: A key of your own. A repeat with the same key stores nothing, and returns the
                first seq.
            last_seen: The highest seq that you have read, which is then recorded as read.
            quiet: Raise no notice. It is read together with the next message that does.
            on_wake: Called before this returns, with a `Wake` for each recipient that can be woken.
            task: Mark it as work. It is its one recipient's, or the first to `ack` it claims it.
            after: The seq of a task, or several, that must be done before this one begins.
            done: The seq of a task that this message ends. It goes to that task's sender.
        """
        arguments.optional_function("on_wake", on_wake)
        sent = self._session.send(
            arguments.text("text", text),
            _key(id),
            to=arguments.roles("to", () if to is None else to),
            broadcast=bool(broadcast),
            ack=arguments.optional_number("ack", ack),
            reply_to=arguments.optional_number("reply_to", reply_to),
            close=bool(close),
            expect_new=bool(expect_new),
            last_seen=arguments.optional_number("last_seen", last_seen),
            quiet=bool(quiet),
            task=bool(task),
            after=arguments.numbers("after", () if after is None else after),
            done=arguments.optional_number("done", done),
        )
        for report in self._session.wake(sent):
            if on_wake:
                on_wake(Wake(**report))
        return sent["seq"]

    def receive(
        self, last_seen: int, *, limit: int = 0, max_chars: int = 0, skip_unread: bool = False
    ) -> list[Message]:
        """The messages for this role after `last_seen`, without waiting. They count as read.

        Args:
            last_seen: The highest seq that you have read, or 0.
            limit: Return at most this many messages. 0 is no limit.
            max_chars: Return about this many characters at most. A first message that is longer
                is cut, and its `cut` says by how much. 0 is no limit.
            skip_unread: Count all mail up to `last_seen` as read. Without this, a role that can be
                woken keeps as unread what it was never given.
        """
        pages = self._session.receive(
            arguments.number("last_seen", last_seen),
            _bounds(limit, max_chars),
            skip_unread=bool(skip_unread),
        )
        return self._messages(pages)

    def wait(
        self,
        last_seen: int,
        *,
        timeout: float | None = None,
        sender: str | None = None,
        reply_to: int | None = None,
        limit: int = 0,
        max_chars: int = 0,
    ) -> list[Message]:
        """Like `receive`, once there is a message. They count as read with your next `last_seen`.

        Args:
            last_seen: The highest seq that you have read, or 0.
            timeout: Return an empty list after this many seconds. By default there is no limit.
            sender: Only this role's message ends the wait. Others' are returned with it.
            reply_to: Only a reply to this seq ends the wait. An acknowledgement is no reply.
            limit: Return at most this many messages. 0 is no limit.
            max_chars: Return about this many characters at most. A first message that is longer
                is cut, and its `cut` says by how much. 0 is no limit.
        """
        pages = self._session.wait(
            arguments.optional_number("last_seen", last_seen),
            arguments.timeout(timeout),
            _bounds(limit, max_chars),
            sender=arguments.optional_text("sender", sender),
            reply_to=arguments.optional_number("reply_to", reply_to),
            check_cancelled=self._check_cancelled,
        )
        return self._messages(pages)

    def log(
        self,
        *,
        limit: int = LOG_LIMIT,
        after: int | None = None,
        before: int | None = None,
        sender: str | None = None,
        to: str | None = None,
        since: datetime | None = None,
    ) -> list[Message]:
        """Anyone's messages, oldest first. Nothing counts as read.

        Args:
            limit: Return the last this many, or with `after` the first. 0 is no limit.
            after: Only the messages after this seq.
            before: Only the messages before this seq.
            sender: Only this role's messages.
            to: Only the messages that reach this role.
            since: Only the messages from this time on.
        """
        pages = log_pages(
            self._router,
            self._session.channel,
            arguments.limit(limit),
            arguments.optional_number("after", after),
            before=arguments.optional_number("before", before),
            sender=arguments.optional_text("sender", sender),
            to=arguments.optional_text("to", to),
            since=arguments.moment("since", since),
        )
        return self._messages(pages)

    def follow(
        self, after: int, *, sender: str | None = None, to: str | None = None
    ) -> Iterator[Message]:
        """Every message after a seq, whoever it is for, as it arrives.

        Args:
            after: The seq to start after. 0 starts at the first message.
            sender: Only this role's messages.
            to: Only the messages that reach this role.
        """
        ts = None
        while True:
            for message in self._next_page(after, ts, sender, to):
                after, ts = message.seq, message.ts
                yield message

    def members(self) -> list[Member]:
        """The roles that are held now, in the order in which they joined."""
        return [
            Member(
                role=m["role"],
                sid=m["sid"],
                wake=m["wake"],
                owner=m["owner"],
                unread=m["unread"],
                wakeable=m["wakeable"],
                state=m["state"],
                since=m["since"],
                detail=m["detail"],
                directory=m["directory"],
                branch=m["branch"],
            )
            for m in self._router.call(members_list, channel=self._session.channel)["members"]
        ]

    def wait_for_members(
        self, roles: str | Iterable[str], *, timeout: float | None = None, state: str | None = None
    ) -> bool:
        """Wait until roles have joined. Returns whether they have.

        Args:
            roles: A role, or several.
            timeout: Return False after this many seconds. By default there is no limit.
            state: Also wait until all of them are in this state, such as "idle".
        """
        channel, wanted = self._session.channel, arguments.roles("roles", roles)
        state = arguments.optional_text("state", state)
        seats = cancellably(
            lambda span: self._router.wait(
                span, members_wait, channel=channel, roles=wanted, state=state
            ),
            arguments.timeout(timeout),
            self._check_cancelled,
        )
        return seats is not None

    def tasks(self, *, done_too: bool = False) -> list[Task]:
        """The channel's tasks that are not done, oldest first.

        Args:
            done_too: Also return those that are.
        """
        found = self._router.call(
            tasks_list, channel=self._session.channel, done_too=bool(done_too)
        )
        return [as_task(each) for each in found["tasks"]]

    def release_task(self, seq: int, *, id: str | None = None) -> None:
        """Reopen a task, so that another role can claim it.

        Args:
            seq: The task's.
            id: A repeat with this key changes nothing.
        """
        released = release_task(self._session, arguments.number("seq", seq), _key(id))
        self._session.wake_for(released["seq"])

    def _next_page(
        self, after: int, ts: str | None, sender: str | None, to: str | None
    ) -> list[Message]:
        channel, after = self._session.channel, arguments.number("after", after)
        sender, to = arguments.optional_text("sender", sender), arguments.optional_text("to", to)
        page = cancellably(
            lambda span: self._router.wait(
                span, messages_wait, channel=channel, after=after, after_ts=ts, sender=sender, to=to
            ),
            None,
            self._check_cancelled,
        )
        return self._messages([page] if page else [])

    def _messages(self, pages: Iterable[Received | Log]) -> list[Message]:
        channel = self._session.channel
        return [as_message(channel, each) for page in pages for each in page["messages"]]


def _key(id: str | None) -> str:
    return new_id() if id is None else arguments.text("id", id)


def _bounds(limit: int, max_chars: int) -> Bounds:
    return Bounds(arguments.limit(limit), arguments.number("max_chars", max_chars))
