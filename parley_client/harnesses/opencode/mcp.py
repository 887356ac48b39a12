"""OpenCode as the client of our MCP server. One server serves all the sessions of a directory."""

from parley_client.harnesses.interfaces import SESSION_ARGUMENT, ToolCall
from parley_client.harnesses.table import BY_NAME
from parley_client.store.names import check_name

_ROW = BY_NAME["opencode"]


def shell_variables(call: ToolCall) -> dict[str, str] | None:
    # OpenCode does not name the session, so our plugin does. Without it, nothing could wake one.
    session = call.meta.get(SESSION_ARGUMENT)
    if call.client != _ROW.mcp_client or not isinstance(session, str):
        return None
    return {_ROW.sid_variables[0]: check_name("session id", session), _ROW.marker: "1"}
