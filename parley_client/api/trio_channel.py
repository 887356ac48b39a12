"""`Channel` for trio programs: the same methods, each run in a worker thread."""

import threading
from collections.abc import AsyncGenerator, Callable, Coroutine
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import trio

from parley_client.api.across import Home
from parley_client.api.channel import Channel
from parley_client.api.results import Message

P = ParamSpec("P")
R = TypeVar("R")


class _Cancellable(Channel):
    _check_cancelled = staticmethod(trio.from_thread.check_cancelled)


def _threaded(
    method: Callable[Concatenate[Channel, P], R], *, waits: bool = False
) -> Callable[Concatenate["TrioChannel", P], Coroutine[Any, Any, R]]:
    """Only a wait is abandoned when cancelled: what a send or a read did must reach its caller."""

    async def call(self: "TrioChannel", /, *args: P.args, **kwargs: P.kwargs) -> R:
        def work() -> R:
            channel = self._open()
            try:
                return method(channel, *args, **kwargs)
            finally:
                if self._closed:  # An abandoned wait gives its connection back late.
                    channel.close()

        # Its own limiter, or forty waits would hold up every other thread of the program.
        limiter = trio.CapacityLimiter(1) if waits else None
        return await trio.to_thread.run_sync(work, abandon_on_cancel=waits, limiter=limiter)

    wraps(method)(call)
    return call


class TrioChannel:
    """A `Channel` whose methods are awaited. A wait can be cancelled, and that loses nothing.

    Args:
        name: The channel's name.
        role: The role to act as. It must `join` before it sends or receives.
        sid: The session's id. By default PARLEY_ID, or the id of the agent's session in which this
            program runs, or else the role.
        home: The store's directory. By default PARLEY_HOME, or else `~/.parley`.
    """

    def __init__(self, name: str, role: str, *, sid: str | None = None, home: Home = None) -> None:
        self._make = partial(_Cancellable, name, role, sid=sid, home=home)
        self._making = threading.Lock()
        self._channel: Channel | None = None
        self._closed = False

    def _open(self) -> Channel:
        # On first use, since opening reads files and may ask the daemon.
        with self._making:
            self._channel = self._channel or self._make()
            return self._channel

    async def __aenter__(self) -> Self:
        await trio.to_thread.run_sync(self._open)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Release connections. The role stays joined."""
        self._closed = True
        if self._channel:
            self._channel.close()
        await trio.lowlevel.cancel_shielded_checkpoint()

    join = _threaded(Channel.join)
    leave = _threaded(Channel.leave)
    handoff = _threaded(Channel.handoff)
    send = _threaded(Channel.send)
    receive = _threaded(Channel.receive)
    wait = _threaded(Channel.wait, waits=True)
    members = _threaded(Channel.members)
    wait_for_members = _threaded(Channel.wait_for_members, waits=True)
    tasks = _threaded(Channel.tasks)
    release_task = _threaded(Channel.release_task)
    log = _threaded(Channel.log)
    _next_page = _threaded(Channel._next_page, waits=True)

    async def follow(
        self, after: int, *, sender: str | None = None, to: str | None = None
    ) -> AsyncGenerator[Message, None]:
        """Every message after a seq, whoever it is for, as it arrives.

        Args:
            after: The seq to start after. 0 starts at the first message.
            sender: Only this role's messages.
            to: Only the messages that reach this role.
        """
        ts = None
        while True:
            for message in await self._next_page(after, ts, sender, to):
                after, ts = message.seq, message.ts
                yield message
