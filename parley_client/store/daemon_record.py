"""What a daemon leaves in its store: a lock held for life, and a record of where it listens."""

import os
from typing import NamedTuple

from parley_client import version
from parley_client.store import records
from parley_client.store.home import Store
from parley_client.store.lock import Lock

_RECORD = "daemon.json"

# Every installer rewrites this file, so one `stat` tells a client of a reinstall.
MARKER = os.path.abspath(version.__file__)

# What a held lock with no record means.
IN_TRANSITION = "it is starting or stopping"


class DaemonRecord(NamedTuple):
    pid: int
    socket: str
    version: str
    marker: str | None = None
    """The daemon's own MARKER, which may belong to another installation than ours."""
    stamp: str | None = None
    """Of `marker`, when the daemon started."""
    outdated: bool = False
    """The daemon has seen its code change."""

    def mismatch(self) -> str | None:
        """Why this daemon cannot stand in for the code that a client would run."""
        if self.outdated or (self.marker == MARKER and self.stamp != stamp(MARKER)):
            return "its code has changed since it started"
        if self.version != version.__version__:
            return f"it is version {self.version!r:.40}, not {version.__version__}"
        return None


def stamp(path: str) -> str | None:
    try:
        file = os.stat(path)
    except OSError:
        return None
    return f"{file.st_mtime_ns}:{file.st_size}"


def daemon_lock(store: Store) -> Lock:
    return Lock(store.root, "daemon.lock")


def read(store: Store) -> DaemonRecord | None:
    """The record, which only means something while `daemon_lock` is taken."""
    record = store.root.read_json(_RECORD)
    # A store that was moved or hard-linked brings along a held lock, but not the daemon.
    if not store.is_at(str(record.get("store", store.path))):
        return None
    match record:
        case {"pid": int(pid), "socket": str(socket), "version": str(number)}:
            code = record.get("marker"), record.get("stamp"), record.get("outdated") is True
            return DaemonRecord(pid, socket, number, *code)
    return None


def serving(store: Store) -> DaemonRecord | None:
    """That of the daemon at work. One that starts or stops holds the lock too, but has none."""
    return read(store) if daemon_lock(store).is_taken() else None


def exists(store: Store) -> bool:
    return store.root.stat(_RECORD) is not None


def publish(store: Store, record: DaemonRecord) -> None:
    store.root.replace(_RECORD, records.encode(record._asdict() | {"store": store.path}) + b"\n")


def withdraw(store: Store) -> None:
    store.root.remove(_RECORD)
