"""Who is calling a tool. The server outlives session ids, and may serve several at once.

The rules of identity read a shell's variables. So each call gets those of its session's shell.
"""

import os
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

from parley_client.errors import ParleyError
from parley_client.harnesses import identity
from parley_client.harnesses.claude.home import session_of_process
from parley_client.harnesses.table import BY_NAME, HARNESSES
from parley_client.store import sessions
from parley_client.store.home import Store
from parley_client.store.names import check_name

_CLAUDE, _CODEX = BY_NAME["claude"], BY_NAME["codex"]
_CLAUDE_CLIENT, _CODEX_CLIENT = "claude-code", "codex-mcp-client"
# Whatever starts us may itself have been started from some agent's shell.
_INHERITED = [name for each in HARNESSES for name in (*each.sid_variables, each.marker)]
_SHELL: ContextVar[Mapping[str, str]] = ContextVar("shell", default=os.environ)


class Callers:
    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._first_claude_session = identity.session_of(_CLAUDE)
        identity.read_variables_from(_SHELL.get)

    def claude_session(self, client: str) -> str | None:
        """The id that Claude Code had when it started us, if it did."""
        return self._first_claude_session if client == _CLAUDE_CLIENT else None

    def act_for(self, client: str, meta: dict[str, Any]) -> None:
        """For the rest of one call, which has a context of its own."""
        neutral = {name: value for name, value in os.environ.items() if name not in _INHERITED}
        _SHELL.set(neutral | self._variables(client, meta))

    def _variables(self, client: str, meta: dict[str, Any]) -> dict[str, str]:
        if first := self.claude_session(client):
            pid = identity.starter_pid(_CLAUDE)
            session = session_of_process(pid) or self._last_heard(first, pid)
            return {_CLAUDE.sid_variables[0]: session, _CLAUDE.pid_variable: str(pid)}
        if isinstance(thread := meta.get("threadId"), str):
            return {_CODEX.sid_variables[0]: check_name("session id", thread)}
        if client == _CODEX_CLIENT:
            raise ParleyError("no_session", "Codex named no thread. Use the `parley` command.")
        return {}

    def _last_heard(self, first: str, pid: int) -> str:
        """The id under which that process last ran a command, so that we never undo its move."""
        key = identity.whereabouts(_CLAUDE, first, pid).key
        known = sessions.everyone(self._store).values() if self._store else ()
        own = [
            (each.at or 0, each.session) for each in known if each.key == key and each.by_command
        ]
        return max(own, default=(0, first))[1]
