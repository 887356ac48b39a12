"""Claude Code's configuration directory, and what it shows of the sessions that are running."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from parley_client.harnesses.locations import located
from parley_client.store.names import is_name
from parley_client.store.records import decode_object

_LONGEST_RECORD = 64 << 10
_TIME_TO_WRITE = 0.2


def directory() -> str:
    return located("CLAUDE_CONFIG_DIR", "~/.claude")


class Record(NamedTuple):
    """What a process writes about its session. Claude Code documents none of it."""

    pid: int
    session: str
    written: float
    started: float
    start_ticks: str
    pid_domain: str
    inbox: str
    directory: str
    status: str
    since: float
    waiting_for: str


def session_of_process(pid: int) -> str | None:
    """Its id now, which `/clear` and `/resume` change."""
    record = record_of(pid)
    return record and record.session


def inboxes_of(session: str) -> Iterator[str]:
    """Those of the live processes that have `session` open."""
    for record in records():
        if record.session == session and record.inbox:
            from parley_client.harnesses.processes import started_by

            if started_by(record.pid, record.written):  # The file outlives a killed session.
                yield record.inbox


def records_directory() -> str:
    return os.path.join(directory(), "sessions")


def pid_in(file_name: str) -> int | None:
    digits = file_name.removesuffix(".json")
    return int(digits) if digits != file_name and digits.isdecimal() and len(digits) < 10 else None


def records() -> list[Record]:
    with suppress(OSError):
        pids = filter(None, map(pid_in, os.listdir(records_directory())))
        return list(filter(None, map(record_of, pids)))
    return []


def record_of(pid: int) -> Record | None:
    stored, written = _load(os.path.join(records_directory(), f"{pid}.json"))

    def text(key: str) -> str:
        return value if isinstance(value := stored.get(key), str) else ""

    def moment(key: str) -> float:
        value = stored.get(key)
        return value / 1000 if isinstance(value, int | float) and 0 < value < 1e15 else 0.0

    if not is_name(text("sessionId")):
        return None
    return Record(
        pid=pid,
        session=text("sessionId"),
        written=written,
        started=moment("startedAt") or written,
        start_ticks=text("procStart"),
        pid_domain=text("pidDomain"),
        inbox=text("messagingSocketPath"),
        directory=text("cwd"),
        status=text("status"),
        since=moment("statusUpdatedAt"),
        waiting_for=text("waitingFor"),
    )


def _load(path: str) -> tuple[dict[str, Any], float]:
    """With the time of its writing. It is rewritten in place, so a new one may be unfinished."""
    while True:
        try:
            file = os.stat(path)
            if not stat.S_ISREG(file.st_mode):
                return {}, 0.0
            with open(path, "rb", buffering=0) as opened:
                stored = decode_object(opened.read(_LONGEST_RECORD))
            written = file.st_mtime if stored else os.stat(path).st_mtime
        except OSError:
            return {}, 0.0
        if stored or abs(time.time() - written) > _TIME_TO_WRITE:
            return stored or {}, written
        time.sleep(_TIME_TO_WRITE / 100)


def start_ticks(pid: int) -> str | None:
    """When a live process started, as Linux counts it. Loading psutil would double `status`."""
    ended = FileNotFoundError, ProcessLookupError, IndexError
    with suppress(*ended), open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        fields = file.read(4096).rpartition(b")")[2].split()
        return None if fields[0] in (b"Z", b"X") else fields[19].decode()
    return None
