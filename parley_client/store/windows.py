"""The store's system calls on Windows, made to behave as those in `posix` do.

`os.open` will not do: it follows links, appends by seeking first, and keeps others from deleting.
"""

import errno
import msvcrt
import os
import stat
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from ctypes import byref, c_uint64
from typing import TypeVar

from parley_client import win32
from parley_client.errors import ParleyError

assert sys.platform == "win32"

T = TypeVar("T")

_APPEND_ONLY = 0x120114  # FILE_GENERIC_WRITE less FILE_WRITE_DATA: every write lands at the end.
_SHARE_EVERYTHING = 7
_CREATE_NEW, _OPEN_ALWAYS = 1, 4
_ITSELF = 0x02200000  # A directory too, and a link instead of its target.
_FAIL_IMMEDIATELY, _EXCLUSIVE = 1, 2

_ACCESS_DENIED, _SHARING_VIOLATION, _LOCK_VIOLATION = 5, 32, 33
_NO_LOCKING = (1, 50)  # ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED

# A lock keeps others from reading its bytes, so it lies far beyond a lock file's content.
_LOCKED_BYTE = 1 << 40

# Our readers have a replaceable file open for an instant; a virus scanner takes longer.
_IN_USE_TIMEOUT = 2.0
_IN_USE_PAUSE = 0.002

_UNIX_EPOCH = 116444736 * 10**9  # In Windows' ticks of 100 ns.

# Whatever its extension, a file of such a name is a device.
_DEVICES = {"CON", "PRN", "AUX", "NUL", *(f"{p}{n}" for p in ("COM", "LPT") for n in range(1, 10))}


def open_directory(path: str) -> int:
    fd = _open(path, win32.GENERIC_READ, win32.OPEN_EXISTING)
    if not stat.S_ISDIR(os.fstat(fd).st_mode):
        os.close(fd)
        raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), path)
    return fd


def list_directory(directory: int, path: str) -> list[str]:
    return os.listdir(path)


def sync_directory(directory: int, path: str) -> None:
    """Windows documents no such call. NTFS journals names, and flushes its journal with a file."""


def open_file(directory: int, path: str, name: str, flags: int) -> int:
    if (stem := name.partition(".")[0]).upper() in _DEVICES:
        raise ParleyError("invalid_name", f"Windows reserves the name {stem}. Choose another.")
    access = 0 if flags & os.O_WRONLY else win32.GENERIC_READ
    if flags & (os.O_WRONLY | os.O_RDWR):
        access |= _APPEND_ONLY if flags & os.O_APPEND else win32.GENERIC_WRITE
    creation = _CREATE_NEW if flags & os.O_EXCL else _OPEN_ALWAYS
    file = os.path.join(path, name)
    try:
        return _open(file, access, creation if flags & os.O_CREAT else win32.OPEN_EXISTING)
    except (PermissionError, FileExistsError):
        _refuse_directory(file)
        raise


def replace(directory: int, path: str, source: str, target: str) -> None:
    old, new = os.path.join(path, source), os.path.join(path, target)
    _refuse_directory(new)
    # A file that is open cannot be replaced, however it is shared.
    _once_free(lambda: os.replace(old, new), _SHARING_VIOLATION, _ACCESS_DENIED)


def remove(directory: int, path: str, name: str) -> None:
    # A deleted file may keep its name until its last reader is done, so it first gets another.
    file, aside = os.path.join(path, name), os.path.join(path, f".{os.urandom(6).hex()}.tmp")
    _refuse_directory(file)
    _once_free(lambda: os.rename(file, aside), _SHARING_VIOLATION)
    _once_free(lambda: os.unlink(aside), _SHARING_VIOLATION)


def read_at(fd: int, offset: int, size: int) -> bytes:
    os.lseek(fd, offset, os.SEEK_SET)
    return os.read(fd, size)


def set_time(fd: int, nanoseconds: int) -> None:
    ticks = c_uint64(_UNIX_EPOCH + nanoseconds // 100)
    win32.SetFileTime(msvcrt.get_osfhandle(fd), None, None, byref(ticks))


def try_lock(fd: int, shared: bool) -> bool | None:
    """False if it is taken, and None where there is no locking."""
    how = _FAIL_IMMEDIATELY | (0 if shared else _EXCLUSIVE)
    place = win32.Overlapped(offset=_LOCKED_BYTE)
    try:
        win32.LockFileEx(msvcrt.get_osfhandle(fd), how, 0, 1, 0, byref(place))
    except OSError as error:
        if error.winerror == _LOCK_VIOLATION:
            return False
        if error.winerror not in _NO_LOCKING:
            raise
        return None
    return True


def unlock(fd: int) -> None:
    place = win32.Overlapped(offset=_LOCKED_BYTE)
    win32.UnlockFileEx(msvcrt.get_osfhandle(fd), 0, 1, 0, byref(place))


def _open(path: str, access: int, creation: int) -> int:
    arguments = (path, access, _SHARE_EVERYTHING, None, creation, _ITSELF, None)
    try:
        handle = _once_free(lambda: win32.CreateFile(*arguments), _SHARING_VIOLATION)
    except OSError as error:
        error.filename = path
        raise
    fd = msvcrt.open_osfhandle(handle, os.O_NOINHERIT)  # Binary, since O_TEXT is not given.
    if os.fstat(fd).st_reparse_tag in (
        stat.IO_REPARSE_TAG_SYMLINK,
        stat.IO_REPARSE_TAG_MOUNT_POINT,
    ):
        os.close(fd)
        raise OSError(errno.ELOOP, "It is a link", path)
    return fd


def _refuse_directory(path: str) -> None:
    with suppress(FileNotFoundError):
        if stat.S_ISDIR(os.lstat(path).st_mode):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), path)


def _once_free(action: Callable[[], T], *in_use: int) -> T:
    deadline = time.monotonic() + _IN_USE_TIMEOUT
    while True:
        try:
            return action()
        except OSError as error:
            if error.winerror not in in_use or time.monotonic() > deadline:
                raise
        time.sleep(_IN_USE_PAUSE)
