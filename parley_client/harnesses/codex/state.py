"""Codex: a thread's lock shows whether it is open, and its app-server what it is doing."""

import socket
from collections.abc import Collection, Sequence
from contextlib import suppress

from parley_client.harnesses.codex import home as homes
from parley_client.harnesses.codex.statuses import CLOSED
from parley_client.harnesses.interfaces import Unreachable
from parley_client.store.session_states import SessionState
from parley_client.store.sessions import Endpoint

OFF_SERVER = SessionState(detail="its Codex session is not on the shared app-server")

# For all that one server is asked. It answers within milliseconds.
TIMEOUT = 2.0

# A home, and the one thread of a server that is not the shared one.
_Server = tuple[str, str]


def read(endpoints: Sequence[Endpoint], timeout: float | None = None) -> list[SessionState]:
    by_server, found = located(endpoints)
    for (home, _), threads in by_server.items():
        for thread, state in ask(home, threads, timeout).items():
            found |= dict.fromkeys(threads[thread], state)
    return [found[endpoint] for endpoint in endpoints]


def located(
    endpoints: Sequence[Endpoint],
) -> tuple[dict[_Server, dict[str, list[Endpoint]]], dict[Endpoint, SessionState]]:
    """The endpoints by server and thread, and the states of those that name none."""
    by_server: dict[_Server, dict[str, list[Endpoint]]] = {}
    lost = {}
    for endpoint in endpoints:
        try:
            home, thread = homes.locate(endpoint)
        except Unreachable as error:
            lost[endpoint] = SessionState(detail=str(error))
        else:
            server = home, thread if homes.has_own_server(home, thread) else ""
            by_server.setdefault(server, {}).setdefault(thread, []).append(endpoint)
    return by_server, lost


def ask(
    home: str, threads: Collection[str], timeout: float | None = None
) -> dict[str, SessionState]:
    """The state of each, over one connection at most."""
    found: dict[str, SessionState] = {}
    try:
        unclosed = homes.not_closed(home, threads)
        found = {thread: CLOSED for thread in threads if thread not in unclosed}
        if connection := connect(home, unclosed, timeout):
            from parley_client.harnesses.codex.survey import survey

            found |= survey(connection, home, sorted(unclosed), timeout or TIMEOUT)
        rest = OFF_SERVER
    except PermissionError:
        rest = SessionState(detail="a sandbox denies its socket")
    except (Unreachable, OSError) as error:
        rest = SessionState(detail=str(error))
    # It may have been closed, or its server killed, while we asked.
    with suppress(Unreachable, OSError):
        left = {thread for thread in threads if thread not in found}
        found |= dict.fromkeys(left - homes.not_closed(home, left), CLOSED)
    return {thread: found.get(thread, rest) for thread in threads}


def connect(
    home: str, unclosed: Collection[str], timeout: float | None = None
) -> socket.socket | None:
    """None unless the server may have one of them: its first client names its originator."""
    only = next(iter(unclosed)) if len(unclosed) == 1 else ""
    connection = homes.connect(home, timeout or TIMEOUT, only) if unclosed else None
    if connection and all(homes.is_open_elsewhere(home, each, connection) for each in unclosed):
        connection.close()
        return None
    return connection
