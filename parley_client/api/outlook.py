"""Whether a session that has joined may end its turn and count on a notice.

`wakeable` says that a courier would hand one over. The rest only the session itself can see.
"""

import time
from contextlib import suppress
from typing import NamedTuple

from parley_client.api.session import Session
from parley_client.harnesses import identity
from parley_client.harnesses.interfaces import Joining, Unreachable, waker_of
from parley_client.harnesses.table import BY_NAME
from parley_client.operations.membership import Joined
from parley_client.store import sessions
from parley_client.store.roster import NEVER
from parley_client.wake.couriers import has_bridge


class Outlook(NamedTuple):
    will_be_woken: bool
    endpoint: str
    """How it stands, in words: "live", or what it is instead and why. Empty if it has none."""


def outlook(session: Session, joined: Joined) -> Outlook:
    store, harness = session.router.store, session.choice.harness
    if joined["wake"] == NEVER:
        return Outlook(False, "")
    joining: Joining | None = harness.module("joining") if harness else None
    if joining and joining.ends_with_turn(identity.variables()):
        return Outlook(False, "not live after this turn, as this run exits when its turn ends")
    if not joined["wakeable"]:
        return Outlook(False, f"not live, as {joined['wakeProblem']}")
    endpoint = _own_endpoint(session, joined)
    bridged = store is None or has_bridge(store, endpoint)  # Nothing else wakes a far session.
    doubt = None if bridged else _sandbox_doubt(endpoint)
    if joining and hasattr(joining, "doubt"):
        doubt = joining.doubt(identity.variables(), bridged) or doubt
    return Outlook(False, f"not confirmed, as {doubt}") if doubt else Outlook(True, "live")


def caveat(session: Session, joined: Joined) -> str | None:
    """What else the session should know about its notices, in sentences."""
    harness = session.choice.harness
    if harness is None or joined["wake"] != harness.name:
        return None
    joining = harness.module("joining")
    if not hasattr(joining, "caveat") or joining.ends_with_turn(identity.variables()):
        return None
    said: str | None = joining.caveat(_own_endpoint(session, joined))
    return said


def _own_endpoint(session: Session, joined: Joined) -> sessions.Endpoint:
    """As it is on this machine."""
    if store := session.router.store:
        return sessions.endpoint_of(store, joined["sid"], joined["wake"])
    harness = BY_NAME[joined["wake"]]
    own = identity.session_of(harness) or joined["sid"]
    return sessions.Endpoint(harness.name, own, *identity.whereabouts(harness, own), time.time())


def _sandbox_doubt(endpoint: sessions.Endpoint) -> str | None:
    with suppress(Unreachable, OSError):
        try:
            waker_of(endpoint.wake).probe(endpoint)
        except PermissionError:
            return "a sandbox denies its socket; the daemon outside will try it"
    return None
