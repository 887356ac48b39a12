"""The daemon's address on Linux and macOS: a Unix socket that only its own user can reach."""

import logging
import os
import resource
import select
import socket
import struct
import sys
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Self

import trio

from parley_client.errors import ParleyError
from parley_client.store.home import Store
from parley_client.transport.addresses import private_address
from parley_client.transport.unix_socket import PREFIX
from parleyd.peer import MAX_CONNECTIONS, Admission, Peer

assert sys.platform != "win32"

log = logging.getLogger(__name__)

_DESCRIPTORS = 4 * MAX_CONNECTIONS
# Kept from connections for the store's files: a quarter, and at least this many.
_RESERVED = 32


class Listener:
    def __init__(self, store: Store) -> None:
        self._name = f"{PREFIX}{store.key()}.sock"
        self._accepting = trio.CancelScope()

    def __enter__(self) -> Self:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _DESCRIPTORS)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))
        self._listen()
        return self

    def _listen(self) -> None:
        address = private_address(self._name)
        try:
            with ExitStack() as on_failure:
                listening = on_failure.enter_context(socket.socket(socket.AF_UNIX))
                with suppress(FileNotFoundError):
                    os.unlink(address)  # We hold the store's lock, so it is a dead daemon's.
                listening.bind(address)
                os.chmod(address, 0o600)
                listening.listen(socket.SOMAXCONN)
                self._file = os.stat(address)
                on_failure.pop_all()
        except OSError as error:
            raise ParleyError(
                "daemon_failed",
                f"Cannot listen on {address}: {error.strerror}. In a sandbox, start the "
                "daemon from outside it.",
            ) from error
        self.address, self._socket = address, listening

    def restore(self) -> None:
        """Listen anew, perhaps at another address. Those who are connected stay so."""
        self._listen()
        self._accepting.cancel()

    def __exit__(self, *exception: object) -> None:
        if self.is_in_place():
            os.unlink(self.address)
        self._socket.close()

    def is_in_place(self) -> bool:
        try:
            return os.path.samestat(os.stat(self.address), self._file)
        except OSError:
            return False

    async def serve(self, handler: Callable[[Peer], Awaitable[None]]) -> None:
        admission = Admission(handler, _most_connections)

        async def admit(stream: trio.SocketStream) -> None:
            if _is_same_user(stream):
                peer = Peer(stream, partial(_has_hung_up, stream), partial(_send_nowait, stream))
                await admission.admit(peer)
            else:
                log.warning("Refused another user's connection")

        async with trio.open_nursery() as connections:
            while True:
                listener = trio.SocketListener(trio.socket.from_stdlib_socket(self._socket))
                with trio.CancelScope() as self._accepting:  # Its end closes that socket.
                    await trio.serve_listeners(admit, [listener], handler_nursery=connections)


def _most_connections() -> int:
    """A client that is refused goes direct. One that we cannot serve would fail or have to wait."""
    descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if descriptors == resource.RLIM_INFINITY:
        return MAX_CONNECTIONS
    return max(0, min(MAX_CONNECTIONS, descriptors - max(_RESERVED, descriptors // 4)))


def _is_same_user(stream: trio.SocketStream) -> bool:
    option = getattr(socket, "SO_PEERCRED", None)
    if option is None:
        return True  # The directory's mode is the only guard.
    _, uid, _ = struct.unpack("iII", stream.getsockopt(socket.SOL_SOCKET, option, 12))
    return bool(uid == os.getuid())


def _send_nowait(stream: trio.SocketStream, data: bytes) -> int:
    try:
        return os.write(stream.socket.fileno(), data)
    except OSError:
        return 0


def _has_hung_up(stream: trio.SocketStream) -> bool:
    poll = select.poll()
    poll.register(stream.socket.fileno(), select.POLLOUT)
    return any(events & select.POLLHUP for _, events in poll.poll(0))
