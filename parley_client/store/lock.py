"""Kernel locks on files that hold no data worth protecting and are never unlinked.

Unlinking one would let two processes each lock a different file of the same name.
"""

import os
import time
from contextlib import suppress

from parley_client.errors import ParleyError
from parley_client.store.folder import Folder, read_at, system

# The kernel offers no wait with a deadline, so we retry. Locks are mostly held for one fsync,
# and a receiver is often next in line, so the pauses start short and grow slowly.
_FIRST_PAUSE = 0.00003
_GROWTH = 1.25
_LONGEST_PAUSE = 0.005


class Lock:
    def __init__(self, folder: Folder, name: str) -> None:
        self.folder = folder
        self.name = name
        self.fd: int | None = None
        self.enforced = True
        self._holder = 0

    @property
    def held(self) -> bool:
        return self.fd is not None

    def acquire(self, timeout: float, *, shared: bool = False) -> bool:
        """False if it stayed taken for `timeout` seconds. A shared lock needs no write access.

        Where the platform refuses locking, this succeeds and clears `enforced`.
        """
        fd = self.folder.open(self.name, os.O_RDONLY if shared else os.O_RDWR | os.O_CREAT)
        try:
            deadline = time.monotonic() + timeout
            pause = _FIRST_PAUSE
            while not self._try(fd, shared):
                if time.monotonic() >= deadline:
                    return False
                time.sleep(pause)
                pause = min(pause * _GROWTH, _LONGEST_PAUSE)
            self.fd, self._holder = fd, os.getpid()
            return True
        finally:
            if self.fd != fd:
                os.close(fd)

    def acquire_if_possible(self, timeout: float, *, shared: bool = False) -> bool:
        """For readers, who must also work on a store that they cannot write."""
        try:
            return self.acquire(timeout, shared=shared)
        except OSError:
            return False

    def release(self) -> None:
        if self.fd is not None:
            # Closing alone leaves the lock with any forked child, and Windows may take its time.
            if self.enforced and self._holder == os.getpid():
                with suppress(OSError):
                    system.unlock(self.fd)
            os.close(self.fd)
            self.fd = None

    def read(self, size: int) -> bytes:
        """The start of the file, whether or not we hold it."""
        if self.fd is None:
            return self.folder.read_side_file(self.name)[:size]
        return read_at(self.fd, 0, size)

    def is_taken(self) -> bool:
        """Whether a live process holds it. Unlike a pid, this is also true inside a sandbox."""
        return self._keeps_out(0, shared=True)

    def stamp(self) -> None:
        """Lets `held_since` tell this holder from the last."""
        assert self.fd is not None
        system.set_time(self.fd, time.time_ns())

    def held_since(self) -> int | None:
        """The holder's stamp, in nanoseconds. None if nobody holds it."""
        file = self.folder.stat(self.name) if self.is_taken() else None
        return file.st_mtime_ns if file else None

    def share(self) -> None:
        """Join those who hold it shared, if the store allows. The timeout outlasts `is_shared`."""
        with suppress(OSError, ParleyError):
            if not self.folder.stat(self.name):
                os.close(self.folder.open(self.name, os.O_RDWR | os.O_CREAT))
            self.acquire(0.1, shared=True)

    def is_shared(self) -> bool:
        return self._keeps_out(0.001, shared=False)

    def is_in_place(self) -> bool:
        """Whether the file that we hold is still the one that others would open."""
        current = self.folder.stat(self.name)
        return bool(
            self.fd is not None and current and os.path.samestat(current, os.fstat(self.fd))
        )

    def _keeps_out(self, timeout: float, *, shared: bool) -> bool:
        probe = Lock(self.folder, self.name)  # Not `self`, which may be the holder.
        try:
            exists = self.folder.stat(self.name) is not None
            return exists and not probe.acquire(timeout, shared=shared)
        except (OSError, ParleyError):
            return False
        finally:
            probe.release()

    def _try(self, fd: int, shared: bool) -> bool:
        locked = system.try_lock(fd, shared)
        self.enforced = locked is not None
        return locked is not False
