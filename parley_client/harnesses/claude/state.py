"""Claude Code: a session's state, from the record that its process keeps in `sessions/PID.json`.

A clean exit removes the record, but SIGKILL leaves it with its last status, so the process is
checked too. A sandbox hides other processes, and what is only hidden is never called gone.
"""

import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

from parley_client.harnesses import identity
from parley_client.harnesses.claude import home, transcript
from parley_client.harnesses.claude.home import Record
from parley_client.store.session_states import BLOCKED, BUSY, GONE, IDLE, SessionState
from parley_client.store.sessions import Endpoint

# Claude Code writes its transcript every tenth of a second, so a turn's end may come after "idle".
_TRANSCRIPT_LAG = 0.15
_LAG_POLL = 0.01
_CLOCK_SLACK = 1.0
# What it is `waitingFor` while any menu is shown, as one is when a subscription runs out.
_DIALOG = "dialog open"
_WAITING_FOR = {"input needed": "question"}
# The statuses of a session whose turn is over, each with its detail.
_AT_REST = {"idle": "", "shell": "a command is running in the background"}


def read(endpoints: Sequence[Endpoint], timeout: float | None = None) -> list[SessionState]:
    """There is no server to wait for."""
    return [state for state, _ in with_records(endpoints)]


def with_records(endpoints: Sequence[Endpoint]) -> list[tuple[SessionState, Record | None]]:
    """Each with the record of its live process."""
    every_record = cache(home.records)

    def look(endpoint: Endpoint) -> tuple[SessionState, Record | None]:
        try:
            return _look(endpoint, every_record)
        except OSError as error:  # As when we have too many open files. That is no death.
            return SessionState(detail=f"its process cannot be examined: {error.strerror}"), None

    return list(map(look, endpoints))


def _look(
    endpoint: Endpoint, every_record: Callable[[], list[Record]]
) -> tuple[SessionState, Record | None]:
    own = home.record_of(endpoint.pid)
    # `/clear` changes the id, and the role stays with the process.
    if own and own.session != endpoint.session and own.started > endpoint.at + _CLOCK_SLACK:
        own = None
    lives = _is_alive(own) if own else None
    if own and lives:
        return _reported(own), own
    # It may have been resumed, and have run no Parley command since.
    others = {r: _is_alive(r) for r in every_record() if r.session == endpoint.session and r != own}
    for record, alive in others.items():
        if alive:
            return _reported(record), record
    if own:
        others[own] = lives
    directory = next((record.directory for record in others), "")
    if None in others.values():
        return SessionState(detail="a sandbox hides its process", directory=directory), None
    if own or _has_exited(endpoint) or (others and not endpoint.pid):
        return SessionState(GONE, directory=directory), None
    return SessionState(detail="Claude Code shows no record of it"), None


def _reported(record: Record) -> SessionState:
    state = SessionState(since=record.since, directory=record.directory)
    if record.status == "busy":
        return state._replace(state=BUSY)
    if record.status not in (*_AT_REST, "waiting"):
        return state._replace(since=0.0, detail="its record has a status that is new to Parley")
    is_at_rest = record.status in _AT_REST
    if (is_at_rest or record.waiting_for == _DIALOG) and (stop := _stop(record)):
        return state._replace(state=stop.state, detail=stop.text, billing=stop.billing)
    if is_at_rest:
        runs_command = record.status == "shell"
        return state._replace(state=IDLE, detail=_AT_REST[record.status], runs_command=runs_command)
    detail = _WAITING_FOR.get(record.waiting_for, record.waiting_for)
    return state._replace(state=BLOCKED, detail=detail)


def _stop(record: Record) -> transcript.Stop | None:
    while True:
        path = transcript.path_of(record.session, record.directory)
        is_recent = 0 <= time.time() - record.since < _TRANSCRIPT_LAG
        if not is_recent or (path and _written_at(path) >= record.since):
            return transcript.stop_in(path) if path else None
        time.sleep(_LAG_POLL)


def _written_at(path: str) -> float:
    with suppress(OSError):
        return os.stat(path).st_mtime
    return 0.0


def _is_alive(record: Record) -> bool | None:
    """None if that is hidden from us."""
    if sys.platform == "linux" and record.start_ticks and record.pid_domain:
        if record.pid_domain.endswith(_own_pid_namespace()):
            return home.start_ticks(record.pid) == record.start_ticks
        return _is_listening(record.inbox)
    if _runs_since(record.pid, record.written):
        return True
    return _is_listening(record.inbox) if identity.is_sandboxed() else False


def _has_exited(endpoint: Endpoint) -> bool:
    """For a session that has no record. It may only keep that in another directory."""
    if not endpoint.pid or _runs_since(endpoint.pid, endpoint.at):
        return False
    # An exit removes the inbox, which a sandbox shows unless it hides the whole directory.
    if os.path.isdir(os.path.dirname(endpoint.address)) and not os.path.lexists(endpoint.address):
        return True
    return not identity.is_sandboxed()


def _runs_since(pid: int, moment: float) -> bool:
    if sys.platform == "linux" and home.start_ticks(pid) is None:  # The usual case, without psutil.
        return False
    from parley_client import process_table
    from parley_client.harnesses.processes import started_by

    process = process_table.find(pid)
    return bool(process and process_table.is_alive(process) and started_by(pid, moment))


@cache
def _own_pid_namespace() -> str:
    with suppress(OSError):
        return os.readlink("/proc/self/ns/pid")
    return "hidden"


def _is_listening(inbox: str) -> bool | None:
    from parley_client.harnesses.claude import waking

    return waking.is_listening(inbox)
