"""The store's system calls on Linux and macOS. `windows` has the same functions.

A file is named by its open directory, that directory's path, and its own name.
"""

import errno
import fcntl
import os
import sys

from parley_client.store.syncing import sync

assert sys.platform != "win32"

# What flock gives on a file system or in a sandbox that has no locking at all.
_NO_LOCKING = (
    errno.ENOLCK,
    errno.ENOSYS,
    errno.EOPNOTSUPP,
    errno.EINVAL,
    errno.EPERM,
    errno.EACCES,
)


def open_directory(path: str) -> int:
    return os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)


def list_directory(directory: int, path: str) -> list[str]:
    return os.listdir(directory)


def sync_directory(directory: int, path: str) -> None:
    sync(directory)


def open_file(directory: int, path: str, name: str, flags: int) -> int:
    # O_NONBLOCK keeps a planted FIFO from hanging the open.
    return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=directory)


def replace(directory: int, path: str, source: str, target: str) -> None:
    os.replace(source, target, src_dir_fd=directory, dst_dir_fd=directory)


def remove(directory: int, path: str, name: str) -> None:
    os.unlink(name, dir_fd=directory)


def read_at(fd: int, offset: int, size: int) -> bytes:
    return os.pread(fd, size, offset)


def set_time(fd: int, nanoseconds: int) -> None:
    os.utime(fd, ns=(nanoseconds, nanoseconds))


def try_lock(fd: int, shared: bool) -> bool | None:
    """False if it is taken, and None where there is no locking."""
    try:
        fcntl.flock(fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        if error.errno not in _NO_LOCKING:
            raise
        return None
    return True


def unlock(fd: int) -> None:
    fcntl.flock(fd, fcntl.LOCK_UN)
