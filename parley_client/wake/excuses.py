"""Holders that do nothing, with reason.

One waits for the lane, which writes on another channel. Or it *rests*: the person ended its team.
"""

import time
from contextlib import suppress
from typing import NamedTuple

from parley_client.errors import ParleyError
from parley_client.store import records
from parley_client.store.home import Store

# Seconds for a review and the gate. After that, the task's sender should look into it.
_FOR_THE_LANE = 600.0
# Seconds for a holder to be woken by the lane's answer.
_FOR_THE_NOTICE = 60.0


class Excuse(NamedTuple):
    until: float = 0.0
    waits: bool = False
    """The lane has yet to answer."""


def give(store: Store, channel: str, role: str, *, waits: bool) -> None:
    until = time.time() + (_FOR_THE_LANE if waits else _FOR_THE_NOTICE)
    with suppress(OSError, ParleyError):  # Without it, a sender is only told too early.
        data = store.state.read_json(_name(channel)) | {role: [until, waits]}
        store.state.replace(_name(channel), records.encode(data))


def of(store: Store, channel: str, role: str) -> Excuse:
    match store.state.read_json(_name(channel)).get(role):
        case [float(until), bool(waits)] if until <= time.time() + _FOR_THE_LANE:
            return Excuse(until, waits)
    return Excuse()


def begin_rest(store: Store, channel: str, role: str, sid: str) -> None:
    with suppress(OSError, ParleyError):
        store.state.replace(_rest(channel, role), sid.encode())


def end_rest(store: Store, channel: str, role: str) -> None:
    store.state.remove(_rest(channel, role))


def rests(store: Store, channel: str, role: str, sid: str) -> bool:
    return store.state.read_side_file(_rest(channel, role)) == sid.encode()


def _rest(channel: str, role: str) -> str:
    return f"{channel}.{role}.rests"


def _name(channel: str) -> str:
    return f"{channel}.excused"
