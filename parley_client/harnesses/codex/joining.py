"""Codex: whether a session that joins will end with its turn, or outlive its terminal."""

import json
import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from glob import escape, iglob

from parley_client.errors import ParleyError
from parley_client.harnesses import identity
from parley_client.harnesses.codex import home, state
from parley_client.harnesses.interfaces import Unreachable
from parley_client.harnesses.processes import arguments_of
from parley_client.harnesses.table import BY_NAME
from parley_client.store.sessions import Endpoint

_ROW = BY_NAME["codex"]
_OUTLIVES = (
    "Codex may keep this session for a minute or more after its user quits, and a notice would "
    "then start a turn that nobody sees. Leave the channel before that. To prevent it, the user "
    "can run `parley setup codex` and start a new session of a current Codex."
)


def ends_with_turn(variables: Mapping[str, str]) -> bool:
    """Tells `codex exec`, whose commands get the same variables as a terminal's."""
    if not {"exec", "e"}.isdisjoint(arguments_of(_ROW)):
        return True
    # A sandbox hides the process, and a server has many clients. The thread records its first.
    thread = identity.session_of(_ROW, variables) or ""
    for path in iglob(
        f"{escape(home.directory())}/sessions/*/*/*/rollout-*-{escape(thread)}.jsonl"
    ):
        with suppress(OSError, ValueError), open(path, "rb") as rollout:
            match json.loads(rollout.readline()):
                case {"payload": {"source": "exec"}}:
                    return True
    return False


def caveat(endpoint: Endpoint) -> str | None:
    """Codex shows nobody whether a thread has a terminal, so only it can act when that goes."""
    try:
        path, thread = home.locate(endpoint)
        if home.has_own_server(path, thread):  # It ends with the terminal.
            return None
        connection = state.connect(path, home.not_closed(path, [thread]))
        if connection is None:  # It runs in its terminal's own process.
            return None
        if _closes_threads_at_once(connection):
            # A thread keeps the settings with which it was loaded.
            return None if _setting_made_by() <= home.opened_at(path, thread) else _OUTLIVES
    except Unreachable:  # No notice gets there.
        return None
    except OSError:
        pass
    return _OUTLIVES


def _setting_made_by() -> int:
    """The latest time, in nanoseconds, at which the unload delay can have been set."""
    from parley_client.harnesses.codex.setup import config_path
    from parley_client.harnesses.configuring import record

    witnesses = [config_path()]
    # Codex rewrites its configuration, even as a terminal starts, but never set-up's record.
    with suppress(OSError, ParleyError):
        added = record.read().get(config_path(), {}).get("additions", [])
        if any(each["keys"] == [home.UNLOAD_DELAY] for each in added):
            witnesses.append(record.path())
    return min(os.stat(each).st_mtime_ns for each in witnesses)


def _closes_threads_at_once(connection: socket.socket) -> bool:
    from parley_client.harnesses.codex import app_server

    with (
        suppress(app_server.Refused, app_server.NoAnswer),
        app_server.initialized(connection, state.TIMEOUT) as server,
    ):
        match server.call("config/read", cwd=os.getcwd()):
            case {"config": {home.UNLOAD_DELAY: 0}}:
                return True
    return False
