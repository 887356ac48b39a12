"""A disk under the store that can fail, and a power cut that takes back what was never synced."""

import errno
import fcntl
import json
import os
import signal
import stat
import time
from functools import partial
from pathlib import Path

import pytest

# `test_crashes.py` checks against strace that these make all of the store's changes.
CALLS = ("open", "mkdir", "write", "ftruncate", "fsync", "replace", "unlink")
_REAL = {name: getattr(os, name) for name in CALLS}

FAULTS = ("fails", "killed")
WRITE_FAULTS = ("half fails", "half killed", "all but a byte fails")

F_FULLFSYNC = 51


def _full_sync(sync, other, fd, command, *more):
    return sync(fd) if command == F_FULLFSYNC else other(fd, command, *more)


def whole_seconds():
    """A clock for `time.time`. The length of a stored time decides how its file is written."""
    return time.time_ns() // 10**9 + 1.0


class Disk:
    """Holds a store in `root`. What is synced is noted in files, which outlast a kill."""

    def __init__(self, root, notes, *, mac=False):
        """On a Mac's disk, only F_FULLFSYNC counts as a sync."""
        self._mac = mac or hasattr(fcntl, "F_FULLFSYNC")
        self.root, self._notes = Path(root), Path(notes)
        self._notes.mkdir()
        self.changes = []
        """The calls that the last job began."""

    def run(self, job, at=None, fault=""):
        """Run `job`, whose change number `at` meets with `fault`. A kill leaves no result."""
        self.changes = []
        if "killed" not in fault:
            return self._run(job, at, fault)
        if (pid := os.fork()) == 0:
            try:
                self._run(job, at, fault)
            finally:
                os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL
        return None

    def _run(self, job, at, fault):
        with pytest.MonkeyPatch.context() as patch:
            for name in CALLS:
                patch.setattr(os, name, partial(self._call, at, fault, name))
            if self._mac:
                patch.setattr(fcntl, "F_FULLFSYNC", F_FULLFSYNC, raising=False)
                patch.setattr(fcntl, "fcntl", partial(_full_sync, os.fsync, fcntl.fcntl))
                patch.setattr(os, "fsync", lambda fd: None)
            patch.setattr(time, "time", whole_seconds)
            result = job()
        assert at is None or at < len(self.changes), "the fault was never reached"
        return result

    def _call(self, at, fault, name, *arguments, **options):
        if name == "open" and not arguments[1] & os.O_CREAT:
            return _REAL[name](*arguments, **options)
        number = len(self.changes)
        self.changes.append(name)
        if number == at and fault in WRITE_FAULTS:
            fd, data = arguments
            written = _REAL[name](fd, data[: len(data) // 2 if "half" in fault else -1])
            if "killed" not in fault:
                return written
        if number == at and "killed" in fault:
            os.kill(os.getpid(), signal.SIGKILL)
        # As on a full disk: a short write reports no error, and the one after it does.
        if number == at or (fault in WRITE_FAULTS and (number - 1, name) == (at, "write")):
            code = errno.ENOSPC if name == "write" else errno.EIO
            raise OSError(code, os.strerror(code))
        if name == "fsync":
            return self._note(*arguments)
        if name in ("replace", "unlink"):
            self._keep(arguments[-1], options.get("dst_dir_fd", options.get("dir_fd")))
        return _REAL[name](*arguments, **options)

    def _note(self, fd):
        file = os.fstat(fd)
        note = self._notes / f"{file.st_ino}.synced"
        if stat.S_ISDIR(file.st_mode):
            note.write_text(json.dumps({each.name: each.inode() for each in os.scandir(fd)}))
        else:  # By its name: the descriptor may be for writing only.
            files = self.root.glob("*/*/*")
            path = next(each for each in files if each.stat().st_ino == file.st_ino)
            note.write_bytes(path.read_bytes())

    def _keep(self, name, directory):
        """A file that loses its name may get it back, so its inode must not be used again."""
        if os.access(name, os.F_OK, dir_fd=directory):
            inode = os.stat(name, dir_fd=directory).st_ino
            os.link(name, self._notes / f"{inode}.kept", src_dir_fd=directory)

    def cut_power(self, lucky=lambda path: False):
        """Undo all that was not synced, but for the files and directories that are `lucky`."""
        self._revert_names(self.root, lucky)
        for path in self.root.rglob("*"):
            if path.is_file() and not lucky(path):
                note = self._notes / f"{path.stat().st_ino}.synced"
                synced = note.read_bytes() if note.exists() else b""
                if path.read_bytes() != synced:
                    path.write_bytes(synced)

    def _revert_names(self, directory, lucky):
        if not lucky(directory):
            note = self._notes / f"{directory.stat().st_ino}.synced"
            synced = json.loads(note.read_text()) if note.exists() else {}
            for path in list(directory.iterdir()):
                if synced.get(path.name) != (inode := path.stat().st_ino):
                    path.replace(self._notes / f"{inode}.kept")
            for name, inode in synced.items():
                if not (directory / name).exists():
                    (self._notes / f"{inode}.kept").replace(directory / name)
        for path in directory.iterdir():
            if path.is_dir():
                self._revert_names(path, lucky)
