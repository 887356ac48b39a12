"""Claude Code: following sessions' states, by watching their records and their processes."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import trio

from parley_client.filewatch.directory import changes_in
from parley_client.harnesses.claude import home, state
from parley_client.store.session_states import SessionState
from parley_client.store.sessions import Endpoint

# A transcript may come late, and a sandbox hide a process. So all is read again this often, or
# less if that would take over a thousandth of a core.
_READ_INTERVAL = 2.0
_IDLE_FACTOR = 1000
# Where the system will not tell us of a process's end.
_PID_INTERVAL = 0.15


async def follow(
    endpoints: Sequence[Endpoint], tell: Callable[[Endpoint, SessionState], None]
) -> None:
    async with trio.open_nursery() as nursery:
        await _Follower(endpoints, tell, nursery).run()


class _Follower:
    def __init__(
        self,
        endpoints: Sequence[Endpoint],
        tell: Callable[[Endpoint, SessionState], None],
        nursery: trio.Nursery,
    ) -> None:
        self._endpoints = endpoints
        self._tell = tell
        self._nursery = nursery
        self._told: dict[Endpoint, SessionState] = {}
        self._pids: dict[Endpoint, int] = {}
        """Of those that are alive."""
        self._last_pids: dict[Endpoint, int] = {}
        """An exit removes the record a moment before the process ends."""
        self._awaited: set[int] = set()
        self._stale: set[Endpoint] = set()
        self._alarm = trio.Event()
        self._cost = 0.0
        """The processor time of reading them all."""

    async def run(self) -> None:
        await self._nursery.start(changes_in, home.records_directory(), self._records_changed)
        self._nursery.start_soon(self._read_now_and_then)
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
        if record:
            self._pids[endpoint] = self._last_pids[endpoint] = record.pid
            if record.pid not in self._awaited:
                self._awaited.add(record.pid)
                self._nursery.start_soon(self._notice_end, record.pid)
        else:
            self._pids.pop(endpoint, None)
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

    async def _notice_end(self, pid: int) -> None:
        """A killed process changes no file."""
        await _end_of(pid)
        self._read_soon([endpoint for endpoint, own in self._last_pids.items() if own == pid])
        await trio.sleep(_READ_INTERVAL)  # It only seems to have ended if it is hidden from us.
        self._awaited.remove(pid)

    async def _read_now_and_then(self) -> None:
        while True:
            self._read_soon(self._endpoints)
            await trio.sleep(max(_READ_INTERVAL, self._cost * _IDLE_FACTOR))


async def _end_of(pid: int) -> None:
    if sys.platform == "win32":  # Where signal 0 is Ctrl-C.
        await trio.sleep_forever()
    if sys.platform == "linux":
        with suppress(OSError, AttributeError), open(os.pidfd_open(pid), "rb", 0) as process:
            await trio.lowlevel.wait_readable(process)
            return
    with suppress(OSError):
        while True:
            os.kill(pid, 0)
            # All at the same moments, so that many cost one wake-up.
            await trio.sleep(_PID_INTERVAL - trio.current_time() % _PID_INTERVAL)
