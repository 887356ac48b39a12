"""A blocking client for the app-server's WebSocket. Its imports are slow: load it late.

It never starts or resumes a thread. Either would subscribe us to the thread's approval requests
and keep it loaded with nobody watching.
"""

import json
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from jsonrpc_base import ProtocolError, Request
from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, unix_connect

from parley_client.version import __version__

# One turn comes back whole, with the output of all its commands.
_LARGEST_ANSWER = 64 * 2**20


class Refused(Exception):
    """The server answered with an error. Most share one code, so only the text tells them apart."""


class NoAnswer(Exception):
    """The last request may or may not have taken effect."""


class AppServer:
    def __init__(self, connection: ClientConnection, deadline: float) -> None:
        self._connection = connection
        self._deadline = deadline

    def call(self, method: str, **params: object) -> Any:
        request = Request(method, params, str(uuid.uuid4()))
        self._connection.send(request.serialize())
        while (left := self._deadline - time.monotonic()) > 0:
            try:
                answer = json.loads(self._connection.recv(left))
                if answer.get("id") == request.msg_id and "method" not in answer:
                    return request.parse_response(answer)
            except ProtocolError as error:
                raise Refused(error.args[1] if error.args[1:] else error.args[0]) from error
            except (ValueError, AttributeError, RecursionError) as error:
                raise NoAnswer("it does not speak JSON-RPC") from error
        raise TimeoutError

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


@contextmanager
def initialized(connection: socket.socket, timeout: float) -> Iterator[AppServer]:
    """Takes over `connection`. All calls together get `timeout` seconds."""
    deadline = time.monotonic() + timeout
    try:
        with (
            connection,
            unix_connect(
                sock=connection,
                compression=None,
                open_timeout=timeout,
                ping_interval=None,
                close_timeout=0.1,
                max_size=_LARGEST_ANSWER,
            ) as websocket,
        ):
            server = AppServer(websocket, deadline)
            server.call(
                "initialize",
                clientInfo={"name": "parley", "version": __version__},
                capabilities={"experimentalApi": True},  # 0.147.0 lists turns only with this.
            )
            websocket.send(Request("initialized").serialize())
            yield server
    except TimeoutError as error:
        raise NoAnswer("it timed out") from error
    except (WebSocketException, ConnectionError, EOFError) as error:
        raise NoAnswer("it broke off the connection") from error
