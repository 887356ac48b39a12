"""A connected client, whatever it came through, and the limit on their number."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

import trio

from parleyd.rpc import INVALID_REQUEST, failure

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 2000
# For a line that has begun to arrive, and for an answer to be taken. An idle client may stay.
STALL_TIMEOUT = 30.0


class Peer(NamedTuple):
    stream: trio.abc.Stream
    has_gone: Callable[[], bool]
    """True once it can no longer read. One that has only finished writing still wants answers."""
    send_nowait: Callable[[bytes], int] = lambda data: 0
    """How many of the bytes could be sent without blocking. Safe in any thread."""


class Admission:
    def __init__(
        self,
        handler: Callable[[Peer], Awaitable[None]],
        limit: Callable[[], int] = lambda: MAX_CONNECTIONS,
    ) -> None:
        self._handler = handler
        self._limit = limit
        self._connections = 0

    async def admit(self, peer: Peer) -> None:
        if self._connections >= (limit := self._limit()):
            reason = f"The limit is {limit} connections"
            log.warning("Refused a connection. %s", reason)
            with suppress(trio.BrokenResourceError):
                await peer.stream.send_all(failure(INVALID_REQUEST, reason).encode() + b"\n")
            return
        self._connections += 1
        try:
            await self._handler(peer)
        except* Exception:  # Such as no memory for its answers. The other clients are served on.
            log.exception("A connection failed")
        finally:
            self._connections -= 1
