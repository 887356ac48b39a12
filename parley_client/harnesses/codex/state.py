"""Codex: a thread's lock shows whether it is open, and the shared app-server what it is doing."""

import socket
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from parley_client.harnesses.codex import app_server, statuses
from parley_client.harnesses.codex import home as homes
from parley_client.harnesses.codex.app_server import AppServer, NoAnswer, Refused
from parley_client.harnesses.codex.statuses import CLOSED, NOT_UNDERSTOOD
from parley_client.harnesses.interfaces import Unreachable
from parley_client.store.session_states import BUSY, IDLE, SessionState
from parley_client.store.sessions import Endpoint

OFF_SERVER = SessionState(detail="its Codex session is not on the shared app-server")

# For all that one server is asked. It answers within milliseconds.
TIMEOUT = 2.0
# A server announces an error a moment before it has recorded the turn's end.
_PAUSES_FOR_A_TURN = (0.01, 0.02, 0.05, 0.1, 0.2, 0.4)
_MOST_LISTED = 100  # The server's limit.


def read(endpoints: Sequence[Endpoint]) -> list[SessionState]:
    by_home, found = located(endpoints)
    for home, threads in by_home.items():
        for thread, state in ask(home, threads).items():
            found |= dict.fromkeys(threads[thread], state)
    return [found[endpoint] for endpoint in endpoints]


def located(
    endpoints: Sequence[Endpoint],
) -> tuple[dict[str, dict[str, list[Endpoint]]], dict[Endpoint, SessionState]]:
    """The endpoints by home and thread, and the states of those that name none."""
    by_home: dict[str, dict[str, list[Endpoint]]] = {}
    lost = {}
    for endpoint in endpoints:
        try:
            home, thread = homes.locate(endpoint)
        except Unreachable as error:
            lost[endpoint] = SessionState(detail=str(error))
        else:
            by_home.setdefault(home, {}).setdefault(thread, []).append(endpoint)
    return by_home, lost


def ask(home: str, threads: Collection[str]) -> dict[str, SessionState]:
    """The state of each, over one connection at most."""
    found: dict[str, SessionState] = {}
    try:
        unclosed = homes.not_closed(home, threads)
        found = {thread: CLOSED for thread in threads if thread not in unclosed}
        if connection := connect(home, unclosed):
            with app_server.initialized(connection, TIMEOUT) as server:
                found |= _loaded(server, home, sorted(unclosed))
        rest = OFF_SERVER
    except PermissionError:
        rest = SessionState(detail="a sandbox denies its socket")
    except NoAnswer as error:
        rest = SessionState(detail=f"Codex's app-server did not answer: {error}")
    except Refused:
        rest = NOT_UNDERSTOOD
    except (Unreachable, OSError) as error:
        rest = SessionState(detail=str(error))
    # It may have been closed, or its server killed, while we asked.
    with suppress(Unreachable, OSError):
        left = {thread for thread in threads if thread not in found}
        found |= dict.fromkeys(left - homes.not_closed(home, left), CLOSED)
    return {thread: found.get(thread, rest) for thread in threads}


def connect(home: str, unclosed: Collection[str]) -> socket.socket | None:
    """None unless the server may have one of them: its first client names its originator."""
    connection = homes.connect(home, TIMEOUT) if unclosed else None
    if connection and all(homes.is_open_elsewhere(home, each, connection) for each in unclosed):
        connection.close()
        return None
    return connection


def _loaded(server: AppServer, home: str, threads: list[str]) -> dict[str, SessionState]:
    records = _records(server, threads)
    states = {thread: statuses.of_status(each.get("status")) for thread, each in records.items()}
    failures = _failures(server, [thread for thread, state in states.items() if state is None])
    return {
        thread: _completed(state or failures[thread], records[thread], home, thread)
        for thread, state in states.items()
        if state != CLOSED
    }


def _records(server: AppServer, threads: list[str]) -> dict[str, dict[str, Any]]:
    """One list is far quicker than a read of each, but leaves out some kinds of thread."""
    records = {}
    pages = [
        {"includedThreadIds": threads[at : at + _MOST_LISTED], "limit": _MOST_LISTED}
        | {"useStateDbOnly": True}
        for at in range(0, len(threads), _MOST_LISTED)
    ]
    for page in server.call_each("thread/list", pages if len(threads) > 1 else []):
        match page:
            case {"data": list(listed)}:
                for record in listed:
                    if isinstance(record, dict) and record.get("id") in threads:
                        records[record["id"]] = record
    unlisted = [thread for thread in threads if thread not in records]
    answers = server.call_each("thread/read", [{"threadId": thread} for thread in unlisted])
    for thread, answer in zip(unlisted, answers, strict=True):
        match answer:
            case {"thread": dict(record)}:
                records[thread] = record
            case Refused() if str(answer).startswith(("thread not loaded", "thread not found")):
                pass
            case _:
                records[thread] = {}
    return records


def _failures(server: AppServer, threads: list[str]) -> dict[str, SessionState]:
    found: dict[str, SessionState] = {}
    last = {"limit": 1, "sortDirection": "desc", "itemsView": "notLoaded"}
    for pause in (0, *_PAUSES_FOR_A_TURN):
        if not (left := [thread for thread in threads if thread not in found]):
            break
        time.sleep(pause)
        pages = server.call_each("thread/turns/list", [{"threadId": each} | last for each in left])
        for thread, page in zip(left, pages, strict=True):
            if state := statuses.of_last_turn(page):
                found[thread] = state
    unrecorded = SessionState(detail="its last turn failed, and Codex does not say why")
    return dict.fromkeys(threads, unrecorded) | found


def _completed(state: SessionState, record: dict[str, Any], home: str, thread: str) -> SessionState:
    """With its directory, and its time where Codex keeps one. It keeps none for a prompt."""
    since = state.since
    if state.state == BUSY:
        since = statuses.moment(record.get("recencyAt"))  # The start of its turn.
    elif state.state == IDLE and not since:
        since = statuses.moment(record.get("updatedAt"))
        with suppress(OSError):  # It may have been resumed since then.
            since = max(since, homes.opened_at(home, thread) // 10**9)
    directory = record.get("cwd")
    return state._replace(
        since=float(since), directory=directory if isinstance(directory, str) else ""
    )
