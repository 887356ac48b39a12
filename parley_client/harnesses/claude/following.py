"""Claude Code: following sessions' states, by watching the directory of their records."""

import os
import sys
import time
from collections.abc import Callable, Sequence

import trio

from parley_client.filewatch.directory import changes_in
from parley_client.harnesses.claude import home, state
from parley_client.store.session_states import SessionState
from parley_client.store.sessions import Endpoint

# A killed process changes no file, so the pids are checked this often.
_PID_INTERVAL = 0.15
# Nor does one that is not yet reaped, and a transcript may come late. So all is read again this
# often, or less if that would take over a thousandth of a core.
_READ_INTERVAL = 2.0
_IDLE_FACTOR = 1000


async def follow(
    endpoints: Sequence[Endpoint], tell: Callable[[Endpoint, SessionState], None]
) -> None:
    await _Follower(endpoints, tell).run()


class _Follower:
    def __init__(
        self, endpoints: Sequence[Endpoint], tell: Callable[[Endpoint, SessionState], None]
    ) -> None:
        self._endpoints = endpoints
        self._tell = tell
        self._told: dict[Endpoint, SessionState] = {}
        self._pids: dict[Endpoint, int] = {}
        """Of those that are alive."""
        self._has_pids = trio.Event()
        self._stale: set[Endpoint] = set()
        self._alarm = trio.Event()
        self._cost = 0.0
        """The processor time of reading them all."""

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            await nursery.start(changes_in, home.records_directory(), self._records_changed)
            nursery.start_soon(self._keep_time)
            self._read_soon(self._endpoints)
            while True:
                await self._alarm.wait()
                self._alarm, stale, self._stale = trio.Event(), list(self._stale), set()
                found = await trio.to_thread.run_sync(self._read, stale, abandon_on_cancel=True)
                for endpoint, (now, record) in zip(stale, found, strict=True):
                    self._note(endpoint, now, record)

    def _read(self, stale: list[Endpoint]) -> list[tuple[SessionState, home.Record | None]]:
        started = time.thread_time()
        found = state.with_records(stale)
        if len(stale) == len(self._endpoints):
            self._cost = time.thread_time() - started
        return found

    def _note(self, endpoint: Endpoint, now: SessionState, record: home.Record | None) -> None:
        self._pids.pop(endpoint, None)
        if record and _exists(record.pid):  # Not so if it is in another pid namespace.
            self._pids[endpoint] = record.pid
            self._has_pids.set()
        if self._told.get(endpoint) != now:
            self._told[endpoint] = now
            self._tell(endpoint, now)

    def _read_soon(self, endpoints: Sequence[Endpoint]) -> None:
        if endpoints:
            self._stale.update(endpoints)
            self._alarm.set()

    def _records_changed(self, names: set[str]) -> None:
        for pid in filter(None, map(home.pid_in, names)):
            known = [e for e in self._endpoints if self._pids.get(e, e.pid) == pid]
            # A process that is new to us may have resumed any of those that are not alive.
            self._read_soon(known or [e for e in self._endpoints if e not in self._pids])

    async def _keep_time(self) -> None:
        read_at = trio.current_time()
        while True:
            if not self._pids:
                self._has_pids = trio.Event()
                with trio.move_on_after(_READ_INTERVAL):
                    await self._has_pids.wait()
            await trio.sleep(_PID_INTERVAL)
            self._read_soon([each for each, pid in self._pids.items() if not _exists(pid)])
            if trio.current_time() - read_at >= max(_READ_INTERVAL, self._cost * _IDLE_FACTOR):
                read_at = trio.current_time()
                self._read_soon(self._endpoints)


def _exists(pid: int) -> bool:
    if sys.platform == "win32":  # Where signal 0 is Ctrl-C.
        return True
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
