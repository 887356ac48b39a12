"""Where each session can be woken, and the locks that show who is listening."""

import os
from contextlib import suppress
from typing import NamedTuple

from parley_client.store import records
from parley_client.store.folder import write_at
from parley_client.store.home import Store
from parley_client.store.lock import Lock
from parley_client.store.names import check_name, is_name
from parley_client.store.role_table import valid_fields

_SUFFIX = ".json"
_LONGEST_PATH = 4096


class Endpoint(NamedTuple):
    """Any agent can write one, so whoever uses `address` must check it first."""

    wake: str = ""
    session: str = ""
    """The harness's own id for the session. It differs from the sid under `--sid`."""
    key: str = ""
    """Names the session's bridge. Where ids change within a process, it names the process."""
    address: str = ""
    pid: int = 0
    at: float = 0.0
    """When it was recorded."""
    by_command: bool = False
    """False if its bridge recorded it, which cannot know that its id is the current one."""
    far: str = ""
    """For a session on another machine, which has no `address` or `pid` here: the key of its
    hub, or else its own."""

    @property
    def state_name(self) -> str:
        """What its state is saved under. A far bridge may not know its session's current id."""
        return self.key if self.far else self.session


def read(store: Store, sid: str) -> Endpoint | None:
    stored = store.sessions.read_json(check_name("session id", sid) + _SUFFIX)
    endpoint = Endpoint(**valid_fields(stored, Endpoint()))
    return endpoint if is_name(endpoint.session) and is_name(endpoint.key) else None


def endpoint_of(store: Store, sid: str, wake: str) -> Endpoint:
    """A session that joined through the .NET tool is known by its id alone."""
    endpoint = read(store, sid)
    return endpoint if endpoint and endpoint.wake == wake else Endpoint(wake, sid, sid)


def write(store: Store, sid: str, endpoint: Endpoint) -> None:
    name = check_name("session id", sid) + _SUFFIX
    store.sessions.replace(name, records.encode(endpoint._asdict()))


def forget(store: Store, sid: str) -> None:
    store.sessions.remove(sid + _SUFFIX)


def sid_of(file_name: str) -> str | None:
    sid = file_name.removesuffix(_SUFFIX)
    return sid if sid != file_name and is_name(sid) else None


def everyone(store: Store) -> dict[str, Endpoint]:
    sids = filter(None, map(sid_of, store.sessions.names()))
    return {sid: endpoint for sid in sids if (endpoint := read(store, sid))}


def stamp(store: Store) -> int | None:
    """Changes when an endpoint is written."""
    try:
        return os.lstat(store.sessions.path).st_mtime_ns
    except OSError:
        return None


def bridge_lock(store: Store, key: str) -> Lock:
    """Held by the one bridge that serves a session."""
    return Lock(store.locks, check_name("session id", key) + ".bridge")


def sign_bridge_lock(store: Store, lock: Lock) -> None:
    """For its new holder, to say which store it serves and since when."""
    assert lock.fd is not None
    with suppress(OSError):  # On a full disk, it is taken to serve this one.
        write_at(lock.fd, 0, os.fsencode(store.path) + b"\0")
    lock.stamp()


def bridge_serves_elsewhere(store: Store, key: str) -> bool:
    """A store that was moved brings along a held lock, but not the bridge."""
    path = bridge_lock(store, key).read(_LONGEST_PATH).partition(b"\0")[0]
    return bool(path) and not store.is_at(os.fsdecode(os.path.realpath(path)))


def waiter_lock(store: Store, channel: str, role: str) -> Lock:
    """Shared by the commands that are waiting for this role's mail."""
    # Says which letters are capitals, or `B` and `b` would share a file where case is ignored.
    capitals = sum(letter.isupper() << place for place, letter in enumerate(role))
    mark = f".{capitals:x}" if capitals else ""
    return Lock(store.locks, f"{channel}.{role}{mark}.wait")
