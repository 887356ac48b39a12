"""Codex as the client of our MCP server. One server may serve several threads."""

from parley_client.errors import ParleyError
from parley_client.harnesses.interfaces import ToolCall
from parley_client.harnesses.table import BY_NAME
from parley_client.store.names import check_name

_ROW = BY_NAME["codex"]


def shell_variables(call: ToolCall) -> dict[str, str] | None:
    if isinstance(thread := call.meta.get("threadId"), str):
        return {_ROW.sid_variables[0]: check_name("session id", thread)}
    if call.client == _ROW.mcp_client:
        raise ParleyError("no_session", "Codex named no thread. Use the `parley` command.")
    return None
