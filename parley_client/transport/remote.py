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
from parley_client.transport.link import (
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    UNKNOWN_PARAMETER,
    Link,
    NotUnderstood,
    Rejected,
)
from parley_client.transport.pool import Pool
from parley_client.version import PROTOCOL, __version__

P = ParamSpec("P")
R = TypeVar("R")

# A write may queue for the channel's lock. Nothing else keeps a daemon from answering at once.
_WRITE_TIMEOUT = 3 * WRITER_TIMEOUT
_TIMEOUT = 10.0
# A link can die without closing, and is then as silent as a quiet channel. So a wait is asked for
# in slices, each of which must be answered.
_SLICE = 20.0
_RECONNECT_INTERVAL = 0.25

_UPGRADE_THERE = "Upgrade Parley on the daemon's machine, then run `parley daemon restart` there."


class RemoteRouter:
    """Safe to share between threads. Keeps its connections for later calls until closed."""

    store = None
    daemon_hangs = False

    def __init__(self, address: str) -> None:
        self._address = address
        self._idle = Pool[Link]()
        self._has_answered = False
        self._version: object = None

    def close(self) -> None:
        self._idle.close()

    def call(
        self, operation: Callable[Concatenate[Store, P], R], *_: P.args, **params: P.kwargs
    ) -> R:
        try:
            result: R = self._ask(operation, params, _WRITE_TIMEOUT)
        except OSError as error:
            raise self._unavailable(error, method_name(operation)) from error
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
                found: R | None = self._ask(operation, params | {"timeout": span}, span + _TIMEOUT)
            except OSError as error:
                # An address that has never answered may be mistyped. And with the link down, we
                # cannot say that no message came.
                hopeless = not self._has_answered or isinstance(error, NotUnderstood | Rejected)
                if hopeless or time.monotonic() >= deadline:
                    raise self._unavailable(error, method_name(operation)) from error
                trace(f"link down, reconnecting: {error}")
                time.sleep(_RECONNECT_INTERVAL)
            else:
                if found is not None or time.monotonic() >= deadline:
                    return found

    def _ask(self, operation: Callable[..., object], given: dict[str, Any], timeout: float) -> Any:
        method, params = method_name(operation), _needed(operation, given)
        trace(f"{method}: through PARLEY_SOCKET")
        link = self._idle.take() or self._connect()
        try:
            result = _exchange(link, method, params, timeout)
        except Rejected:
            raise
        except ConnectionError:
            # Once more, since the link may be back already. Every operation is safe to repeat.
            repeat = {"repeat": True} if "repeat" in given else {}
            link = self._connect()
            result = _exchange(link, method, params | repeat, timeout)
        self._idle.put(link)
        return result

    def ask_daemon(self, method: str, params: dict[str, Any], timeout: float) -> Any:
        """For a bridge, whose calls must not be repeated blindly. Raises ConnectionError."""
        try:
            link = self._idle.take() or self._connect(min(timeout, _TIMEOUT))
            result = _exchange(link, method, params, timeout)
        except (OSError, ParleyError) as error:
            self._idle.close()  # They went over the same link.
            raise ConnectionError(str(error)) from error
        self._idle.put(link)
        return result

    def check(self) -> None:
        """Raises OSError unless a daemon answers, and ParleyError if it has another protocol."""
        self._connect().close()

    def _connect(self, timeout: float = _TIMEOUT) -> Link:
        """Each link is asked for its protocol, since the daemon may have been upgraded."""
        link = Link(self._address, timeout)
        match _exchange(link, "daemon.status", {}, timeout):
            case {"version": version, **status} if status.get("protocol") == PROTOCOL:
                self._has_answered, self._version = True, version
                return link
            case {"version": version, **status}:
                link.close()
                raise _other_protocol(version, status.get("protocol"))
        link.close()
        raise NotUnderstood

    def _unavailable(self, error: OSError, method: str) -> ParleyError:
        if not isinstance(error, Rejected):
            return ParleyError(
                "daemon_unavailable",
                f"No daemon answers at PARLEY_SOCKET={self._address}: {error.strerror or error}. "
                "Check the link, and `parley daemon status` on the daemon's machine.",
            )
        _, unknown, names = str(error).partition(UNKNOWN_PARAMETER)
        if error.number == METHOD_NOT_FOUND or (error.number == INVALID_PARAMS and unknown):
            lack = f"parameter{names:.200} for {method}" if unknown else f"method {method}"
            return ParleyError(
                "version_mismatch",
                f"The daemon at PARLEY_SOCKET (version {self._version!r:.40}) has no {lack}, so "
                f"it did nothing. This is version {__version__}. {_UPGRADE_THERE}",
            )
        return error.as_error("The daemon at PARLEY_SOCKET")


def _other_protocol(version: object, protocol: object) -> ParleyError:
    is_newer = isinstance(protocol, int) and protocol > PROTOCOL
    speaks = "has no protocol number" if protocol is None else f"speaks protocol {protocol!r:.20}"
    return ParleyError(
        "version_mismatch",
        f"The daemon at PARLEY_SOCKET (version {version!r:.40}) {speaks}, and this Parley (version "
        f"{__version__}) speaks protocol {PROTOCOL}. "
        + ("Upgrade Parley on this machine." if is_newer else _UPGRADE_THERE),
    )


def _needed(operation: Callable[..., object], params: dict[str, Any]) -> dict[str, Any]:
    """Without those that have their default, which an older daemon may not know."""
    defaults = operation.__kwdefaults__ or {}
    return {k: v for k, v in params.items() if k not in defaults or v != defaults[k]}


def _exchange(link: Link, method: str, params: dict[str, Any], timeout: float) -> Any:
    try:
        link.ask(method, params, timeout)
        return link.answer(timeout)
    except BaseException:
        link.close()
        raise
