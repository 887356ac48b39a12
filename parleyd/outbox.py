"""The answers on their way to one client."""

import math
import threading
from collections import deque
from contextlib import suppress

import trio

from parleyd.peer import STALL_TIMEOUT, Peer

_FAREWELL_TIMEOUT = 1.0


class Outbox:
    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._guard = threading.Lock()
        self._unsent: deque[bytes] = deque()
        self._flushing = trio.Lock()
        self._flushes: set[trio.CancelScope] = set()
        self._stalled = False

    def put(self, answer: str) -> None:
        """Sends what the connection takes at once; `flush` must follow.

        Any thread may call it. That spares an answer the way back through the event loop, which
        takes as long as an fsync.
        """
        data = answer.encode() + b"\n"
        with self._guard:
            if rest := data if self._unsent else data[self._peer.send_nowait(data) :]:
                self._unsent.append(rest)

    async def flush(self) -> bool:
        """False if the client did not take its answers in time."""
        if not self._unsent:
            return True
        stopping = trio.current_effective_deadline() == -math.inf
        # Shielded, so that a write that was finished is also confirmed when the daemon stops.
        timeout = _FAREWELL_TIMEOUT if stopping else STALL_TIMEOUT
        with trio.move_on_after(timeout, shield=True) as scope:
            self._flushes.add(scope)
            try:
                await self._send_all()
            finally:
                self._flushes.remove(scope)
        self._stalled |= scope.cancelled_caught
        return not self._stalled

    async def hurry_when_cancelled(self) -> None:
        try:
            await trio.sleep_forever()
        finally:
            for scope in self._flushes:
                scope.deadline = min(scope.deadline, trio.current_time() + _FAREWELL_TIMEOUT)

    async def _send_all(self) -> None:
        async with self._flushing:
            while self._unsent and not self._stalled:
                # Notifications that it sent before leaving still count.
                with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                    await self._peer.stream.send_all(self._unsent[0])
                self._unsent.popleft()
