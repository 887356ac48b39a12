"""The state of the session that holds a role. It is reported by the harness, never guessed.

A harness with a `state` module is asked, unless the daemon follows the session and has saved the
answer. For any other harness, and for a far session, the session's bridge tells it.
"""

import time
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TypedDict

from parley_client.harnesses.interfaces import StateReader
from parley_client.harnesses.table import BY_NAME
from parley_client.store import session_states as saved_states
from parley_client.store import sessions
from parley_client.store.home import Store
from parley_client.store.roster import Claim
from parley_client.store.session_states import GONE, UNKNOWN, SessionState
from parley_client.store.sessions import Endpoint
from parley_client.trace import trace
from parley_client.wake.branches import branch_at

# Seconds. For a courier, whose notices to everyone else would wait for a harness that hangs.
BRIEFLY = 0.25


class RoleState(TypedDict):
    """A `SessionState` as the faces show it."""

    state: str
    since: str | None
    """In ISO 8601."""
    detail: str | None
    directory: str | None
    branch: str | None


def role_states(store: Store, claims: Sequence[Claim]) -> list[RoleState]:
    states = session_states(store, claims)
    branches = {each: branch_at(each) for each in {state.directory for state in states}}
    return [
        {
            "state": each.state,
            "since": _in_iso(each.since) if each.since else None,
            "detail": each.detail or None,
            "directory": each.directory or None,
            "branch": each.branch or branches[each.directory],
        }
        for each in states
    ]


def _in_iso(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime(moment))


def session_states(
    store: Store, claims: Sequence[Claim], timeout: float | None = None
) -> list[SessionState]:
    """One for each claim. Ask for many at once: a harness is then asked only once.

    A harness that has not answered within `timeout` seconds leaves its sessions unknown.
    """
    states = zip(claims, reported_states(store, claims, timeout), strict=True)
    # A harness that waits at a dialog has no session yet, and so reports none.
    return [
        (state.state in (GONE, UNKNOWN) and saved_states.starting(store, claim.sid)) or state
        for claim, state in states
    ]


def reported_states(
    store: Store, claims: Sequence[Claim], timeout: float | None = None
) -> list[SessionState]:
    """As the harnesses report them."""
    endpoints = [endpoint_behind(store, claim) for claim in claims]
    found = _states_at(store, filter(None, endpoints), timeout)
    return [found[each] if each else SessionState() for each in endpoints]


def endpoint_behind(store: Store, claim: Claim) -> Endpoint | None:
    """None if no harness that we know can report on the role."""
    return sessions.endpoint_of(store, claim.sid, claim.wake) if claim.wake in BY_NAME else None


def _states_at(
    store: Store, endpoints: Iterable[Endpoint], timeout: float | None
) -> dict[Endpoint, SessionState]:
    found: dict[Endpoint, SessionState] = {}
    to_ask: dict[str, list[Endpoint]] = {}
    daemon = cache(lambda: saved_states.daemon_writer(store))
    for endpoint in dict.fromkeys(endpoints):
        if is_told_by_bridge(endpoint):
            found[endpoint] = from_bridge(store, endpoint)
            continue
        name = daemon()
        saved = saved_states.saved(store, endpoint.session) if name else None
        if name and saved and saved.writer == writer_for(name, endpoint):
            found[endpoint] = saved.state
        # We may see what the daemon does not, since a variable can move a harness's files.
        if found.get(endpoint, SessionState()).state == UNKNOWN:
            to_ask.setdefault(endpoint.wake, []).append(endpoint)
    for wake, unanswered in to_ask.items():
        for endpoint, state in zip(unanswered, _ask(wake, unanswered, timeout), strict=True):
            if state.state != UNKNOWN or endpoint not in found:
                found[endpoint] = state
    return found


def writer_for(daemon: str, endpoint: Endpoint) -> str:
    """What was saved for a session says nothing once it has been recorded in another place."""
    return f"{daemon}:{endpoint.at}"


def is_bridged(wake: str) -> bool:
    """Whether only its bridge can tell a session's state."""
    return BY_NAME[wake].bridge == "frames"


def is_told_by_bridge(endpoint: Endpoint) -> bool:
    return bool(endpoint.far) or is_bridged(endpoint.wake)


def _from_far_bridge(store: Store, endpoint: Endpoint) -> SessionState:
    """A link that is down says nothing of the session behind it."""
    is_attached = sessions.bridge_lock(store, endpoint.key).is_taken()
    saved = saved_states.read(store, endpoint.key)
    if saved and (is_attached or saved.state == GONE):
        return saved
    if is_attached:
        return SessionState()
    if saved is None:
        return SessionState(detail="no bridge has attached from its machine")
    return SessionState(detail="its link is down", directory=saved.directory, branch=saved.branch)


def from_bridge(store: Store, endpoint: Endpoint) -> SessionState:
    if endpoint.far:
        return _from_far_bridge(store, endpoint)
    bridge = saved_states.bridge_writer(store, endpoint.key)
    saved = saved_states.saved(store, endpoint.session)
    if bridge and saved and saved.writer == bridge:
        return saved.state
    directory = saved.state.directory if saved else ""
    harness = BY_NAME[endpoint.wake]
    if bridge:
        return SessionState(directory=directory)
    if not sessions.bridge_lock(store, endpoint.key).read(1):  # It never had one.
        detail = f"Parley's {harness.needs_for_bridge} is not running in it"
        return SessionState(detail=detail, directory=directory)
    if not saved_states.has_no_bridge(store, endpoint.key):
        return SessionState(detail="its bridge's lock cannot be tested", directory=directory)
    return (
        saved.state if saved and saved.state.state == GONE else SessionState(GONE, 0, "", directory)
    )


def _ask(wake: str, endpoints: list[Endpoint], timeout: float | None) -> list[SessionState]:
    try:
        reader: StateReader | None = BY_NAME[wake].module("state")
        if reader:
            return [state.bounded() for state in reader.read(endpoints, timeout)]
    except Exception as error:  # A harness's record may change shape, and the others go on.
        trace(f"cannot read the states of {wake}: {error!r:.300}")
    return [SessionState() for _ in endpoints]
