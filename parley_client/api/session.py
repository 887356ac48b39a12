"""One role's side of a conversation. The command line and the public `Channel` share it."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from parley_client.api import presence
from parley_client.errors import Fix, Fixable, ParleyError
from parley_client.harnesses import identity
from parley_client.store.names import check_name
from parley_client.store.roster import NEVER
from parley_client.trace import trace
from parley_client.transport.router import AnyRouter

# Each method imports its own operation, so that a command loads only the one that it runs.
if TYPE_CHECKING:
    from parley_client.operations.handing_over import HandedOver
    from parley_client.operations.membership import Joined, Seat
    from parley_client.operations.paging import Bounds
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


def unconfirmed(code: str, cause: str, key: str, what: str = "send") -> Fixable:
    return Fixable(
        code, f"{cause}\nThe {what} is not confirmed.", Fix("Repeat it with", {"id": key})
    )


@contextmanager
def repeatable(key: str, what: str = "send") -> Iterator[None]:
    """Around a write. If its outcome is in doubt, the error gives the id to repeat it with."""
    try:
        yield
    except ParleyError as error:
        if error.code in IN_DOUBT:
            raise unconfirmed(error.code, error.message, key, what) from error
        raise


def wake_for(router: AnyRouter, channel: str, seq: int) -> list["Report"]:
    """It cannot fail: the message is stored whatever happens."""
    from parley_client.wake.sender import wake

    try:
        return router.call(wake, channel=channel, seq=seq, take_over=router.daemon_hangs)
    except ParleyError as error:
        trace(f"wake: {error}")
        return []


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


def _rest_of(bounds: "Bounds", page: "Received") -> "Bounds | None":
    """The bounds for the next page, if one is to follow."""
    count = len(page["messages"])
    if not page["more"] or bounds.max_chars or bounds.max_bytes or count == bounds.limit:
        return None
    return bounds._replace(limit=max(0, bounds.limit - count), offset=0)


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
        trace(f"session id: {self.sid}{', as the role stands in' if detected is None else ''}")

    def join(self, wake: str, force: bool, change_wake: bool = False) -> "Joined":
        self._identify(asked := wake.lower())
        wake = presence.wake_type(self.router, asked, self.choice.harness, self.explicit_sid)
        try:
            return self._join(wake, force, change_wake)
        except ParleyError as error:
            may_be_never = error.code == "wake_immutable" and not change_wake
            if may_be_never and presence.may_fall_back(self.router, asked):
                with suppress(ParleyError):
                    return self._join(NEVER, force, change_wake)
            raise

    def _join(self, wake: str, force: bool, change_wake: bool) -> "Joined":
        from parley_client.operations.membership import join

        if wake != NEVER:
            presence.announce_join(self.router, self.sid, self.choice.harness, wake)
        joined = self.router.call(
            join,
            channel=self.channel,
            role=self.role,
            sid=self.sid,
            wake=wake,
            force=force,
            change_wake=change_wake,
        )
        if joined["wakeProblem"] and wake != NEVER and self.choice.harness and self.router.store:
            joined["wakeProblem"] = presence.own_problem(wake) or joined["wakeProblem"]
        # Here too, since the probe may have been the daemon's.
        trace(f"join: wake type {wake}, endpoint probe: {joined['wakeProblem'] or 'live'}")
        return joined

    def leave(self) -> "Seat":
        from parley_client.operations.membership import leave

        return self.router.call(
            leave, channel=self.channel, role=self.role, sid=self.sid, repeat=False
        )

    def handoff(self, note: str, key: str) -> "HandedOver":
        from parley_client.operations.handing_over import handoff
        from parley_client.operations.sending import clean_body

        with repeatable(key, "hand-over"):
            return self.router.call(
                handoff,
                channel=self.channel,
                role=self.role,
                sid=self.sid,
                id=key,
                note=clean_body(note),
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
        quiet: bool = False,
        task: bool = False,
        after: list[int] | None = None,
        done: int | None = None,
    ) -> "Sent":
        from parley_client.operations.sending import clean_body, send

        with repeatable(key):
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
                quiet=quiet,
                task=task,
                after=after,
                done=done,
            )

    def wake(self, sent: "Sent") -> list["Report"]:
        """The second half of a send."""
        return self.wake_for(sent["seq"]) if sent["wakes"] else []

    def wake_for(self, seq: int) -> list["Report"]:
        return wake_for(self.router, self.channel, seq)

    def receive(
        self,
        last_seen: int,
        bounds: "Bounds",
        *,
        skip_unread: bool = False,
        record: bool = True,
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
                skip_unread=skip_unread,
                record=record,
                **bounds._asdict(),
            )
            yield page
            if not (rest := _rest_of(bounds, page)):
                return
            last_seen, bounds = page["end"], rest

    def wait(
        self,
        last_seen: int | None,
        timeout: float | None,
        bounds: "Bounds",
        *,
        check_cancelled: Callable[[], None] | None = None,
        **conditions: Any,
    ) -> Iterator["Received"]:
        """Like `receive`, once there is a message. No pages means that the time ran out.

        `conditions` are the further arguments of `recv_wait`.
        """
        from parley_client.operations.receiving import recv_wait

        def next_page(span: float | None) -> "Received | None":
            return self.router.wait(
                span,
                recv_wait,
                channel=self.channel,
                role=self.role,
                sid=self.sid,
                last_seen=last_seen,
                limit=bounds.limit,
                max_chars=bounds.max_chars,
                max_bytes=bounds.max_bytes,
                **conditions,
            )

        stop_waiting = presence.show_waiting(self.router, self.channel, self.role)
        try:
            while page := cancellably(next_page, timeout, check_cancelled):
                yield page
                if not (rest := _rest_of(bounds, page)):
                    return
                bounds, timeout = rest, 0
                conditions |= {
                    "start": page["end"],
                    "newer_than": 0,
                    "sender": None,
                    "reply_to": None,
                }
        finally:
            stop_waiting()

    def sandbox_advice(self) -> str | None:
        """What to do, if this process is kept from writing to the store."""
        store = self.router.store
        return None if store is None or os.access(store.path, os.W_OK) else store.sandbox_advice()
