"""Finds and ends everything that one command started, even after our own death.

A process belongs to the tree if it inherited the tree's variable, is in the command's session,
or was seen to descend from a member. Each test covers a way to slip the other two.
"""

import json
import os
import secrets
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from parley_client.errors import ParleyError

# Time to flush and exit after TERM.
GRACE = 2.0
# A process that outlasts KILL for this long is stuck in the kernel, or is not ours to end.
_KILL_TIMEOUT = 10.0
# Short against a process start, long enough not to spin.
_PAUSE = 0.02


def _start_time(process: psutil.Process) -> float:
    # Linux counts from boot; psutil adds a boot time that moves whenever the clock is set.
    return process.create_time() - (psutil.boot_time() if sys.platform == "linux" else 0)


def _session(pid: int) -> int:
    if sys.platform != "win32":
        return os.getsid(pid)
    raise NotImplementedError


class ProcessTree:
    def __init__(self, records: Path | None, variable: str | None = None) -> None:
        self.variable = variable or f"PARLEY_TREE_{secrets.token_hex(8).upper()}"
        self._record = records and records / f"{self.variable}.json"
        self._seen: dict[int, float] = {}
        self._leader: int | None = None

    def save(self) -> None:
        """Call before the start too, so that no moment is without a record."""
        if self._record:
            self._record.parent.mkdir(parents=True, exist_ok=True)
            draft = self._record.with_suffix(".new")
            draft.write_text(json.dumps(list(self._seen.items())))
            draft.replace(self._record)

    def adopt(self, leader: int) -> None:
        self._leader = leader
        with suppress(psutil.Error):
            self._seen[leader] = _start_time(psutil.Process(leader))
        self.save()

    def members(self) -> list[psutil.Process]:
        """Those alive now. They are remembered, in case they leave their parent later."""
        found: list[psutil.Process] = []
        children: dict[int, list[psutil.Process]] = {}
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if pid == os.getpid() or process.status() == psutil.STATUS_ZOMBIE:
                    continue
                if self._claims(process):
                    found.append(process)
                else:
                    children.setdefault(process.ppid(), []).append(process)
        seen = {}
        for process in found:
            found.extend(children.pop(process.pid, ()))
            seen[process.pid] = _start_time(process)
        if seen != self._seen:
            self._seen = seen
            self.save()
        return found

    def _claims(self, process: psutil.Process) -> bool:
        started = self._seen.get(process.pid)
        # Start times are in ticks of a hundredth of a second.
        if started is not None and abs(started - _start_time(process)) < 0.005:
            return True
        if _session(process.pid) == self._leader:
            return True
        try:
            return self.variable in process.environ()
        except psutil.AccessDenied:
            return False

    def end(self, grace: float = GRACE) -> int:
        """TERM, then KILL, until none is left. Returns how many there were."""
        ended: set[int] = set()
        deadline = time.monotonic() + grace
        while members := self.members():
            late = time.monotonic() - deadline
            if late > _KILL_TIMEOUT:
                pids = " ".join(str(process.pid) for process in members)
                raise ParleyError("process_survived", f"Could not end these processes: {pids}.")
            for process in members:
                with suppress(psutil.Error):
                    if late >= 0:
                        process.kill()
                    elif process.pid not in ended:
                        process.terminate()
                ended.add(process.pid)
            time.sleep(_PAUSE)
        if self._record:
            self._record.unlink(missing_ok=True)
        return len(ended)


def end_recorded(records: Path, grace: float = GRACE) -> int:
    """End what a killed owner of `records` left running. Returns the number of processes.

    Call it only while holding whatever lock shows that the owner is gone.
    """
    count = 0
    for record in records.glob("PARLEY_TREE_*.json"):
        tree = ProcessTree(records, record.stem)
        with suppress(ValueError):  # Torn by a power cut, which ended the processes too.
            tree._seen = dict(json.loads(record.read_text()))
        count += tree.end(grace)
    return count
