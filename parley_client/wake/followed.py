"""Which sessions the daemon follows: those that hold roles on the channels that are in use.

A store may have thousands of dead channels. One is *in use* if it was written or waited on in the
last day, or if a session on it still lives.
"""

import time
from collections.abc import Collection, Container, Iterable
from contextlib import suppress
from typing import NamedTuple

import trio

from parley_client.store import sessions
from parley_client.store.home import ROSTER, TRANSCRIPT, Store
from parley_client.store.names import is_name
from parley_client.store.roster import Roster
from parley_client.store.sessions import Endpoint
from parley_client.trace import trace
from parley_client.wake import policy, states


class _Channel(NamedTuple):
    roster: object
    """The fingerprint of what was read."""
    endpoints: dict[str, Endpoint]
    """By sid."""


class Followed:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._channels: dict[str, _Channel] = {}
        self._used_at: dict[str, float] = {}

    def use(self, channel: str) -> bool:
        """Whether it has to be `read`."""
        with suppress(OSError):
            if is_name(channel):
                self._used_at[channel] = time.monotonic()
                roster = self._store.channels.fingerprint(channel + ROSTER)
                return channel not in self._channels or self._channels[channel].roster != roster
        return False

    def naming(self, endpoint_files: Iterable[str]) -> list[str]:
        """The channels on which the sessions of those files hold roles."""
        sids = set(map(sessions.sid_of, endpoint_files))
        channels = self._channels.items()
        return [name for name, each in channels if not sids.isdisjoint(each.endpoints)]

    async def read(self, channels: Collection[str]) -> None:
        def read_all() -> dict[str, _Channel]:
            return {channel: _read(self._store, channel) for channel in channels}

        self._channels |= await trio.to_thread.run_sync(read_all)

    def drop_unused(self, live: Collection[str]) -> None:
        oldest = time.monotonic() - policy.MAX_AGE
        for channel in {c for c, used in self._used_at.items() if used < oldest} - {*live}:
            del self._used_at[channel]
            self._channels.pop(channel, None)

    def by_session(self) -> dict[Endpoint, set[str]]:
        """The channels on which each holds a role."""
        found: dict[Endpoint, set[str]] = {}
        for name, channel in self._channels.items():
            for endpoint in channel.endpoints.values():
                found.setdefault(endpoint, set()).add(name)
        return found


def in_use(store: Store, live: Container[str]) -> list[str]:
    """For a daemon that has just started. The last one saw a session on those that are `live`."""
    oldest = time.time() - policy.MAX_AGE

    def is_recent(name: str) -> bool:
        file = store.channels.stat(name)
        return file is not None and file.st_mtime > oldest

    return [
        name
        for name in store.channel_names(ROSTER)
        if name in live or is_recent(name + TRANSCRIPT) or is_recent(name + ROSTER)
    ]


def _read(store: Store, channel: str) -> _Channel:
    try:
        roster = store.channels.fingerprint(channel + ROSTER)
        claims = Roster(store, channel).members.values()
        found = {claim.sid: states.endpoint_behind(store, claim) for claim in claims}
    except Exception as error:  # The store is not trusted, and the others go on.
        trace(f"cannot follow the sessions on {channel}: {error!r:.300}")
        return _Channel(None, {})
    return _Channel(roster, {sid: endpoint for sid, endpoint in found.items() if endpoint})
