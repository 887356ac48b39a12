"""File access inside one directory of the store.

Sandboxed agents write to the store and unsandboxed processes read it, so nothing here follows a
symlink or opens anything but a regular file. What is created is private to the user.
"""

import errno
import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from parley_client.errors import ParleyError
from parley_client.store.records import decode_object
from parley_client.store.syncing import sync

if sys.platform == "win32":
    from parley_client.store import windows as system
else:
    from parley_client.store import posix as system

__all__ = ["MAX_READ", "Folder", "read_at", "system", "write_at"]

T = TypeVar("T")

read_at = system.read_at

# A write within one page of a file is made whole or not at all, even if its process is killed.
_PAGE = 4096
# The most of a store's file that is held in memory at once. Our longest line has 49 MiB.
MAX_READ = 64 << 20


class Folder:
    def __init__(self, path: str) -> None:
        self.path = path

    def create(self) -> None:
        parent = os.path.dirname(self.path)
        if not os.path.isdir(parent):
            Folder(parent).create()
        with suppress(FileExistsError):
            os.mkdir(self.path, 0o700)
            Folder(os.path.realpath(parent)).sync()

    def open(self, name: str, flags: int = os.O_RDONLY) -> int:
        return self.open_and_stat(name, flags)[0]

    def open_and_stat(self, name: str, flags: int = os.O_RDONLY) -> tuple[int, os.stat_result]:
        try:
            fd = self._inside(name, system.open_file, name, flags)
        except FileNotFoundError:
            if not flags & os.O_CREAT:
                raise
            self.create()
            fd = self._inside(name, system.open_file, name, flags)
        file = os.fstat(fd)
        if not stat.S_ISREG(file.st_mode):
            os.close(fd)
            raise self._irregular(name)
        return fd, file

    @contextmanager
    def opened(self, name: str, flags: int = os.O_RDONLY) -> Iterator[int]:
        fd = self.open(name, flags)
        try:
            yield fd
        finally:
            os.close(fd)

    def read(self, name: str, limit: int | None = None) -> bytes:
        """The whole file; an absent one is empty."""
        try:
            fd, file = self.open_and_stat(name)
        except FileNotFoundError:
            return b""
        try:
            if limit and file.st_size > limit:
                raise self.too_large(name, "is", limit)
            return read_at(fd, 0, file.st_size)
        finally:
            os.close(fd)

    def read_side_file(self, name: str) -> bytes:
        """One of our own. They can all be done without, so one that cannot be read is empty."""
        try:
            return self.read(name, MAX_READ)
        except (OSError, ParleyError):
            return b""

    def read_json(self, name: str) -> dict[str, Any]:
        """A side file's object."""
        # Most are absent, which this learns much sooner than an open that fails.
        if not self.has(name):
            return {}
        return decode_object(self.read_side_file(name)) or {}

    def replace(self, name: str, data: bytes, *, durably: bool = False) -> None:
        """Give `name` new content in one step."""
        scratch = f".{os.urandom(6).hex()}.tmp"
        try:
            with self.opened(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as fd:
                write_at(fd, 0, data)
                if durably:
                    sync(fd)
            self._inside(name, system.replace, scratch, name)
        except BaseException:
            with suppress(OSError, ParleyError):
                self.remove(scratch)
            raise
        if durably:
            self.sync()

    def update(self, name: str, data: bytes) -> None:
        """As `replace`, but in place where the length stays, which is many times quicker.

        So a reader that holds no lock may see a mixture of old and new.
        """
        with suppress(OSError, ParleyError):
            fd, file = self.open_and_stat(name, os.O_WRONLY)
            try:
                if file.st_size == len(data) <= _PAGE and file.st_nlink == 1:
                    write_at(fd, 0, data)
                    return
            finally:
                os.close(fd)
        self.replace(name, data)

    def append_line(self, name: str, line: bytes) -> int:
        """Append `line` durably, after closing off a torn tail. Returns where it landed."""
        fd, file = self.open_and_stat(name, os.O_RDWR | os.O_APPEND | os.O_CREAT)
        try:
            torn = file.st_size > 0 and read_at(fd, file.st_size - 1, 1) != b"\n"
            data = b"\n" + line if torn else line
            if not file.st_size:
                self.sync()  # First, so that a file with content always has a durable name.
            # One write: a writer that takes no lock could land between two.
            if os.write(fd, data) < len(data):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), self._path_of(name))
            sync(fd)
            return os.lseek(fd, 0, os.SEEK_CUR) - len(line)
        finally:
            os.close(fd)

    def confirm(self, name: str) -> None:
        """Finish the append of a writer that died: it may lack its newline, or its fsync."""
        self.append_line(name, b"")

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._inside(name, system.remove, name)

    def names(self) -> list[str]:
        try:
            return self._inside("", system.list_directory)
        except FileNotFoundError:
            return []

    def has(self, name: str) -> bool:
        return os.access(self._path_of(name), os.F_OK)

    def stat(self, name: str) -> os.stat_result | None:
        try:
            return os.lstat(self._path_of(name))
        except FileNotFoundError:
            return None

    def fingerprint(self, name: str) -> tuple[int, int, int] | None:
        """Changes when a file grows or is replaced."""
        file = self.stat(name)
        return file and (file.st_ino, file.st_size, file.st_mtime_ns)

    def sync(self) -> None:
        self._inside("", system.sync_directory)

    def open_directory(self) -> int:
        try:
            return system.open_directory(self.path)
        except OSError as error:
            if error.errno in (errno.ELOOP, errno.ENOTDIR):
                raise ParleyError(
                    "unsafe_store",
                    f"{self.path} is not a plain directory. Move it away or change PARLEY_HOME.",
                ) from error
            raise

    def _inside(self, name: str, call: Callable[..., T], *arguments: object) -> T:
        """One of the system's calls, whose errors are about `name`."""
        directory = self.open_directory()
        try:
            return call(directory, self.path, *arguments)
        except OSError as error:
            if error.errno in (errno.ELOOP, errno.EISDIR, errno.ENXIO):
                raise self._irregular(name) from error
            error.filename = self._path_of(name)
            raise
        finally:
            os.close(directory)

    def _path_of(self, name: str) -> str:
        return self.path + os.sep + name

    def too_large(self, name: str, verb: str, limit: int) -> ParleyError:
        cause = f"{self._path_of(name)} {verb} over the limit of {limit >> 20} MiB"
        return ParleyError("unsafe_store", f"{cause}. Shorten it or move it away.")

    def _irregular(self, name: str) -> ParleyError:
        return ParleyError(
            "unsafe_store",
            f"{self._path_of(name)} is a symlink or not a regular file. Move it away.",
        )


def write_at(fd: int, offset: int, data: bytes) -> None:
    os.lseek(fd, offset, os.SEEK_SET)
    while data:
        data = data[os.write(fd, data) :]
