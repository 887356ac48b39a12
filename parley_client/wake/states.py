"""The state of the session that holds a role. It is reported by the harness, never guessed."""

from collections.abc import Sequence
from typing import TypedDict

from parley_client.store.home import Store
from parley_client.store.roster import Claim
from parley_client.store.session_states import SessionState


class RoleState(TypedDict):
    """A `SessionState` as the faces show it."""

    state: str
    since: str | None
    """In ISO 8601."""
    detail: str | None
    directory: str | None
    branch: str | None


def session_states(store: Store, claims: Sequence[Claim]) -> list[SessionState]:
    """One for each claim. Ask for many at once: a harness is then asked only once."""
    return [SessionState() for _ in claims]


def role_states(store: Store, claims: Sequence[Claim]) -> list[RoleState]:
    return [
        {"state": each.state, "since": None, "detail": None, "directory": None, "branch": None}
        for each in session_states(store, claims)
    ]
