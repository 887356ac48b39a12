"""Qwen Code: a session's state, from three sources.

The record of its process shows that it is open, and where. Our hooks (`state.sh`) save whether it
is idle, busy or blocked. Its transcript shows what no hook does: that a notice has started a turn,
and that the provider is refusing requests which it still retries.
"""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Any

from parley_client.harnesses import identity
from parley_client.harnesses.one_shot import failure_of, in_words
from parley_client.harnesses.qwen import home
from parley_client.harnesses.qwen.home import Record
from parley_client.store.records import decode_object
from parley_client.store.session_states import BLOCKED, BUSY, GONE, IDLE, LIMITED, SessionState
from parley_client.store.sessions import Endpoint

# Of a transcript. A longer entry is a tool's, and the hooks have told of that.
_TAIL = 64 << 10
_LONGEST_SAVED = 200
_HIDDEN = "a sandbox hides its process"
_NO_HOOKS = "Parley's hooks have not run in it; see `parley doctor`"
_DETAILS = {IDLE: "", BUSY: "", BLOCKED: "permission prompt"}


def script_path() -> str:
    return os.path.join(home.directory(), "parley", "state.sh")


def saved_directory() -> str:
    return os.path.join(os.path.dirname(script_path()), "states")


def read(endpoints: Sequence[Endpoint], timeout: float | None = None) -> list[SessionState]:
    """There is no server to wait for."""
    every_record = cache(home.records)

    def look(endpoint: Endpoint) -> SessionState:
        try:
            return _look(endpoint, every_record)
        except OSError as error:
            return SessionState(detail=f"its process cannot be examined: {error.strerror}")

    return list(map(look, endpoints))


def _look(endpoint: Endpoint, every_record: Callable[[], list[Record]]) -> SessionState:
    # `/clear` changes the id, and the role stays with the process.
    own = home.record_of(endpoint.pid)
    if own and own.started <= endpoint.at and _is_alive(own):
        return _reported(own)
    # It may have been resumed, and have run no Parley command since.
    found = {
        record: _is_alive(record)
        for record in every_record()
        if record.session == endpoint.session or (record == own and own.started <= endpoint.at)
    }
    for record, alive in found.items():
        if alive:
            return _reported(record)
    directory = next((record.directory for record in found), "")
    if None in found.values():
        return SessionState(detail=_HIDDEN, directory=directory)
    if found or _has_exited(endpoint):
        return SessionState(GONE, directory=directory)
    return SessionState(detail="Qwen Code shows no record of it")


def _is_alive(record: Record) -> bool | None:
    """None if that is hidden from us. A record outlives a process that was killed."""
    if sys.platform == "linux" and record.pid_namespace != os.stat("/proc/self/ns/pid").st_ino:
        return None
    return _runs_since(record.pid, record.started) or (None if identity.is_sandboxed() else False)


def _has_exited(endpoint: Endpoint) -> bool:
    """For a session that has no record. It may only keep that in another directory."""
    is_visible = bool(endpoint.pid) and not identity.is_sandboxed()
    return is_visible and not _runs_since(endpoint.pid, endpoint.at)


def _runs_since(pid: int, moment: float) -> bool:
    from parley_client import process_table  # Late: these need psutil.
    from parley_client.harnesses.processes import started_by

    process = process_table.find(pid)
    return bool(process and process_table.is_alive(process) and started_by(pid, moment))


def _reported(record: Record) -> SessionState:
    path = os.path.join(saved_directory(), record.session)
    saved = decode_object(home.tail(path, _LONGEST_SAVED)) or {}
    word, since = str(saved.get("state")), _time_of(saved)
    if word not in _DETAILS or since < record.started:  # That is from an earlier run.
        return SessionState(detail=_NO_HOOKS, directory=record.directory)
    state = SessionState(word, since, _DETAILS[word], record.directory)
    for entry in _latest_entries(record):
        match entry:
            case {"type": "user" | "assistant" | "tool_result" as kind}:
                if word == IDLE and _time_of(entry) > since:
                    state = state._replace(state=BUSY, since=_time_of(entry))
                if kind == "assistant":
                    break
            case {"systemPayload": {"uiEvent": {"event.name": "qwen-code.api_error"} as error}}:
                # Its requests on the side, as for a title, have ids of another form.
                if str(error.get("prompt_id")).startswith(f"{record.session}#"):
                    return _limited(state._replace(since=_time_of(entry)), error) or state
    return state


def _limited(state: SessionState, error: dict[str, Any]) -> SessionState | None:
    words = error.get("error_message")
    failure = failure_of(words, error.get("status_code"))
    if failure not in ("rate_limit", "billing"):
        return None
    return state._replace(state=LIMITED, detail=in_words(words), billing=failure == "billing")


def _latest_entries(record: Record) -> Iterator[dict[str, Any]]:
    """Of this run, the newest first."""
    lines = home.tail(home.transcript(record.session, record.directory), _TAIL).split(b"\n")
    for entry in filter(None, map(decode_object, reversed(lines))):
        if _time_of(entry) < record.started:
            return
        yield entry


def _time_of(entry: dict[str, Any]) -> float:
    with suppress(ValueError):
        return datetime.fromisoformat(str(entry.get("timestamp"))).timestamp()
    return 0.0
