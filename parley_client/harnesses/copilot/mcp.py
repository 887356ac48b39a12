"""Copilot as the client of our MCP server. It starts one for each session, and tells it the id."""

import os

from parley_client.harnesses import identity
from parley_client.harnesses.interfaces import ToolCall
from parley_client.harnesses.table import BY_NAME

_ROW = BY_NAME["copilot"]


def shell_variables(call: ToolCall) -> dict[str, str] | None:
    session = identity.session_of(_ROW, os.environ)
    if call.client != _ROW.mcp_client or not session:
        return None
    return {_ROW.sid_variables[0]: session, _ROW.marker: "1"}
