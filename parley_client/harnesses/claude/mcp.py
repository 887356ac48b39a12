"""Claude Code as the client of our MCP server, which is also its bridge.

It starts one server for its whole life, and does not tell it when `/clear` changes the session id.
"""

import os
import sys

from parley_client.harnesses import identity
from parley_client.harnesses.claude import home, waking
from parley_client.harnesses.interfaces import ToolCall
from parley_client.harnesses.table import BY_NAME
from parley_client.store import sessions
from parley_client.store.home import Store

# Claude Code heeds these only under an MCP revision before 2026-07-28.
CAPABILITY = "claude/channel"
NOTIFICATION = "notifications/claude/channel"

_ROW = BY_NAME["claude"]


def shell_variables(call: ToolCall) -> dict[str, str] | None:
    first = identity.session_of(_ROW, os.environ)
    if call.client != _ROW.mcp_client or not first:
        return None
    pid = identity.starter_pid(_ROW)
    session = home.session_of_process(pid) or _last_heard(call.store, first, pid)
    return {_ROW.sid_variables[0]: session, _ROW.pid_variable: str(pid)}


def _last_heard(store: Store | None, first: str, pid: int) -> str:
    """The id under which that process last ran a command, so that we never undo its move."""
    key = identity.whereabouts(_ROW, first, pid).key
    known = sessions.everyone(store).values() if store else ()
    own = [(each.at, each.session) for each in known if each.key == key and each.by_command]
    return max(own, default=(0, first))[1]


def own_inbox() -> str:
    # On Windows it is a named pipe, which we do not speak.
    return "" if sys.platform == "win32" else os.environ.get(_ROW.address_variable, "")


def post(inbox: str, text: str) -> None:
    waking.post_notice(inbox, text, os.environ.get("CLAUDE_CODE_MESSAGING_TOKEN"))
