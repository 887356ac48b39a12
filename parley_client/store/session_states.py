"""What a session is doing, as the daemon or its bridge last saved it for those who cannot ask."""

from typing import NamedTuple

from parley_client.store import records
from parley_client.store.home import Store
from parley_client.store.names import check_name
from parley_client.store.role_table import valid_fields

STATES = IDLE, BUSY, BLOCKED, LIMITED, GONE, UNKNOWN = (
    "idle",
    "busy",
    "blocked",
    "limited",
    "gone",
    "unknown",
)

_SUFFIX = ".state"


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


def read(store: Store, session: str) -> SessionState | None:
    """`session` is the harness's own id for it."""
    stored = store.sessions.read_json(check_name("session id", session) + _SUFFIX)
    found = SessionState(**valid_fields(stored, SessionState()))
    return found if stored and found.state in STATES else None


def write(store: Store, session: str, state: SessionState) -> None:
    name = check_name("session id", session) + _SUFFIX
    store.sessions.replace(name, records.encode(state._asdict()))
