"""A worktree's files, reached without following a link.

git checks a path and then uses it, and a member's background command could put a link there in
between. So each step here is taken from a directory that is already open.
"""

import errno
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from parley_client.errors import ParleyError

if sys.platform == "win32":  # No team runs there.
    _DIRECTORY = _READING = -1
else:
    _DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
    _READING = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_CREATING = os.O_WRONLY | os.O_CREAT | os.O_EXCL
# A link in place of a directory gives either of the last two, depending on the system.
_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def copy(source: Path, target: Path, path: str) -> bool:
    """From one tree to another, a link as a link. False if git would see no file there."""
    with ExitStack() as stack:
        try:
            parent, name = stack.enter_context(_parent(source, path))
            mode = os.lstat(name, dir_fd=parent).st_mode
        except OSError as error:
            if error.errno not in _NOT_THERE:
                raise
            return False
        if not (stat.S_ISLNK(mode) or stat.S_ISREG(mode)):
            return False
        there, _ = stack.enter_context(_parent(target, path, making=True))
        # Never overwritten, since it may be a hard link to another file.
        with suppress(FileNotFoundError):
            is_directory = stat.S_ISDIR(os.lstat(name, dir_fd=there).st_mode)
            (os.rmdir if is_directory else os.unlink)(name, dir_fd=there)
        if stat.S_ISLNK(mode):
            os.symlink(os.readlink(name, dir_fd=parent), name, dir_fd=there)
            return True
        with (
            open(os.open(name, _READING, dir_fd=parent), "rb") as old,
            open(os.open(name, _CREATING, mode & 0o777, dir_fd=there), "wb") as new,
        ):
            shutil.copyfileobj(old, new)
        return True


def make_directory(top: Path, path: str) -> None:
    with _parent(top, path, making=True) as (parent, name), suppress(FileExistsError):
        os.mkdir(name, dir_fd=parent)


def remove(top: Path, path: str) -> None:
    """And the directories that this leaves empty."""
    with suppress(FileNotFoundError), _parent(top, path) as (parent, name):
        os.unlink(name, dir_fd=parent)
    remove_empty(top, os.path.dirname(path))


def remove_empty(top: Path, path: str) -> None:
    with suppress(OSError):
        while path:
            with _parent(top, path) as (parent, name):
                os.rmdir(name, dir_fd=parent)
            path = os.path.dirname(path)


@contextmanager
def _parent(top: Path, path: str, *, making: bool = False) -> Iterator[tuple[int, str]]:
    *folders, name = parts = path.split("/")
    if any(each.lower() in ("", ".", "..", ".git") for each in parts):
        raise ParleyError("git_failed", f"git does not allow the path {path!r}. Rename it.")
    directory = os.open(top, _DIRECTORY)
    try:
        for folder in folders:
            if making:
                with suppress(FileExistsError):
                    os.mkdir(folder, dir_fd=directory)
            outer, directory = directory, os.open(folder, _DIRECTORY, dir_fd=directory)
            os.close(outer)
        yield directory, name
    finally:
        os.close(directory)
