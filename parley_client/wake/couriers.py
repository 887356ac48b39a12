"""Who delivers a notice.

Only some couriers are looking at any time. The daemon looks whenever it runs. A sender looks after
its send if there is no daemon, and again if nobody deals with it promptly. A bridge looks for
itself unless it is attached to the daemon. Each that looks takes the notices that the table gives
it, and leaves the rest.
"""

from collections.abc import Container
from typing import NamedTuple

from parley_client.store import sessions
from parley_client.store.home import Store
from parley_client.store.roster import NEVER, Claim
from parley_client.store.sessions import Endpoint

SENDER, DAEMON, BRIDGE = "sender", "daemon", "bridge"


class _Row(NamedTuple):
    """Who hands the notice to the harness, by the session's bridge. None leaves the notice."""

    no_bridge: str | None
    own_bridge: str | None


# A session whose bridge is not the courier's own is always left: that bridge is looking itself.
_WHO_DELIVERS = {
    SENDER: _Row(no_bridge=SENDER, own_bridge=None),
    DAEMON: _Row(no_bridge=DAEMON, own_bridge=BRIDGE),
    BRIDGE: _Row(no_bridge=None, own_bridge=BRIDGE),
}


class Courier(NamedTuple):
    kind: str
    bridges: Container[str] = ()
    """The keys of its own bridges: those attached to the daemon, or a bridge's one."""
    has_waited: bool = False
    """For the other couriers, in vain. Until then a bridge may know our store by another path."""

    def serves(self, store: Store, claim: Claim) -> bool:
        """Whether a notice for this role could be this courier's."""
        if claim.wake == NEVER:
            return False
        if _WHO_DELIVERS[self.kind].no_bridge:
            return True
        return sessions.endpoint_of(store, claim.sid, claim.wake).key in self.bridges

    def carrier_to(self, store: Store, endpoint: Endpoint) -> str | None:
        """Who would hand over a notice that this courier took. None if it must not take one."""
        row = _WHO_DELIVERS[self.kind]
        if row.no_bridge and not has_bridge(store, endpoint):
            return row.no_bridge
        if self.has_waited and sessions.bridge_serves_elsewhere(store, endpoint.key):
            return row.no_bridge
        return row.own_bridge if endpoint.key in self.bridges else None


def has_bridge(store: Store, endpoint: Endpoint) -> bool:
    return sessions.bridge_lock(store, endpoint.key).is_taken()
