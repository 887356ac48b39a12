"""The harnesses. A new one needs a row here, and a package named after its wake type.

That package is loaded late. It provides what `Driver` describes, and a `setup` module.
"""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

from parley_client.store.roster import NEVER

if TYPE_CHECKING:
    from parley_client.store.sessions import Endpoint


class Harness(NamedTuple):
    wake: str
    title: str
    sid_variables: tuple[str, ...]
    marker: str
    """Set in every shell of this harness, also in those that get no session id."""
    sandbox_marker: str = ""
    address_variable: str = ""
    pid_variable: str = ""
    """Only for a harness whose session id can change within one process."""
    bridge: str = ""


# Where a shell shows several and the inner one cannot be told, the first wins.
HARNESSES = (
    Harness("pi", "Pi", ("PI_SESSION_ID", "PARLEY_PI_SESSION"), "PI_CODING_AGENT", bridge="frames"),
    Harness(
        "codex",
        "Codex",
        ("CODEX_THREAD_ID",),
        "CODEX_CI",
        sandbox_marker="CODEX_SANDBOX_NETWORK_DISABLED",
        address_variable="CODEX_HOME",
    ),
    Harness(
        "claude",
        "Claude Code",
        ("CLAUDE_CODE_SESSION_ID",),
        "CLAUDECODE",
        sandbox_marker="SANDBOX_RUNTIME",
        address_variable="CLAUDE_CODE_MESSAGING_SOCKET",
        pid_variable="CLAUDE_PID",
        bridge="mcp",
    ),
    Harness("opencode", "OpenCode", ("PARLEY_OPENCODE_SESSION",), "OPENCODE", bridge="frames"),
)
BY_WAKE = {harness.wake: harness for harness in HARNESSES}
WAKE_TYPES = (*sorted(BY_WAKE), NEVER)


class Unreachable(Exception):
    """Why a session cannot be woken: a clause in lower case, with the fix if there is one."""


class Driver(Protocol):
    """The routes that need no bridge. Both calls block, and may run in any thread.

    They raise Unreachable, or OSError. A PermissionError is taken for a sandbox around the caller.
    """

    def probe(self, endpoint: "Endpoint") -> None:
        """Return if a notice would reach the session now. It must not disturb the session."""

    def deliver(self, endpoint: "Endpoint", text: str) -> None:
        """Hand over one notice, within ten seconds. A repeat differs in its text."""


def driver(wake: str) -> Driver:
    if wake not in BY_WAKE:
        raise Unreachable(f"this version does not know the wake type {wake}")
    return cast(Driver, import_module(f"parley_client.harnesses.{wake}"))
