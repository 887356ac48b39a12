"""Codex: a notice is a user message to the session's thread, through the shared app-server.

Every notice makes its own connection, so a server that has restarted needs no special care.
"""

import os
import time

from parley_client.harnesses.codex import home as homes
from parley_client.harnesses.interfaces import Unreachable
from parley_client.store.sessions import Endpoint

# For each of the two attempts at the server, and for a whole delivery.
_ATTEMPT_TIMEOUT = 3.5
_TIMEOUT = 9.0
_GONE = "its Codex session is not open; it is noticed once the session is resumed"


def probe(endpoint: Endpoint) -> None:
    """Says nothing to the server: the first client to initialize names its originator."""
    home, thread = homes.locate(endpoint)
    is_open = homes.is_open(home, thread)
    if is_open is False:
        raise Unreachable(_GONE)
    if server := homes.connect(home, _ATTEMPT_TIMEOUT):
        with server:
            if not homes.is_open_elsewhere(home, thread, server):
                return
    if not is_open:
        raise Unreachable(_GONE)
    from parley_client.harnesses.codex import queueing

    queueing.check(home, _ATTEMPT_TIMEOUT)


def deliver(endpoint: Endpoint, text: str) -> None:
    deadline = time.monotonic() + _TIMEOUT
    home, thread = homes.locate(endpoint)
    if _deliver_by_server(home, thread, text):
        return
    # `codex queue` also accepts a message for a session that has ended.
    if not homes.is_open(home, thread):
        raise Unreachable(_GONE)
    from parley_client.harnesses.codex import queueing

    queueing.add(home, thread, text, deadline - time.monotonic())


def _deliver_by_server(home: str, thread: str, text: str) -> bool:
    """False if there is no shared server, or the thread is not loaded on it."""
    client_id = f"parley-{os.urandom(12).hex()}"
    for is_retry in (False, True):
        connection = homes.connect(home, _ATTEMPT_TIMEOUT)
        if connection is None:
            return False
        from parley_client.harnesses.codex import app_server

        try:
            with app_server.initialized(connection, _ATTEMPT_TIMEOUT) as server:
                if not (is_retry and server.has_heard(thread, client_id)):
                    server.say(thread, text, client_id)
            return True
        except app_server.Refused as error:
            if str(error).startswith("thread not found"):
                return False
            raise Unreachable(f"Codex refused the notice: {str(error)!r:.200}") from error
        except app_server.NoAnswer as error:
            silence = str(error)
    raise Unreachable(f"Codex's app-server did not answer: {silence}")
