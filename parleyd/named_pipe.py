"""The daemon's address on Windows: a named pipe that only its own user can open, and only here."""

import ctypes
import logging
import os
import sys
from collections.abc import Awaitable, Callable
from typing import Self

import trio

from parley_client import win32
from parley_client.errors import ParleyError
from parley_client.store.home import Store
from parley_client.transport.named_pipe import PREFIX
from parleyd.peer import Admission, Peer

assert sys.platform == "win32"

log = logging.getLogger(__name__)

_DUPLEX = 3
_FIRST_INSTANCE = 0x80000  # Fail if somebody else already has the name.
_REJECT_REMOTE_CLIENTS = 8
_UNLIMITED_INSTANCES = 255
_BUFFER = 1 << 16
# A client came before we asked for one, and in the first case has left again.
_ALREADY_CONNECTED = (232, 535)
_RETRY_PAUSE = 0.1


class Listener:
    def __init__(self, store: Store) -> None:
        # Any user can take any free name, so it is one that nobody can foresee.
        self.address = f"{PREFIX}{store.key()}-{os.urandom(8).hex()}"

    def __enter__(self) -> Self:
        try:
            self._security = win32.only_for_current_user()
            self._vacant = self._new_instance(_FIRST_INSTANCE)
        except OSError as error:
            raise ParleyError(
                "daemon_failed", f"Cannot listen on {self.address}: {error.strerror}"
            ) from error
        return self

    def __exit__(self, *exception: object) -> None:
        win32.CloseHandle(self._vacant)

    def is_in_place(self) -> bool:
        return True  # A pipe cannot be deleted.

    def restore(self) -> None:
        """Never needed, for that reason."""

    async def serve(self, handler: Callable[[Peer], Awaitable[None]]) -> None:
        admission = Admission(handler)

        async def attend(stream: _Stream) -> None:
            async with stream:
                await admission.admit(Peer(stream, stream.has_gone))

        async with trio.open_nursery() as nursery:
            while True:
                try:
                    await _await_client(self._vacant)
                except OSError as error:
                    await _pause_after(error)
                    win32.CloseHandle(await self._replace_vacant())
                else:
                    nursery.start_soon(attend, _Stream(await self._replace_vacant()))

    async def _replace_vacant(self) -> int:
        """Returns the old one. Each client takes an instance, and the name needs one to last."""
        while True:
            try:
                taken, self._vacant = self._vacant, self._new_instance()
                return taken
            except OSError as error:
                await _pause_after(error)

    def _new_instance(self, flags: int = 0) -> int:
        handle: int = win32.CreateNamedPipe(
            self.address,
            _DUPLEX | win32.FILE_FLAG_OVERLAPPED | flags,
            _REJECT_REMOTE_CLIENTS,
            _UNLIMITED_INSTANCES,
            _BUFFER,
            _BUFFER,
            0,
            ctypes.byref(self._security),
        )
        return handle


async def _pause_after(error: OSError) -> None:
    log.warning("Cannot accept a client: %s", error)
    await trio.sleep(_RETRY_PAUSE)


async def _await_client(handle: int) -> None:
    trio.lowlevel.register_with_iocp(handle)
    overlapped = win32.Overlapped()
    try:
        win32.ConnectNamedPipe(handle, ctypes.byref(overlapped))
    except OSError as error:
        if error.winerror in _ALREADY_CONNECTED:
            return await trio.lowlevel.checkpoint()
        if error.winerror != win32.ERROR_IO_PENDING:
            raise
    await trio.lowlevel.wait_overlapped(handle, ctypes.addressof(overlapped))
    return None


class _Stream(trio.abc.Stream):
    def __init__(self, handle: int) -> None:
        self._handle = handle

    def has_gone(self) -> bool:
        try:
            win32.PeekNamedPipe(self._handle, None, 0, None, None, None)
        except OSError:
            return True
        return False

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        try:
            await trio.lowlevel.write_overlapped(self._handle, data)
        except OSError as error:
            raise trio.BrokenResourceError from error

    async def wait_send_all_might_not_block(self) -> None:
        await trio.lowlevel.checkpoint()

    async def receive_some(self, max_bytes: int | None = None) -> bytearray:
        buffer = bytearray(max_bytes or _BUFFER)
        try:
            return buffer[: await trio.lowlevel.readinto_overlapped(self._handle, buffer)]
        except BrokenPipeError:
            await trio.lowlevel.checkpoint()
            return bytearray()
        except OSError as error:
            raise trio.BrokenResourceError from error

    async def aclose(self) -> None:
        # Not DisconnectNamedPipe, which would throw away an answer that is still unread.
        handle, self._handle = self._handle, 0
        if handle:
            win32.CloseHandle(handle)
        await trio.lowlevel.checkpoint()
