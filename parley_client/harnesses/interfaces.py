"""What a harness's `waking` and `mcp` modules provide."""

from typing import Protocol

from parley_client.harnesses.table import BY_NAME
from parley_client.store.sessions import Endpoint


class Unreachable(Exception):
    """Why a session cannot be woken: a clause in lower case, with the fix if there is one."""


class Waker(Protocol):
    """A harness's `waking` module. Both calls block, and may run in any thread.

    They raise Unreachable, or OSError. A PermissionError is taken for a sandbox around the caller.
    """

    def probe(self, endpoint: Endpoint) -> None:
        """Return if a notice would reach the session now. It must not disturb the session."""

    def deliver(self, endpoint: Endpoint, text: str) -> None:
        """Hand over one notice, within ten seconds. A repeat differs in its text."""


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
