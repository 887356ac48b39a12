"""The app-server's JSON-RPC, and a blocking client for it. Its imports are slow: load it late.

We never start or resume a thread. Either would subscribe us to the thread's approval requests
and keep it loaded with nobody watching.
"""

import json
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any, Protocol

from jsonrpc_base import ProtocolError, Request

from parley_client.harnesses.codex.websocket import WebSocket
from parley_client.version import __version__

INITIALIZE = {
    "clientInfo": {"name": "parley", "version": __version__},
    "capabilities": {"experimentalApi": True},  # 0.147.0 lists turns only with this.
}
INITIALIZED = Request("initialized").serialize()
# The server refuses requests once 128 are waiting.
_MOST_AT_ONCE = 32
_ids = count(1)


class Refused(Exception):
    """The server answered with an error. Most share one code, so only the text tells them apart."""


class NoAnswer(Exception):
    """The last request may or may not have taken effect."""


def request(method: str, params: object) -> tuple[int, str]:
    """A new id, and the text to send."""
    number = next(_ids)
    return number, Request(method, params, number).serialize()


def parse(text: str | bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(message := json.loads(text), dict):
            return message
    raise NoAnswer("it does not speak JSON-RPC")


def outcome(answer: dict[str, Any]) -> Any:
    """Its result, or else a `Refused`."""
    try:
        return Request(msg_id=answer.get("id")).parse_response(answer)
    except ProtocolError as error:
        return Refused(error.args[1] if error.args[1:] else error.args[0])
    except AttributeError as error:
        raise NoAnswer("it does not speak JSON-RPC") from error


class Connection(Protocol):
    def send(self, text: str, /) -> None: ...

    def recv(self, timeout: float, /) -> str | bytes: ...


class AppServer:
    def __init__(self, connection: Connection, deadline: float) -> None:
        self._connection = connection
        self._deadline = deadline

    def call(self, method: str, **params: object) -> Any:
        [result] = self.call_each(method, [params])
        if isinstance(result, Refused):
            raise result
        return result

    def call_each(self, method: str, calls: Sequence[object]) -> list[Any]:
        """The `outcome` for each of these parameters. The server works on several at once."""
        outcomes = []
        for start in range(0, len(calls), _MOST_AT_ONCE):
            requests = dict(request(method, each) for each in calls[start : start + _MOST_AT_ONCE])
            for text in requests.values():
                self._connection.send(text)
            answers: dict[int, Any] = {}
            while len(answers) < len(requests):
                answer = parse(self._connection.recv(_left(self._deadline)))
                number = answer.get("id")
                if isinstance(number, int) and number in requests and "method" not in answer:
                    answers[number] = outcome(answer)
            outcomes += [answers[number] for number in requests]
        return outcomes

    def say(self, thread: str, text: str, client_id: str) -> None:
        """Starts a turn on an idle thread, and steers the turn of an active one."""
        # No other field: a model, directory or sandbox given here would stay with the thread.
        message = [{"type": "text", "text": text}]
        self.call("turn/start", threadId=thread, input=message, clientUserMessageId=client_id)

    def has_heard(self, thread: str, client_id: str) -> bool:
        """The server never drops a repeated client id, so a retry has to look first."""
        try:
            # Not `thread/items/list`, which older versions lack.
            page = self.call(
                "thread/turns/list",
                threadId=thread,
                limit=2,
                sortDirection="desc",
                itemsView="full",
            )
        except Refused:  # As it is before a thread's first message.
            return False
        return json.dumps({"clientId": client_id})[1:-1] in json.dumps(page)


class _Blocking:
    def __init__(self, connection: socket.socket, deadline: float) -> None:
        self._socket, self._deadline = connection, deadline
        self._websocket = WebSocket()
        self._received: list[bytes] = []
        while not self._websocket.is_open:
            self._receive(_left(deadline))

    def send(self, text: str) -> None:
        self._websocket.send(text)
        self._flush(_left(self._deadline))

    def recv(self, timeout: float) -> bytes:
        deadline = time.monotonic() + timeout
        while not self._received:
            self._receive(_left(deadline))
        return self._received.pop(0)

    def close(self) -> None:
        """Or the server logs a warning."""
        self._websocket.close()
        with suppress(OSError):
            self._flush(0)

    def _receive(self, timeout: float) -> None:
        self._flush(timeout)
        self._received += self._websocket.feed(self._socket.recv(2**16))

    def _flush(self, timeout: float) -> None:
        self._socket.settimeout(timeout)
        if data := self._websocket.outgoing():
            self._socket.sendall(data)


def _left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return left


@contextmanager
def initialized(connection: socket.socket, timeout: float) -> Iterator[AppServer]:
    """Takes over `connection`. All calls together get `timeout` seconds."""
    deadline = time.monotonic() + timeout
    try:
        with connection:
            websocket = _Blocking(connection, deadline)
            try:
                server = AppServer(websocket, deadline)
                server.call("initialize", **INITIALIZE)
                websocket.send(INITIALIZED)
                yield server
            finally:
                websocket.close()
    except TimeoutError as error:
        raise NoAnswer("it timed out") from error
    except ConnectionError as error:
        raise NoAnswer("it broke off the connection") from error
