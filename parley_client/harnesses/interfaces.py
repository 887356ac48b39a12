"""What a harness's `waking`, `state`, `following`, `joining` and `mcp` modules provide."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from parley_client.harnesses.table import BY_NAME
from parley_client.store.home import Store
from parley_client.store.session_states import SessionState
from parley_client.store.sessions import Endpoint

# A plugin that can change only a tool call's arguments names the session in this one.
SESSION_ARGUMENT = "_session"


class Unreachable(Exception):
    """Why a session cannot be woken: a clause in lower case, with the fix if there is one."""


class Ended(Unreachable):
    """No process has the session open."""


class Waker(Protocol):
    """A harness's `waking` module. Its calls block, and may run in any thread.

    They raise Unreachable, or OSError. A PermissionError is taken for a sandbox around the caller.
    """

    def probe(self, endpoint: Endpoint) -> None:
        """Return if a notice would reach the session now. It must not disturb the session."""

    def deliver(self, endpoint: Endpoint, text: str) -> None:
        """Hand over one notice, within ten seconds. A repeat differs in its text."""

    def run_of(self, endpoint: Endpoint) -> str | None:
        """A name that changes when the session is resumed, or None if that cannot be seen.

        May be left out. It is called often and under a channel's lock, so it must be quick.
        """

    def preload(self) -> None:
        """Import what the other calls import late. May be left out."""


class StateReader(Protocol):
    """A harness's `state` module. Without one, its bridge saves its sessions' states."""

    def read(self, endpoints: Sequence[Endpoint], timeout: float | None) -> list[SessionState]:
        """One for each. It starts no event loop, and never raises.

        A server gets `timeout` seconds to answer, or by default a few.
        """


class StateFollower(Protocol):
    """A harness's `following` module, which only the daemon loads."""

    async def follow(
        self, endpoints: Sequence[Endpoint], tell: Callable[[Endpoint, SessionState], None]
    ) -> None:
        """Tell each session's state at once, and again whenever it changes, until cancelled."""


class Joining(Protocol):
    """A harness's `joining` module. It runs in a child of the session, with its `variables`."""

    def ends_with_turn(self, variables: Mapping[str, str]) -> bool:
        """Whether this is a one-shot run, which exits instead of waiting for a notice."""

    def doubt(self, variables: Mapping[str, str], has_bridge: bool) -> str | None:
        """Why a notice that is handed over may not reach the model. May be left out."""

    def caveat(self, endpoint: Endpoint) -> str | None:
        """What else the session should know about its notices, in sentences. May be left out."""


class Approval(Protocol):
    """A harness's `approval` module, which `parley integrations approve NAME` runs."""

    def answer(self, request: object) -> Mapping[str, object]:
        """The hook's output for its input. It approves only what is pre-approved everywhere."""


class ToolCall(NamedTuple):
    client: str
    """The name that the client gave in the handshake."""
    meta: dict[str, Any]
    store: Store | None
    """None if it is on another machine."""


class McpClient(Protocol):
    """A harness's `mcp` module."""

    def shell_variables(self, call: ToolCall) -> dict[str, str] | None:
        """Those that name the calling session in its shell. None if the call is another's."""


class McpBridge(McpClient, Protocol):
    """The `mcp` module of a harness whose bridge is our MCP server."""

    CAPABILITY: str
    NOTIFICATION: str
    """The method that carries a notice to a session that has no inbox. Both may be empty."""

    def own_inbox(self) -> str:
        """The path at which the session that started us listens, or will. May be empty."""

    def post(self, inbox: str, text: str) -> None:
        """Hand over a notice, as the session's own child. Raises as `Waker.deliver` does."""


def waker_of(wake: str) -> Waker:
    """Raises Unreachable if only a bridge can wake a session of this wake type."""
    if not (harness := BY_NAME.get(wake)):
        raise Unreachable(f"this version does not know the wake type {wake}")
    waker: Waker | None = harness.module("waking")
    if waker is None:
        raise Unreachable(
            f"its {harness.title} session is not running Parley's {harness.needs_for_bridge}; "
            f"see `parley setup {harness.name}`"
        )
    return waker
