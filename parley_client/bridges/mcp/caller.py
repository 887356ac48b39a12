"""Who is calling a tool. The server outlives session ids, and may serve several at once.

The rules of identity read a shell's variables. So each call gets those of its session's shell.
"""

import os
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

from parley_client.harnesses import identity
from parley_client.harnesses.interfaces import SESSION_ARGUMENT, McpClient, ToolCall
from parley_client.harnesses.table import HARNESSES

# Whatever starts us may itself have been started from some agent's shell.
_INHERITED = [name for each in HARNESSES for name in (*each.sid_variables, each.marker)]
_SHELL: ContextVar[Mapping[str, str]] = ContextVar("shell", default=os.environ)


def separate(arguments: object, meta: dict[str, Any]) -> tuple[object, dict[str, Any]]:
    """The tool's own arguments, and all that the call says about its caller."""
    if not isinstance(arguments, dict) or SESSION_ARGUMENT not in arguments:
        return arguments, meta
    own = dict(arguments)
    return own, meta | {SESSION_ARGUMENT: own.pop(SESSION_ARGUMENT)}


def act_for(call: ToolCall) -> None:
    """For the rest of one call, which has a context of its own."""
    identity.read_variables_from(_SHELL.get)
    neutral = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    _SHELL.set(neutral | _shell_variables(call))


def _shell_variables(call: ToolCall) -> dict[str, str]:
    # The harness that the client says it is comes first. A proxy may give another name.
    for harness in sorted(HARNESSES, key=lambda each: each.mcp_client != call.client):
        client: McpClient | None = harness.module("mcp") if harness.mcp_client else None
        if client and (variables := client.shell_variables(call)):
            return variables
    return {}
