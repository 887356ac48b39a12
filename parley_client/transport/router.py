"""The one place that picks a route. No caller learns which one it got."""

import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeAlias, TypeVar

from parley_client.errors import ParleyError
from parley_client.operations import method_name
from parley_client.store import daemon_record
from parley_client.store.channel import WRITER_TIMEOUT, perform
from parley_client.store.home import Store, channel_of
from parley_client.trace import trace
from parley_client.transport.pool import Pool

if TYPE_CHECKING:
    from parley_client.filewatch.sleeper import Sleeper
    from parley_client.transport.link import Link
    from parley_client.transport.remote import RemoteRouter

P = ParamSpec("P")
R = TypeVar("R")

# A daemon this silent counts as hung. If it was only slow, repeating its work is harmless.
_TIMEOUT = 1.0
_TIMEOUT_IF_REQUIRED = 3 * WRITER_TIMEOUT
# Then we go direct for this long. So does a wait that finds no daemon, before it asks again.
_DIRECT_SPELL = 10.0

# A direct wait costs two `stat` calls per look.
_POLL_INTERVAL = 0.04
# A role's state shows in no file of its channel, so a wait for one asks this often,
_STATE_INTERVAL = 0.1
# or less often if asking would take over a twentieth of a core.
_STATE_IDLE_FACTOR = 20


# Its `store` is None if the files are on another machine.
AnyRouter: TypeAlias = "Router | RemoteRouter"


def open_router(home: str | None = None, *, lasting: bool = False) -> AnyRouter:
    """A `lasting` process can afford to load a file watcher, which makes direct waits prompt."""
    if home is not None:
        require_local("`home`")
    elif address := _remote_address():
        from parley_client.transport.remote import RemoteRouter

        return RemoteRouter(address)
    return Router(Store(home), lasting=lasting)


def require_local(what: str) -> None:
    """Refuse what would start a second conversation, in a store on this machine."""
    if _remote_address():
        raise ParleyError(
            "local_only",
            f"{what} needs a local store, but PARLEY_SOCKET is set. Use it on the daemon's "
            "machine, or unset PARLEY_SOCKET.",
        )


def _remote_address() -> str:
    return os.path.expanduser(os.environ.get("PARLEY_SOCKET", "").strip())


