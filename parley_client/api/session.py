"""One role's side of a conversation. The command line and the public `Channel` share it."""

import os
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

from parley_client.api import presence
from parley_client.errors import Fix, Fixable, ParleyError
from parley_client.harnesses import identity
from parley_client.store.names import check_name
from parley_client.store.roster import NEVER
from parley_client.trace import trace
from parley_client.transport.router import AnyRouter

# Each method imports its own operation, so that a command loads only the one that it runs.
if TYPE_CHECKING:
    from parley_client.operations.membership import Joined, Seat
    from parley_client.operations.receiving import Received
    from parley_client.operations.sending import Sent
    from parley_client.wake.sender import Report

# After these a write may or may not have been made, so a retry must name the same message.
IN_DOUBT = ("busy", "disk_full", "io_error", "daemon_unavailable")

# A cancelled wait lingers at most this long, and an idle one looks this often.
_SLICE = 1.0

R = TypeVar("R")


def new_id() -> str:
    return os.urandom(8).hex()


def unconfirmed(code: str, cause: str, key: str) -> Fixable:
    return Fixable(code, f"{cause}\nThe send is not confirmed.", Fix("Repeat it with", {"id": key}))


def cancellably(
    wait: Callable[[float | None], R | None],
    timeout: float | None,
    check_cancelled: Callable[[], None] | None,
) -> R | None:
    """`wait(timeout)`, in slices between which `check_cancelled` may raise."""
    if check_cancelled is None:
        return wait(timeout)
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    while True:
        check_cancelled()
        found = wait(max(0.0, min(_SLICE, deadline - time.monotonic())))
        if found is not None or time.monotonic() >= deadline:
            return found


def _is_last(page: "Received", limit: int, max_chars: int) -> bool:
    return not page["more"] or max_chars > 0 or len(page["messages"]) == limit


class Session:
    def __init__(self, router: AnyRouter, channel: str, role: str, sid: str | None) -> None:
        self.router = router
        self.channel = check_name("channel", channel)
        self.role = check_name("role", role)
        self.explicit_sid = sid
        self._identify(presence.harness_of_holder(router, channel, role))
        presence.announce(router, self.sid, self.choice.harness)

    def _identify(self, preferred_wake: str | None) -> None:
        self.choice = identity.choose(preferred_wake)
        detected = identity.session_id(self.explicit_sid, self.choice.harness)
        self.sid = check_name("session id", self.role if detected is None else detected)

    def join(self, wake: str, force: bool) -> "Joined":
        from parley_client.operations.membership import join

        self._identify(wake.lower())
        wake = presence.wake_type(self.router, wake.lower(), self.choice.harness, self.explicit_sid)
        if wake != NEVER:
            presence.announce(self.router, self.sid, self.choice.harness, joining=True)
        return self.router.call(
            join, channel=self.channel, role=self.role, sid=self.sid, wake=wake, force=force
        )

    def leave(self) -> "Seat":
        from parley_client.operations.membership import leave

        return self.router.call(
            leave, channel=self.channel, role=self.role, sid=self.sid, repeat=False
        )

    def send(
        self,
        text: str,
        key: str,
        *,
        to: list[str],
        broadcast: bool,
        ack: int | None,
        close: bool,
        expect_new: bool,
        last_seen: int | None,
        reply_to: int | None = None,
    ) -> "Sent":
        from parley_client.operations.sending import clean_body, send

        try:
            return self.router.call(
                send,
                channel=self.channel,
                role=self.role,
                sid=self.sid,
                id=key,
                text=clean_body(text),  # Here too, so that an oversized body is never transmitted.
                to=to,
                broadcast=broadcast,
                ack=ack,
                reply_to=reply_to,
                close=close,
                expect_new=expect_new,
                last_seen=last_seen,
            )
        except ParleyError as error:
            if error.code in IN_DOUBT:
                raise unconfirmed(error.code, error.message, key) from error
            raise

    def wake(self, sent: "Sent") -> list["Report"]:
        """The second half of a send. It cannot fail: the message is stored whatever happens."""
        if not sent["wakes"]:
            return []
        from parley_client.wake.sender import wake

        try:
            hangs = self.router.daemon_hangs
            return self.router.call(wake, channel=self.channel, seq=sent["seq"], take_over=hangs)
        except ParleyError as error:
            trace(f"wake: {error}")
            return []

    def receive(
        self, last_seen: int, *, limit: int = 0, max_chars: int = 0
    ) -> Iterator["Received"]:
        """Every page after `last_seen`, within the bounds. There is one, which may be empty."""
        from parley_client.operations.receiving import recv

        while True:
            page = self.router.call(
                recv,
                channel=self.channel,
                role=self.role,
                sid=self.sid,
                last_seen=last_seen,
                limit=limit,
                max_chars=max_chars,
            )
            yield page
            if _is_last(page, limit, max_chars):
                return
            last_seen, limit = page["messages"][-1]["seq"], max(0, limit - len(page["messages"]))

    def wait(
        self,
        last_seen: int | None,
        timeout: float | None,
        *,
        newer_than: int = 0,
        start: int | None = None,
        sender: str | None = None,
        limit: int = 0,
        max_chars: int = 0,
        check_cancelled: Callable[[], None] | None = None,
    ) -> Iterator["Received"]:
        """Like `receive`, once there is a message. No pages means that the time ran out."""
        from parley_client.operations.receiving import recv_wait

        def next_page(span: float | None) -> "Received | None":
            return self.router.wait(
                span,
                recv_wait,
                channel=self.channel,
                role=self.role,
                sid=self.sid,
                last_seen=last_seen,
                newer_than=newer_than,
                start=start,
                sender=sender,
                limit=limit,
                max_chars=max_chars,
            )

        stop_waiting = presence.show_waiting(self.router, self.channel, self.role)
        try:
            while page := cancellably(next_page, timeout, check_cancelled):
                yield page
                if _is_last(page, limit, max_chars):
                    return
                start, timeout, newer_than, sender = page["messages"][-1]["seq"], 0, 0, None
                limit = max(0, limit - len(page["messages"]))
        finally:
            stop_waiting()

    def sandbox_advice(self) -> str | None:
        """What to do, if this process is kept from writing to the store."""
        store = self.router.store
        return None if store is None or os.access(store.path, os.W_OK) else store.sandbox_advice()
