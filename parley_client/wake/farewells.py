"""Telling a session that it has lost its role.

Whoever replaces a session lists it in `state/C.replaced`, before changing the roster, since that
change is what makes couriers look. The first courier that can reach the session strikes it off and
tries once. If that fails, the session learns of it from its next command's error.
"""

import time
from contextlib import suppress
from typing import NamedTuple

from parley_client.errors import ParleyError
from parley_client.store import daemon_record, records, sessions
from parley_client.store.channel import ChannelFiles, open_channel
from parley_client.store.home import Store
from parley_client.store.names import is_name
from parley_client.store.role_table import valid_fields
from parley_client.store.roster import NEVER, Claim
from parley_client.store.sessions import Endpoint
from parley_client.trace import trace
from parley_client.wake import endpoints
from parley_client.wake.couriers import SENDER, Courier
from parley_client.wake.policy import MAX_AGE

_SUFFIX = ".replaced"


class _Replaced(NamedTuple):
    role: str = ""
    sid: str = ""
    wake: str = ""
    at: float = 0.0

    def endpoint(self, store: Store) -> Endpoint:
        return sessions.endpoint_of(store, self.sid, self.wake)


class Farewell(NamedTuple):
    role: str
    endpoint: Endpoint
    carrier: str
    text: str


def owe(files: ChannelFiles, claim: Claim) -> None:
    """Under the lock, before the claim is ended."""
    if claim.wake != NEVER:
        others = [row for row in _load(files.store, files.name) if row[:2] != claim[:2]]
        _save(files, [*others, _Replaced(claim.role, claim.sid, claim.wake, time.time())])


def are_owed(store: Store, channel: str, courier: Courier) -> bool:
    """Whether this courier has any to take. It needs no lock."""
    return any(courier.carrier_to(store, row.endpoint(store)) for row in _load(store, channel))


def take(files: ChannelFiles, courier: Courier) -> list[Farewell]:
    """Under the lock. They need no settling."""
    rows, left, taken = _load(files.store, files.name), [], []
    for row in rows:
        endpoint = row.endpoint(files.store)
        if (carrier := courier.carrier_to(files.store, endpoint)) is None:
            left.append(row)
        # The words come from the roster. It may show that the session has the role after all.
        elif news := files.roster.about_replacement(row.role, row.sid):
            text = f"[Parley · {files.name} · {row.role}] {news}"
            taken.append(Farewell(row.role, endpoint, carrier, text))
    if left != rows:
        _save(files, left)
    return taken


def deliver_if_no_daemon(store: Store, channel: str) -> None:
    """For whoever has just replaced a session. It cannot fail."""
    courier = Courier(SENDER)
    with suppress(OSError, ParleyError):
        if daemon_record.serving(store) or not are_owed(store, channel, courier):
            return
        with open_channel(store, channel, "write") as files:
            taken = take(files, courier)
        for role, endpoint, _, text in taken:
            trace(f"farewell to {role}: {endpoints.deliver(endpoint, text) or 'delivered'}")


def _load(store: Store, channel: str) -> list[_Replaced]:
    stored = records.decode_object(store.state.read_side_file(channel + _SUFFIX)) or {}
    listed = stored.get("sessions")
    rows = [
        _Replaced(**valid_fields(each, _Replaced()))
        for each in (listed if isinstance(listed, list) else ())
        if isinstance(each, dict)
    ]
    oldest = time.time() - MAX_AGE
    return [row for row in rows if row.at > oldest and all(map(is_name, row[:3]))]


def _save(files: ChannelFiles, rows: list[_Replaced]) -> None:
    name = files.name + _SUFFIX
    if rows:
        files.store.state.replace(name, records.encode({"sessions": [r._asdict() for r in rows]}))
    else:
        files.store.state.remove(name)
