"""The client's end of the daemon's named pipe, with the manners of a blocking socket."""

import ctypes
import re
import sys
import time
from collections.abc import Callable
from ctypes import byref, wintypes

from parley_client import win32

PREFIX = r"\\.\pipe\parleyd-"

assert sys.platform == "win32"

_ANONYMOUSLY = 0x100000  # SECURITY_SQOS_PRESENT and no level: the server cannot act as us.
_PIPE_BUSY, _ABORTED = 231, 995
_SLICE = 0.05  # Ctrl+C is only acted on between waits.
_WRITE_SIZE = 1 << 20


def is_daemon_address(address: str) -> bool:
    """Whether an address read from the store, where any agent can write, may be connected to.

    Opening another machine's pipe would hand it the user's credentials, and `..` leads anywhere.
    """
    return re.fullmatch(re.escape(PREFIX) + "[0-9a-f-]{1,64}", address) is not None


def connect(address: str, timeout: float) -> "Pipe":
    pipe = Pipe(_open(address, time.monotonic() + timeout), timeout)
    try:
        # All users share one namespace, so another can take the name of a daemon that has gone.
        if win32.owner_of(pipe.handle) != win32.current_user():
            raise PermissionError("the pipe belongs to another user")
    except OSError:
        pipe.close()
        raise
    return pipe


def _open(address: str, deadline: float) -> int:
    access = win32.GENERIC_READ | win32.GENERIC_WRITE
    flags = win32.FILE_FLAG_OVERLAPPED | _ANONYMOUSLY
    while True:
        try:
            return int(win32.CreateFile(address, access, 0, None, win32.OPEN_EXISTING, flags, None))
        except OSError as error:
            if error.winerror != _PIPE_BUSY:
                raise
        if time.monotonic() > deadline:
            raise TimeoutError("timed out")
        win32.WaitNamedPipe(address, int(_SLICE * 1000))


class Pipe:
    def __init__(self, handle: int, timeout: float) -> None:
        self.handle = handle
        self._timeout = timeout
        self._event = win32.CreateEvent(None, True, False, None)

    def settimeout(self, timeout: float) -> None:
        self._timeout = timeout

    def close(self) -> None:
        if self.handle:
            win32.CloseHandle(self.handle)
            win32.CloseHandle(self._event)
            self.handle = self._event = 0

    def sendall(self, data: bytes) -> None:
        deadline = time.monotonic() + self._timeout
        sent = 0
        while sent < len(data):
            part = data[sent : sent + _WRITE_SIZE]
            sent += self._transfer(win32.WriteFile, part, len(part), deadline)

    def recv(self, size: int) -> bytes:
        buffer = ctypes.create_string_buffer(size)
        try:
            count = self._transfer(win32.ReadFile, buffer, size, time.monotonic() + self._timeout)
        except BrokenPipeError:
            return b""
        return buffer.raw[:count]

    def _transfer(
        self, call: Callable[..., int], buffer: object, size: int, deadline: float
    ) -> int:
        overlapped, count = win32.Overlapped(event=self._event), wintypes.DWORD()
        pending = True
        failure: OSError | None = None
        try:
            try:
                call(self.handle, buffer, size, None, byref(overlapped))
            except OSError as error:
                if error.winerror != win32.ERROR_IO_PENDING:
                    pending = False
                    raise
            while win32.WaitForSingleObject(self._event, int(_SLICE * 1000)):
                if time.monotonic() > deadline:
                    break
        finally:
            # The kernel must be done with the buffer. What beat the cancellation still counts.
            if pending:
                win32.CancelIoEx(self.handle, byref(overlapped))
                try:
                    win32.GetOverlappedResult(self.handle, byref(overlapped), byref(count), True)
                except OSError as error:
                    failure = TimeoutError("timed out") if error.winerror == _ABORTED else error
        if failure:
            raise failure
        return count.value
