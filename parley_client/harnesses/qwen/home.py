"""Qwen Code's directory, and what it shows of the sessions that are open in a terminal."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from parley_client.harnesses.identity import owner_of
from parley_client.harnesses.locations import located
from parley_client.store.names import is_name
from parley_client.store.records import decode_object

_LONGEST_RECORD = 64 << 10


def directory() -> str:
    return located("QWEN_HOME", "~/.qwen")


def transcript(session: str, project: str) -> str:
    """`project` is the real path in which the session was started."""
    # Qwen Code counts a character outside Unicode's first plane as two.
    name = re.sub("[^a-zA-Z0-9]", lambda sign: "--" if sign[0] > "\uffff" else "-", project)
    root = located("QWEN_RUNTIME_DIR", directory())
    return os.path.join(root, "projects", name, "chats", f"{session}.jsonl")


def tail(path: str, size: int) -> bytes:
    """Empty if there is no such regular file."""
    if not os.path.isfile(path):
        return b""
    with suppress(FileNotFoundError), open(path, "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - size))
        return file.read(size)
    return b""


class Record(NamedTuple):
    """What a process writes about its session. The token in it is for other sessions to use."""

    pid: int
    session: str
    """Its id now, which `/clear` and `/resume` change."""
    started: float
    pid_namespace: int | None
    directory: str


def _record_path(pid: int) -> str:
    return os.path.join(directory(), "sessions", f"{pid}.json")


def pid_at(address: str) -> int | None:
    """Of the process with this inbox, unless it serves an editor.

    That has several sessions at once, with records under other names, and refuses messages.
    """
    pid = owner_of(address)
    return pid if pid and os.path.exists(_record_path(pid)) else None


def records() -> list[Record]:
    with suppress(FileNotFoundError, NotADirectoryError):
        names = os.listdir(os.path.join(directory(), "sessions"))
        pids = [int(found[1]) for name in names if (found := re.fullmatch(r"(\d+)\.json", name))]
        return list(filter(None, map(record_of, pids)))
    return []


def record_of(pid: int) -> Record | None:
    stored = decode_object(tail(_record_path(pid), _LONGEST_RECORD)) or {}
    match stored:
        case {"sessionId": session, "startedAt": int(at), "cwd": str(cwd)} if is_name(session):
            return Record(pid, session, at / 1000, stored.get("pidNs"), cwd)
    return None
