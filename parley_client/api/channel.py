"""The public library. What is here is promised to keep working, so keep it small."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Self

from parley_client.api.across import Home, checked_limit, router_for
from parley_client.api.paging import log_pages
from parley_client.api.results import Member, Message, as_message
from parley_client.api.session import Session, cancellably, new_id
from parley_client.errors import ParleyError
from parley_client.operations.history import LOG_LIMIT, Log, messages_wait
from parley_client.operations.membership import members_list, members_wait
from parley_client.operations.receiving import Received


class Channel:
    """A channel, used as one role. Calls block, work from any thread, and raise `ParleyError`.

    The session id is `sid`, or else is found as the `parley` command finds it.
    """

    # Called now and then during a wait, which it ends by raising.
    _check_cancelled: Callable[[], None] | None = None

    def __init__(self, name: str, role: str, *, sid: str | None = None, home: Home = None) -> None:
        self._router = router_for(home)
        self._session = Session(self._router, name, role, sid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Release connections. The role stays joined."""
        self._router.close()

    def join(self, *, wake: str = "never", force: bool = False) -> int:
        """Claim the role. Returns the `last_seen` to start from."""
        return self._session.join(wake, force)["lastSeen"]

    def leave(self) -> None:
        self._session.leave()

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
    ) -> int:
        """Store a message durably and return its seq. A repeat with the same `id` stores none."""
        sent = self._session.send(
            text,
            new_id() if id is None else id,
            to=_roles(to),
            broadcast=broadcast,
            ack=ack,
            reply_to=reply_to,
            close=close,
            expect_new=expect_new,
            last_seen=last_seen,
        )
        self._session.wake(sent)
        return sent["seq"]

    def receive(self, last_seen: int, *, limit: int = 0, max_chars: int = 0) -> list[Message]:
        """The messages for this role after `last_seen`, without waiting. 0 is no bound."""
        return self._messages(self._session.receive(last_seen, limit=limit, max_chars=max_chars))

    def wait(
        self,
        last_seen: int,
        *,
        timeout: float | None = None,
        sender: str | None = None,
        limit: int = 0,
        max_chars: int = 0,
    ) -> list[Message]:
        """Like `receive`, once there is a message (from `sender`). Empty after `timeout`."""
        pages = self._session.wait(
            last_seen,
            _checked(timeout),
            sender=sender,
            limit=limit,
            max_chars=max_chars,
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
        """Anyone's messages: the last `limit`, or the first `limit` after a seq. 0 is no limit."""
        pages = log_pages(
            self._router,
            self._session.channel,
            checked_limit(limit),
            after,
            before=before,
            sender=sender,
            to=to,
            since=None if since is None else since.timestamp(),
        )
        return self._messages(pages)

    def follow(
        self, after: int, *, sender: str | None = None, to: str | None = None
    ) -> Iterator[Message]:
        """Every message after a seq, whoever it is for, as it arrives."""
        ts = None
        while True:
            for message in self._next_page(after, ts, sender, to):
                after, ts = message.seq, message.ts
                yield message

    def members(self) -> list[Member]:
        return [
            Member(
                role=m["role"],
                sid=m["sid"],
                wake=m["wake"],
                owner=m["owner"],
                unread=m["unread"],
                wakeable=m["wakeable"],
            )
            for m in self._router.call(members_list, channel=self._session.channel)["members"]
        ]

    def wait_for_members(self, roles: str | Iterable[str], *, timeout: float | None = None) -> bool:
        """True once all of `roles` are held, False after `timeout` seconds."""
        channel, wanted = self._session.channel, _roles(roles)
        seats = cancellably(
            lambda span: self._router.wait(span, members_wait, channel=channel, roles=wanted),
            _checked(timeout),
            self._check_cancelled,
        )
        return seats is not None

    def _next_page(
        self, after: int, ts: str | None, sender: str | None, to: str | None
    ) -> list[Message]:
        channel = self._session.channel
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


def _roles(roles: str | Iterable[str]) -> list[str]:
    return [roles] if isinstance(roles, str) else list(roles)


def _checked(timeout: float | None) -> float | None:
    if timeout is not None and not timeout >= 0:
        raise ParleyError("usage", "A timeout is 0 or more seconds, or None for no limit.")
    return None if timeout == float("inf") else timeout
