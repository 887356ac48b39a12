"""Asking an app-server what its threads are doing. Its imports are slow: load it late."""

import socket
import time
from contextlib import suppress
from typing import Any

from parley_client.harnesses.codex import app_server, statuses
from parley_client.harnesses.codex import home as homes
from parley_client.harnesses.codex.app_server import AppServer, NoAnswer, Refused
from parley_client.harnesses.codex.statuses import CLOSED, NOT_UNDERSTOOD
from parley_client.harnesses.interfaces import Unreachable
from parley_client.store.session_states import BUSY, IDLE, SessionState

# A server announces an error a moment before it has recorded the turn's end.
_PAUSES_FOR_A_TURN = (0.01, 0.02, 0.05, 0.1, 0.2, 0.4)
_MOST_LISTED = 100  # The server's limit.


def survey(
    connection: socket.socket, home: str, threads: list[str], timeout: float
) -> dict[str, SessionState]:
    """The states of those that the server has. Raises Unreachable if it does not say."""
    try:
        with app_server.initialized(connection, timeout) as server:
            return _loaded(server, home, threads)
    except NoAnswer as error:
        raise Unreachable(f"Codex's app-server did not answer: {error}") from error
    except Refused as error:
        raise Unreachable(NOT_UNDERSTOOD.detail) from error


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
