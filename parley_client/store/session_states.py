"""What a session is doing, as the daemon or its bridge last saved it for those who cannot ask.

Each saved state names its *writer*, and counts only while that very process lives. So one that a
killed daemon or an earlier bridge has left behind means nothing.
"""

import os
import time
from collections.abc import Container
from contextlib import suppress
from typing import NamedTuple

from parley_client.errors import ParleyError
from parley_client.store import records, sessions
from parley_client.store.folder import Folder, write_at
from parley_client.store.home import Store
from parley_client.store.lock import Lock
from parley_client.store.names import check_name, is_name
from parley_client.store.role_table import valid_fields

STATES = IDLE, BUSY, BLOCKED, LIMITED, GONE, UNKNOWN = (
    "idle",
    "busy",
    "blocked",
    "limited",
    "gone",
    "unknown",
)

# A daemon that has not stamped its lock for three of these is taken to hang.
STAMP_INTERVAL = 2.0

_SUFFIX = ".state"
_START_SUFFIX = ".start"
_FOLLOWED = "followed.json"
_LONGEST_DETAIL = 200
_LONGEST_PATH = 4096
_NAME_SIZE = 16
_DAY = 86400
# Later than any true time, and early enough that every platform can name its date.
_END_OF_TIME = 1e10


class SessionState(NamedTuple):
    """Any agent can write one, so its texts are data."""

    state: str = UNKNOWN
    since: float = 0.0
    """When it came into this state. 0 if that is not known."""
    detail: str = ""
    """A short clause, such as what it is blocked on."""
    directory: str = ""
    billing: bool = False
    """It is limited by a billing error, which no waiting mends."""
    runs_command: bool = False
    """It is idle, but the end of a command in the background will start a turn."""
    branch: str = ""
    """Only for a far session, whose directory cannot be looked into."""

    def bounded(self) -> "SessionState":
        """With a time that can be shown, a detail of one short line, and a possible path."""
        # JSON can hold half of a surrogate pair, as when JavaScript has shortened a text.
        detail = self.detail[:_LONGEST_DETAIL].encode(errors="replace").decode()
        return self._replace(
            since=float(self.since) if 0 < self.since < _END_OF_TIME else 0.0,
            detail=" ".join(detail.split()),
            directory=self.directory if len(self.directory) <= _LONGEST_PATH else "",
        )


class Saved(NamedTuple):
    state: SessionState
    writer: str


def folder(store: Store) -> Folder:
    # Not among the endpoints, where each write has every bridge look at all its channels.
    return Folder(os.path.join(store.path, "activity"))


def session_of(file_name: str) -> str | None:
    session = file_name.removesuffix(_SUFFIX)
    return session if session != file_name and is_name(session) else None


def saved(store: Store, session: str) -> Saved | None:
    """`session` is the harness's own id for it."""
    stored = folder(store).read_json(check_name("session id", session) + _SUFFIX)
    found = SessionState(**valid_fields(stored, SessionState()))
    if not stored or found.state not in STATES:
        return None
    return Saved(found.bounded(), str(stored.get("writer")))


def read(store: Store, session: str) -> SessionState | None:
    """Whether or not its writer lives."""
    found = saved(store, session)
    return found and found.state


def write(store: Store, session: str, state: SessionState, writer: str | None = None) -> None:
    """With no `writer`, the caller is the session's bridge, and holds its lock."""
    name = check_name("session id", session) + _SUFFIX
    fields = state.bounded()._asdict() | {"writer": writer or bridge_writer(store, session) or ""}
    folder(store).replace(name, records.encode(fields))


def everyone(store: Store) -> list[str]:
    """The sessions that have a saved state."""
    return list(filter(None, map(session_of, folder(store).names())))


def forget(store: Store, session: str) -> None:
    folder(store).remove(check_name("session id", session) + _SUFFIX)


def forget_old(store: Store, wanted: Container[str]) -> None:
    """Those that were saved over a day ago, unless they are `wanted` or their bridge lives."""
    with suppress(OSError, ParleyError):
        for session in everyone(store):
            file = folder(store).stat(session + _SUFFIX)
            is_old = file and time.time() - file.st_mtime > _DAY
            if is_old and session not in wanted and not bridge_writer(store, session):
                forget(store, session)


def bridge_writer(store: Store, key: str) -> str | None:
    """Names the session's live bridge."""
    started = sessions.bridge_lock(store, key).held_since()
    return None if started is None else f"{started:x}"


def has_no_bridge(store: Store, key: str) -> bool:
    """For certain: a lock also seems free if it cannot be opened, or where there is no locking."""
    probe = sessions.bridge_lock(store, key)
    try:
        return probe.acquire(0, shared=True) and probe.enforced
    except (OSError, ParleyError):
        return False
    finally:
        probe.release()


def start_lock(store: Store, session: str) -> Lock:
    """Held by the team that is starting a session, until its harness has opened it."""
    return Lock(store.locks, check_name("session id", session) + _START_SUFFIX)


def starting(store: Store, session: str) -> SessionState | None:
    """None unless a team has started the session's harness, and that has not opened it.

    It is gone if the harness has ended without doing so.
    """
    stored = folder(store).read_json(check_name("session id", session) + _START_SUFFIX)
    found = SessionState(**valid_fields(stored, SessionState()))
    if not stored or found.state not in STATES:
        return None
    if found.state == GONE or start_lock(store, session).is_taken():
        return found.bounded()
    return SessionState(GONE, directory=found.directory).bounded()


def save_starting(store: Store, session: str, state: SessionState | None) -> None:
    """For the holder of `start_lock`. None ends it."""
    name = check_name("session id", session) + _START_SUFFIX
    if state:
        folder(store).replace(name, records.encode(state.bounded()._asdict()))
    else:
        folder(store).remove(name)


def starting_in(file_name: str) -> str | None:
    """The session whose start that file describes."""
    return file_name.removesuffix(_START_SUFFIX) if file_name.endswith(_START_SUFFIX) else None


def daemon_lock(store: Store) -> Lock:
    """Held by the daemon while it keeps the saved states current."""
    return Lock(store.locks, "states.following")


def sign(lock: Lock) -> str:
    """For the new holder of `daemon_lock`. Returns its name as a writer."""
    assert lock.fd is not None
    name = os.urandom(_NAME_SIZE // 2).hex()
    write_at(lock.fd, 0, name.encode())
    return name


def daemon_writer(store: Store) -> str | None:
    """Names the daemon, if it is at work."""
    lock = daemon_lock(store)
    stamped = lock.held_since()
    if stamped is None or abs(time.time() - stamped / 1e9) > 3 * STAMP_INTERVAL:
        return None
    return lock.read(_NAME_SIZE).decode(errors="replace")


def followed(store: Store) -> list[str]:
    """The channels on which the last daemon saw a live session, however quiet they are."""
    channels = folder(store).read_json(_FOLLOWED).get("channels")
    return list(filter(is_name, channels)) if isinstance(channels, list) else []


def save_followed(store: Store, channels: list[str]) -> None:
    with suppress(OSError, ParleyError):
        folder(store).replace(_FOLLOWED, records.encode({"channels": channels}))
