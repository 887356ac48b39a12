"""The route to a daemon elsewhere. It has no fallback, which would split the conversation."""

import math
import time
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from parley_client.errors import ParleyError
from parley_client.operations import method_name
from parley_client.store.channel import WRITER_TIMEOUT
from parley_client.store.home import Store
from parley_client.trace import trace
from parley_client.transport.link import Link, NotUnderstood, Rejected
from parley_client.transport.pool import Pool
from parley_client.version import __version__

P = ParamSpec("P")
R = TypeVar("R")

# A write may queue for the channel's lock. Nothing else keeps a daemon from answering at once.
_WRITE_TIMEOUT = 3 * WRITER_TIMEOUT
_TIMEOUT = 10.0
# A link can die without closing, and is then as silent as a quiet channel. So a wait is asked for
# in slices, each of which must be answered.
_SLICE = 20.0
_RECONNECT_INTERVAL = 0.25


class RemoteRouter:
    """Safe to share between threads. Keeps its connections for later calls until closed."""

    store = None
    daemon_hangs = False

    def __init__(self, address: str) -> None:
        self._address = address
        self._idle = Pool[Link]()
        self._has_answered = False

    def close(self) -> None:
        self._idle.close()

    def call(
        self, operation: Callable[Concatenate[Store, P], R], *_: P.args, **params: P.kwargs
    ) -> R:
        try:
            result: R = self._ask(method_name(operation), params, _WRITE_TIMEOUT)
        except OSError as error:
            raise self._unavailable(error) from error
        return result

    def wait(
        self,
        timeout: float | None,
        operation: Callable[Concatenate[Store, P], R | None],
        *_: P.args,
        **params: P.kwargs,
    ) -> R | None:
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while True:
            span = max(0.0, min(_SLICE, deadline - time.monotonic()))
            try:
                found: R | None = self._ask(
                    method_name(operation), params | {"timeout": span}, span + _TIMEOUT
                )
            except OSError as error:
                # An address that has never answered may be mistyped. And with the link down, we
                # cannot say that no message came.
                hopeless = not self._has_answered or isinstance(error, NotUnderstood | Rejected)
                if hopeless or time.monotonic() >= deadline:
                    raise self._unavailable(error) from error
                trace(f"link down, reconnecting: {error}")
                time.sleep(_RECONNECT_INTERVAL)
            else:
                if found is not None or time.monotonic() >= deadline:
                    return found

    def _ask(self, method: str, params: dict[str, Any], timeout: float) -> Any:
        trace(f"{method}: through PARLEY_SOCKET")
        link = self._idle.take() or self._connect()
        try:
            result = _exchange(link, method, params, timeout)
        except Rejected:
            raise
        except ConnectionError:
            # Once more, since the link may be back already. Every operation is safe to repeat.
            repeat = {"repeat": True} if "repeat" in params else {}
            link = self._connect()
            result = _exchange(link, method, params | repeat, timeout)
        self._idle.put(link)
        return result

    def _connect(self) -> Link:
        """Each link is asked for its version, since the daemon may have been upgraded."""
        link = Link(self._address, _TIMEOUT)
        match _exchange(link, "daemon.status", {}, _TIMEOUT):
            case {"version": version} if version == __version__:
                self._has_answered = True
                return link
            case {"version": version}:
                link.close()
                raise ParleyError(
                    "version_mismatch",
                    f"The daemon at PARLEY_SOCKET is version {version!r:.40}, and this is "
                    f"{__version__}. Install one version on both sides, then restart the daemon.",
                )
        link.close()
        raise NotUnderstood

    def _unavailable(self, error: OSError) -> ParleyError:
        if isinstance(error, Rejected):
            return error.as_error("The daemon at PARLEY_SOCKET")
        return ParleyError(
            "daemon_unavailable",
            f"No daemon answers at PARLEY_SOCKET={self._address}: {error.strerror or error}. "
            "Check the link, and `parley daemon status` on the daemon's machine.",
        )


def _exchange(link: Link, method: str, params: dict[str, Any], timeout: float) -> Any:
    try:
        link.ask(method, params, timeout)
        return link.answer(timeout)
    except BaseException:
        link.close()
        raise
