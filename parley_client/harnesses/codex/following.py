"""Codex, for the daemon: one lasting connection to each app-server, which announces every change.

A server announces only its own threads. So the locks of the others are polled, and show when a
server or a terminal has opened or closed one.
"""

import socket
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import trio

from parley_client.harnesses.codex import app_server, state, statuses
from parley_client.harnesses.codex import home as homes
from parley_client.harnesses.codex.app_server import NoAnswer, Refused
from parley_client.harnesses.codex.websocket import WebSocket
from parley_client.harnesses.interfaces import Unreachable
from parley_client.store.session_states import GONE, UNKNOWN, SessionState
from parley_client.store.sessions import Endpoint

_POLL = 1.0
# A server that is killed may lose its connections before its locks.
_TIME_TO_DIE = 0.05

Tell = Callable[[Endpoint, SessionState], None]


async def follow(endpoints: Sequence[Endpoint], tell: Tell) -> None:
    by_server, lost = state.located(endpoints)
    for endpoint, unknown in lost.items():
        tell(endpoint, unknown)
    async with trio.open_nursery() as nursery:
        for (home, _), threads in by_server.items():
            nursery.start_soon(_Home(home, threads, tell).follow)
        await trio.sleep_forever()


class _Link:
    def __init__(self, stream: trio.SocketStream) -> None:
        self._stream = stream
        self._websocket = WebSocket()
        self._received: list[bytes] = []

    async def initialize(self) -> None:
        while not self._websocket.is_open:
            await self._receive()
        number, text = app_server.request("initialize", app_server.INITIALIZE)
        await self.send(text)
        while (answer := await self.next()).get("id") != number or "method" in answer:
            pass
        if isinstance(outcome := app_server.outcome(answer), Refused):
            raise outcome
        await self.send(app_server.INITIALIZED)

    async def send(self, text: str) -> None:
        self._websocket.send(text)
        await self._flush()

    async def next(self) -> dict[str, Any]:
        while not self._received:
            await self._receive()
        return app_server.parse(self._received.pop(0))

    async def _receive(self) -> None:
        await self._flush()
        self._received += self._websocket.feed(await self._stream.receive_some())

    async def _flush(self) -> None:
        if data := self._websocket.outgoing():
            with trio.CancelScope(shield=True, relative_deadline=state.TIMEOUT):  # No half frame.
                await self._stream.send_all(data)
                return
            raise NoAnswer("it timed out")


class _Home:
    def __init__(self, path: str, threads: dict[str, list[Endpoint]], tell: Tell) -> None:
        self._path, self._threads, self._tell = path, threads, tell
        self._told: dict[str, SessionState] = {}

    async def follow(self) -> None:
        while True:
            with suppress(Unreachable, NoAnswer, Refused, OSError, trio.BrokenResourceError):
                if connection := await trio.to_thread.run_sync(self._connect):
                    await self._listen(connection)
            if self._told:
                await trio.sleep(_TIME_TO_DIE)
            signs = self._signs()
            await self._ask(self._threads)
            await trio.sleep(_POLL)
            while self._needs_no_server() and self._signs() == signs:
                await trio.sleep(_POLL)

    def _connect(self) -> socket.socket | None:
        return state.connect(self._path, homes.not_closed(self._path, self._threads))

    def _needs_no_server(self) -> bool:
        return all(told.state == GONE or _is_off_server(told) for told in self._told.values())

    def _signs(self) -> object:
        """Changes when a thread is opened or closed, or a server starts."""
        with suppress(Unreachable, OSError):
            return homes.not_closed(self._path, self._threads), homes.stamp(self._path)
        return None

    async def _listen(self, connection: socket.socket) -> None:
        """Until the connection fails."""
        with connection, trio.socket.from_stdlib_socket(connection) as wrapped:
            link = _Link(trio.SocketStream(wrapped))
            with trio.move_on_after(state.TIMEOUT) as attempt:
                await link.initialize()
            if attempt.cancelled_caught:
                return
            await self._ask(self._threads)  # Only now, so that no change falls in between.
            while True:
                await self._hear_for_a_while(link)
                await self._ask(self._unsettled())

    async def _hear_for_a_while(self, link: _Link) -> None:
        deadline = trio.current_time() + _POLL
        while True:
            with trio.move_on_at(deadline) as waiting:
                message = await link.next()
            if waiting.cancelled_caught:
                return
            match message.get("method"), message.get("params"):
                case "thread/status/changed", {"threadId": str(thread), "status": status}:
                    if thread in self._threads:
                        await self._note(thread, statuses.of_status(status))
                case "turn/started", {"threadId": str(thread)}:
                    # Only subscribers get this. The server makes every client one of a subagent's
                    # thread, and we would keep that loaded for good.
                    _, text = app_server.request("thread/unsubscribe", {"threadId": thread})
                    await link.send(text)

    async def _note(self, thread: str, announced: SessionState | None) -> None:
        directory = self._told[thread].directory
        if announced is None or (self._told[thread].state == GONE and announced.state != GONE):
            await self._ask([thread])  # For the error, or the directory in which it was resumed.
        else:
            self._report(thread, announced._replace(since=time.time(), directory=directory))

    def _unsettled(self) -> list[str]:
        """Those whose next change the server may not announce, and that may have had one."""
        quiet = {each: told for each, told in self._told.items() if told.state in (GONE, UNKNOWN)}
        unclosed = homes.not_closed(self._path, quiet)
        return [
            thread
            for thread, told in quiet.items()
            if not (_is_off_server(told) if thread in unclosed else told.state == GONE)
        ]

    async def _ask(self, threads: Collection[str]) -> None:
        if threads:
            found = await trio.to_thread.run_sync(
                state.ask, self._path, threads, abandon_on_cancel=True
            )
            for thread, new in found.items():
                self._report(thread, new)

    def _report(self, thread: str, new: SessionState) -> None:
        if old := self._told.get(thread):
            if (old.state, old.detail) == (new.state, new.detail):
                if new.directory in ("", old.directory):
                    return
                new = new._replace(since=old.since)
            else:
                new = new._replace(since=new.since or time.time())
            new = new._replace(directory=new.directory or old.directory)
        self._told[thread] = new
        for endpoint in self._threads[thread]:
            self._tell(endpoint, new)


def _is_off_server(told: SessionState) -> bool:
    return told.detail == state.OFF_SERVER.detail
