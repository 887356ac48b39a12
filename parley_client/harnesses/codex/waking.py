"""Codex: a notice is a user message to the session's thread, through its app-server.

Every notice makes its own connection, so a server that has restarted needs no special care.
"""

import os
import time
from importlib import import_module

from parley_client.harnesses.codex import home as homes
from parley_client.harnesses.interfaces import Ended, Unreachable
from parley_client.store.sessions import Endpoint

# A server answers within milliseconds, and a sender must still be there for the retry.
_FIRST_ATTEMPT_TIMEOUT = 1.0
# What a server refuses, it may take a moment later.
_PAUSE_AFTER_REFUSAL = 0.2
# For any other attempt at the server, and for a whole delivery.
_ATTEMPT_TIMEOUT = 6.0
_TIMEOUT = 9.0
_GONE = "its Codex session is not open; it is noticed once the session is resumed"


def probe(endpoint: Endpoint) -> None:
    """Says nothing to the server: the first client to initialize names its originator."""
    home, thread = homes.locate(endpoint)
    is_open = homes.is_open(home, thread)
    if is_open is False:
        raise Ended(_GONE)
    if server := homes.connect(home, _ATTEMPT_TIMEOUT, thread):
        with server:
            if not homes.is_open_elsewhere(home, thread, server):
                return
    if not is_open:
        raise Ended(_GONE)
    from parley_client.harnesses.codex import queueing

    queueing.check(home, _ATTEMPT_TIMEOUT)


def deliver(endpoint: Endpoint, text: str) -> None:
    deadline = time.monotonic() + _TIMEOUT
    home, thread = homes.locate(endpoint)
    if _deliver_by_server(home, thread, text):
        return
    # `codex queue` also accepts a message for a session that has ended.
    if not homes.is_open(home, thread):
        raise Ended(_GONE)
    from parley_client.harnesses.codex import queueing

    queueing.add(home, thread, text, deadline - time.monotonic())


def run_of(endpoint: Endpoint) -> str | None:
    home, thread = homes.locate(endpoint)
    is_open = homes.is_open(home, thread)
    if is_open is False:
        raise Ended(_GONE)
    return f"{endpoint.key}@{homes.opened_at(home, thread):x}" if is_open else None


def preload() -> None:
    for name in ("app_server", "queueing", "state", "survey"):
        import_module(f"{__package__}.{name}")


def _deliver_by_server(home: str, thread: str, text: str) -> bool:
    """False if there is no server, or the thread is not loaded on it."""
    client_id = f"parley-{os.urandom(12).hex()}"
    for is_retry, timeout in ((False, _FIRST_ATTEMPT_TIMEOUT), (True, _ATTEMPT_TIMEOUT)):
        connection = homes.connect(home, timeout, thread)
        if connection is None:
            return False
        from parley_client.harnesses.codex import app_server

        try:
            with app_server.initialized(connection, timeout) as server:
                if not (is_retry and server.has_heard(thread, client_id)):
                    server.say(thread, text, client_id)
            return True
        except app_server.Refused as error:
            if str(error).startswith("thread not found"):
                return False
            failure = f"Codex refused the notice: {str(error)!r:.200}"
            if not is_retry:
                time.sleep(_PAUSE_AFTER_REFUSAL)
        except app_server.NoAnswer as error:
            failure = f"Codex's app-server did not answer: {error}"
    raise Unreachable(failure)
