"""The harnesses: one row here and one package each. No other code names one.

A row holds what every command needs to know, and so must be cheap to load. The package, named like
the row, is loaded late. It has these modules:

    setup       what `parley setup` installs (`configuring.Setup`)
    settings    `obstacles(site, reader)`: the user's settings that are in the way; optional
    waking      how a session is woken with no bridge (`Waker`); left out if only a bridge can
    state       what a session is doing (`StateReader`); left out if its bridge reports that
    following   the same as it changes, for the daemon (`StateFollower`); goes with `state`
    joining     why a session that can be reached may still miss a notice (`Joining`); optional
    mcp         what our MCP server must know of it (`McpClient`), if the row has `mcp_client`
    approval    answers its hook that asks before a tool (`Approval`), if its rules are too coarse
    launch      how a team starts or resumes one of its sessions (`launching.Launcher`)
    context     when the daemon must brief a session again (`contexts.Context`); optional
    one_shot    how the board and the lane ask it one question; left out if they cannot
"""

from importlib import import_module
from typing import Any, Literal, NamedTuple

from parley_client.store.roster import NEVER


class Harness(NamedTuple):
    name: str
    """Of its package. It is also the wake type of the roles that its sessions hold."""
    title: str
    program: str
    sid_variables: tuple[str, ...]
    """Those that give its commands the session's id. The first that is set counts."""
    marker: str
    """Set in every shell of this harness, also in those that get no session id."""
    variable_prefix: str
    """How all its own variables begin. Any of them may hold a credential."""
    session_variables: str = ""
    """A pattern for further variables that belong to one session, which a child must not get."""
    marker_suffices: bool = False
    """Some of its own shells have no session id, so its marker alone is no sign of nesting."""
    sandbox_marker: str = ""
    address_variable: str = ""
    """Tells a command where its session can be woken."""
    pid_variable: str = ""
    """Only for a harness whose session id can change within one process."""
    pid_in_address: bool = False
    """For such a harness with no `pid_variable`: its `home.pid_at(address)` gives the pid."""
    home_variable: str = ""
    """Moves the directory in which we look for its sessions."""
    bridge: Literal["", "frames", "mcp"] = ""
    """What `parley integrations NAME` speaks, if the harness starts a bridge."""
    needs_for_bridge: str = ""
    """What starts that bridge, if nothing else can wake it."""
    host_variable: str = ""
    """Gives a `frames` bridge its harness's pid, if roles pass to a session that replaces one."""
    mcp_client: str = ""
    """The name that it gives our MCP server."""

    def module(self, name: str) -> Any:
        """One of its package's modules, or None if it has none of that name."""
        path = f"{__package__}.{self.name}.{name}"
        try:
            return import_module(path)
        except ModuleNotFoundError as error:
            if error.name != path:
                raise
            return None


# Where a shell shows several and the inner one cannot be told, the first wins.
HARNESSES = (
    Harness(
        name="pi",
        title="Pi",
        program="pi",
        sid_variables=("PI_SESSION_ID", "PARLEY_PI_SESSION"),
        marker="PI_CODING_AGENT",
        variable_prefix="PI_",
        marker_suffices=True,  # For its `!` commands.
        bridge="frames",
        needs_for_bridge="extension",
    ),
    Harness(
        name="codex",
        title="Codex",
        program="codex",
        sid_variables=("CODEX_THREAD_ID",),
        marker="CODEX_CI",
        variable_prefix="CODEX_",
        session_variables="CODEX_(SESSION|TOOL_CALL)_ID",
        sandbox_marker="CODEX_SANDBOX_NETWORK_DISABLED",
        address_variable="CODEX_HOME",
        home_variable="CODEX_HOME",
        mcp_client="codex-mcp-client",
    ),
    Harness(
        name="claude",
        title="Claude Code",
        program="claude",
        sid_variables=("CLAUDE_CODE_SESSION_ID",),
        marker="CLAUDECODE",
        variable_prefix="CLAUDE",
        session_variables=(
            "CLAUDE_CODE_(ENTRYPOINT|SSE_PORT|MESSAGING_.*|.*SESSION.*)"
            "|CLAUDE_(ENV_FILE|PROJECT_DIR)"
        ),
        sandbox_marker="SANDBOX_RUNTIME",
        address_variable="CLAUDE_CODE_MESSAGING_SOCKET",
        pid_variable="CLAUDE_PID",
        home_variable="CLAUDE_CONFIG_DIR",
        bridge="mcp",
        mcp_client="claude-code",
    ),
    Harness(
        name="opencode",
        title="OpenCode",
        program="opencode",
        sid_variables=("PARLEY_OPENCODE_SESSION",),
        marker="OPENCODE",
        variable_prefix="OPENCODE",
        bridge="frames",
        needs_for_bridge="plugin",
        mcp_client="opencode",
    ),
    Harness(
        name="qwen",
        title="Qwen Code",
        program="qwen",
        sid_variables=("QWEN_CODE_SESSION_ID",),
        marker="QWEN_CODE",
        variable_prefix="QWEN_",
        session_variables=(
            "QWEN_CODE_(MESSAGING_.*|PROJECT_DIR|PROMPT_ID|AGENT_ID|MODEL.*|LAUNCHER_PID)"
        ),
        address_variable="QWEN_CODE_MESSAGING_SOCKET",
        pid_in_address=True,
        home_variable="QWEN_HOME",
        bridge="mcp",
        needs_for_bridge="MCP server",
        mcp_client="qwen-cli-mcp-client-parley",
    ),
    Harness(
        name="copilot",
        title="Copilot CLI",
        program="copilot",
        sid_variables=("COPILOT_AGENT_SESSION_ID",),
        marker="COPILOT_CLI",
        variable_prefix="COPILOT_",
        session_variables="COPILOT_(LOADER_PID|SUPERVISED|CLI_(BINARY_VERSION|RESOLVED_DIST_DIR))",
        bridge="frames",
        needs_for_bridge="extension",
        host_variable="COPILOT_LOADER_PID",
        mcp_client="copilot-cli",
    ),
)
BY_NAME = {harness.name: harness for harness in HARNESSES}
WAKE_TYPES = (*sorted(BY_NAME), NEVER)
HOME_VARIABLES = tuple(sorted(each.home_variable for each in HARNESSES if each.home_variable))
