"""Claude Code's configuration directory, and what it shows of the sessions that are running."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from parley_client.harnesses.locations import located


def directory() -> str:
    return located("CLAUDE_CONFIG_DIR", "~/.claude")


def session_of_process(pid: int) -> str | None:
    """Its id now, which `/clear` and `/resume` change."""
    for record, _ in _records(f"{pid}.json"):
        match record:
            case {"sessionId": str(session)}:
                return session
    return None


def inboxes_of(session: str) -> Iterator[str]:
    """Those of the live processes that have `session` open."""
    for record, written in _records():
        match record:
            case {"sessionId": found, "pid": int(pid), "messagingSocketPath": str(address)} if (
                found == session
            ):
                from parley_client.harnesses.processes import started_by

                if started_by(pid, written):  # The file outlives a killed session.
                    yield address


def _records(*names: str) -> Iterator[tuple[Any, float]]:
    """Those named, or all, each with the time of its writing. Claude Code documents none."""
    folder = os.path.join(directory(), "sessions")
    if not os.path.isdir(folder):
        return
    for name in names or [each for each in os.listdir(folder) if each.endswith(".json")]:
        with suppress(OSError, ValueError), open(os.path.join(folder, name), "rb") as file:
            yield json.load(file), os.fstat(file.fileno()).st_mtime