class Router:
    """Safe to share between threads. Keeps its connections for later calls until closed."""

    def __init__(self, store: Store, *, lasting: bool = False) -> None:
        self.store = store
        self._lasting = lasting
        mode = os.environ.get("PARLEY_DAEMON", "").strip().lower() or "auto"
        if mode not in ("never", "auto", "require"):
            raise ParleyError("usage", "PARLEY_DAEMON must be never, auto or require.")
        self._required = mode == "require"
        self._timeout = _TIMEOUT_IF_REQUIRED if self._required else _TIMEOUT
        self._direct_until = float("inf") if mode == "never" else 0.0
        self._idle: Pool[Link] = Pool()
        self._sleepers: Pool[Sleeper] = Pool()

    def close(self) -> None:
        self._idle.close()
        self._sleepers.close()

    def call(
        self, operation: Callable[Concatenate[Store, P], R], *_: P.args, **params: P.kwargs
    ) -> R:
        try:
            result: R = self._remote(
                method_name(operation), params, lambda link: link.answer(self._timeout)
            )
        except _NoDaemon:
            return self._direct(operation, params)
        return result

    def wait(
        self,
        timeout: float | None,
        operation: Callable[Concatenate[Store, P], R | None],
        *_: P.args,
        **params: P.kwargs,
    ) -> R | None:
        """The operation's first answer that is not None, or None after `timeout` seconds."""
        deadline = float("inf") if timeout is None else time.monotonic() + timeout
        channel = str(params["channel"])
        seen: object = None
        ask_again = float("inf")

        def look() -> R | None:
            nonlocal seen, ask_again
            before, seen = seen, perform(Store.fingerprint, self.store, {"channel": channel})
            if seen == before and time.monotonic() < ask_again:
                return None
            started = time.thread_time()
            found = self._direct(operation, params)
            if params.get("state"):
                # The first look also loads modules, which says nothing of the next one's cost.
                cost = time.thread_time() - started if before else 0.0
                ask_again = time.monotonic() + max(_STATE_INTERVAL, cost * _STATE_IDLE_FACTOR)
            return found

        def attend(link: "Link") -> R | None:
            while True:
                try:
                    answer: R | None = link.answer(_TIMEOUT)
                    return answer
                except TimeoutError:
                    if time.monotonic() > deadline + self._timeout:
                        raise
                # A hung daemon is as silent as a quiet channel. Only the files can tell.
                if not self._required and (found := look()) is not None:
                    raise _Overtaken(found)

        while True:
            left = None if timeout is None else max(0.0, deadline - time.monotonic())
            try:
                remote: R | None = self._remote(
                    method_name(operation), params | {"timeout": left}, attend
                )
                return remote
            except _Overtaken as overtaken:
                result: R = overtaken.args[0]
                return result
            except _NoDaemon:
                pass
            found = self._poll(channel, look, min(deadline, time.monotonic() + _DIRECT_SPELL))
            if found is not None or time.monotonic() >= deadline:
                return found

    def _poll(self, channel: str, look: Callable[[], R | None], deadline: float) -> R | None:
        def is_its_file(name: str) -> bool:
            return channel_of(name.lower()) == channel.lower()

        sleeper = None
        if self._lasting:
            from parley_client.filewatch.sleeper import Sleeper

            sleeper = self._sleepers.take() or Sleeper(self.store.channels.path)
        try:
            while (found := look()) is None and time.monotonic() < deadline:
                if sleeper:
                    sleeper.sleep(_POLL_INTERVAL, is_its_file)
                else:
                    time.sleep(_POLL_INTERVAL)
            return found
        finally:
            if sleeper:
                self._sleepers.put(sleeper)

    def ask_daemon(self, method: str, params: dict[str, Any], timeout: float) -> Any:
        """For what only a daemon can do. Raises ConnectionError if none answers."""
        try:
            return self._remote(method, params, lambda link: link.answer(timeout))
        except (_NoDaemon, ParleyError) as error:
            raise ConnectionError from error

    @property
    def daemon_hangs(self) -> bool:
        return time.monotonic() < self._direct_until < float("inf")

    def _direct(self, operation: Callable[..., R], params: dict[str, Any]) -> R:
        trace(f"{method_name(operation)}: direct")
        return perform(operation, self.store, params)

    def _remote(self, method: str, params: dict[str, Any], attend: Callable[["Link"], Any]) -> Any:
        while True:
            link, reused = self._connect()
            trace(f"{method}: through the daemon")
            try:
                link.ask(method, params, self._timeout)
                result = attend(link)
            except BaseException as error:
                link.close()
                if not isinstance(error, OSError):
                    raise
                if "repeat" in params:
                    params["repeat"] = True
                from parley_client.transport.link import Rejected

                if self._required and isinstance(error, Rejected):
                    raise error.as_error("The daemon") from error
                if isinstance(error, TimeoutError):
                    self._direct_until = time.monotonic() + _DIRECT_SPELL
                elif reused:
                    continue  # The daemon may have been restarted since the last call.
                raise self._unavailable(f"it did not answer ({error})") from error
            self._idle.put(link)
            return result

    def _connect(self) -> tuple["Link", bool]:
        """A link, and whether it has been used before."""
        if not self._required and time.monotonic() < self._direct_until:
            raise _NoDaemon
        if link := self._idle.take():
            return link, True
        if not daemon_record.daemon_lock(self.store).is_taken():
            raise self._unavailable("it is not running")
        if (record := daemon_record.read(self.store)) is None:
            raise self._unavailable(daemon_record.IN_TRANSITION)
        if mismatch := record.mismatch():
            raise self._unavailable(mismatch)
        # Late: `socket` is a tenth of a direct call.
        from parley_client.transport.link import Link, is_daemon_address

        if not is_daemon_address(record.socket):
            raise self._unavailable("its socket is not visible from here")
        try:
            return Link(record.socket, _TIMEOUT), False
        except OSError as error:
            raise self._unavailable(f"its socket cannot be reached ({error})") from error

    def _unavailable(self, reason: str) -> Exception:
        trace(f"no daemon: {reason}")
        if not self._required:
            return _NoDaemon()
        return ParleyError(
            "daemon_unavailable",
            f"PARLEY_DAEMON=require, but {reason}. See `parley daemon status`.",
        )


class _NoDaemon(Exception):
    """None answers, so go direct."""


class _Overtaken(Exception):
    """The files gave a wait its answer before the daemon did."""
