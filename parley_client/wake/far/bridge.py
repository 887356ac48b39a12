"""A bridge behind PARLEY_SOCKET. It has no files to fall back on, so it keeps coming back."""

import os
import socket
import threading
import time
from contextlib import closing, suppress
from functools import partial
from typing import Any

import trio

from parley_client.harnesses.identity import Whereabouts
from parley_client.harnesses.interfaces import StateFollower
from parley_client.harnesses.table import Harness
from parley_client.store.session_states import GONE, SessionState
from parley_client.store.sessions import Endpoint
from parley_client.trace import trace
from parley_client.wake.branches import branch_at
from parley_client.wake.bridge import AskDaemon, Deliver, delivered_in_time
from parley_client.wake.far import names
from parley_client.wake.far.records import Report

# A link can die without closing. Each side sees that when a poll of this length is overdue.
_POLL = 10.0
_ANSWER_TIMEOUT = 5.0
_RETRY_INTERVAL = 1.0
# Neither a harness's start nor its exit should wait longer for a link that is down.
_BRIEFLY = 1.0
_WAIT_AFTER_ERROR = 5.0


class FarBridge:
    def __init__(
        self, ask_daemon: AskDaemon, key: str, deliver: Deliver, wake: str, session: str = ""
    ) -> None:
        """A hub has no `session`."""
        self._ask_daemon = ask_daemon
        self._deliver = deliver
        self._about = {"wake": wake, "session": session}
        self._key = key
        self._name = self._run = os.urandom(8).hex()
        # Counts our attachments, since a stalled link may deliver an earlier one's call late.
        self._link = 0
        self._state = SessionState()
        self._changed = trio.Event()
        self._reporting = threading.Lock()
        self._last_delivered = ""
        self._is_in_doubt = False
        """The daemon may not have heard of that delivery, and would then offer it again."""
        self.tried = trio.Event()
        """Set once the first attempt to attach is over."""

    def report(self, state: SessionState, run: str | None = None) -> None:
        """`run` is for a bridge that outlives its session's process."""
        if state.state == GONE or run not in (None, self._run):
            self._last_delivered = ""  # A resumed session is owed the same words again.
        self._state, self._run = state, run or self._run
        self._changed.set()

    async def first_state(self) -> None:
        """Before `run`, so that an ended session does not seem to be back for a moment."""
        with trio.move_on_after(_BRIEFLY):
            await self._changed.wait()

    async def first_attempt(self) -> None:
        """A join after this finds the session live, unless the link is down."""
        with trio.move_on_after(2 * _BRIEFLY):
            await self.tried.wait()

    async def run(self) -> None:
        while True:
            self._link += 1
            try:
                await self._serve()
            except ConnectionError as error:
                trace(f"bridge: not attached: {error}")
            self._is_in_doubt = True
            self.tried.set()
            await trio.sleep(_RETRY_INTERVAL)

    def close(self) -> None:
        """The session has ended. Unless the daemon hears that, it sees only a link that is down."""
        if self._state.state != GONE:
            self._state = SessionState(GONE, time.time(), directory=self._state.directory)
        for _ in range(2):  # A connection that was kept may have died since.
            with suppress(ConnectionError):
                self._send_report(_BRIEFLY)
                return

    async def attached(self, sessions: list[str] | None) -> None:
        """For a hub: those that the daemon wants served. None if another hub serves them."""

    async def _serve(self) -> None:
        """One attachment, from start to end."""
        while self._state.state == GONE:  # It may be resumed.
            await self._report()
            self.tried.set()
            await self._changed.wait()
        answer = await self._report(attach=True)
        await self.attached(answer and answer["sessions"])
        if answer is None:
            return
        self.tried.set()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._keep_reported)
            with suppress(ConnectionError):
                await self._poll()
            nursery.cancel_scope.cancel()

    async def _keep_reported(self) -> None:
        """Also with no change: a report may have been lost, or the git branch be another."""
        while True:
            with trio.move_on_after(_POLL):
                await self._changed.wait()
            with suppress(ConnectionError):
                await self._report()

    async def _poll(self) -> None:
        error = None
        while True:
            params = {"key": self._key, "bridge": self._name, "link": self._link, "error": error}
            ask = partial(
                self._ask_daemon, "far.next", params | {"timeout": _POLL}, _POLL + _ANSWER_TIMEOUT
            )
            match await trio.to_thread.run_sync(ask, abandon_on_cancel=True):
                case {"text": str(text)}:
                    error = await self._deliver_once(text)
                case {"text": None}:
                    error = None
                    if not self._is_in_doubt:  # The daemon has heard of the last delivery.
                        self._last_delivered = ""
                case _:  # The daemon has given us up, or is a new one.
                    return

    async def _deliver_once(self, text: str) -> str | None:
        is_known = self._is_in_doubt and text == self._last_delivered  # A repeat would differ.
        error = None if is_known else await delivered_in_time(self._deliver, text)
        self._last_delivered, self._is_in_doubt = "" if error else text, False
        return error

    async def _report(self, *, attach: bool = False) -> Any:
        self._changed = trio.Event()
        return await trio.to_thread.run_sync(
            self._send_report, _ANSWER_TIMEOUT, attach, abandon_on_cancel=True
        )

    def _send_report(self, timeout: float, attach: bool = False) -> Any:
        """One at a time, so that the last to arrive is the latest."""
        if not self._reporting.acquire(timeout=timeout):
            raise ConnectionError("an earlier report is still unanswered")
        try:
            params = {"key": self._key, "bridge": self._name, "link": self._link, "run": self._run}
            report = {"report": _as_report(self._state), "attach": attach}
            return self._ask_daemon("far.report", params | self._about | report, timeout)
        finally:
            self._reporting.release()


def _as_report(state: SessionState) -> Report:
    return {
        "state": state.state,
        "age": time.time() - state.since if state.since else None,
        "detail": state.detail,
        "machine": socket.gethostname(),
        "directory": state.directory,
        "branch": branch_at(state.directory) or "",
        "billing": state.billing,
        "runs_command": state.runs_command,
    }


async def carry(
    ask_daemon: AskDaemon, harness: Harness, session: str, place: Whereabouts, deliver: Deliver
) -> None:
    """Be the bridge of the session that started us, whose harness keeps a record of its state."""
    key = names.bridge_key(harness, place)
    with closing(FarBridge(ask_daemon, key, deliver, harness.name, session)) as bridge:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(bridge.run)
            await follow(harness, {Endpoint(harness.name, session, *place, time.time()): bridge})


async def follow(harness: Harness, bridges: dict[Endpoint, FarBridge]) -> None:
    """Have the bridges report what a harness's own records show on this machine."""
    follower: StateFollower | None = harness.module("following")
    waker = harness.module("waking") if not harness.bridge else None

    def tell(endpoint: Endpoint, state: SessionState) -> None:
        run = None
        with suppress(Exception):  # It has ended, or this harness does not show its runs.
            run = waker and waker.run_of(endpoint)
        bridges[endpoint].report(state.bounded(), run)

    while follower and bridges:
        try:
            await follower.follow(list(bridges), tell)
        except Exception as error:  # A harness's record may change shape, and waking goes on.
            trace(f"bridge: cannot follow {harness.name}: {error!r:.300}")
        for bridge in bridges.values():
            bridge.report(SessionState())
        await trio.sleep(_WAIT_AFTER_ERROR)
    await trio.sleep_forever()
