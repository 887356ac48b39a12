"""Finds and ends everything that one command started, even after our own death.

A process belongs to the tree if it inherited the tree's variable, is in a session that a member
began, or was seen to descend from a member. Each test covers a way to slip the other two. macOS
hides the variables of its own programs, so those are also known by their circumstances: see
`_is_stray`.
"""

import json
import math
import os
import secrets
import signal
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from subprocess import PIPE, Popen

from parley_client import process_table
from parley_client.errors import ParleyError
from parley_client.process_table import Process, ask

# Time to flush and exit after TERM.
GRACE = 2.0
# Between two calls of `members` while a command runs. Each reads the whole process table.
LOOK_INTERVAL = 1.0
# A process that outlasts KILL for this long is stuck in the kernel, or is not ours to end.
_KILL_TIMEOUT = 10.0
# Short against a process start, long enough not to spin.
_PAUSE = 0.02
# The unit of start times on Linux.
_TICK = 0.01
# Linux derives start times from a boot time that is only known to the second.
_CLOCK_SLACK = 1.0 if sys.platform == "linux" else 0.0


def start_time(process: Process) -> float | None:
    # Linux counts from boot; psutil adds a boot time that moves whenever the clock is set.
    origin = process_table.boot_time() if sys.platform == "linux" else 0
    started = ask(process.create_time)
    return None if started is None or origin is None else started - origin


def _session(pid: int) -> int | None:
    if sys.platform != "win32":
        with suppress(OSError):
            return os.getsid(pid)
    return None


def _system_hides_variables() -> bool:
    """If not, a process that shows none has none, and nothing is ended on a guess."""
    command = ["/bin/sh", "-c", "echo; read line"]
    with Popen(command, env={"SHOWN": "1"}, stdin=PIPE, stdout=PIPE) as shell:
        assert shell.stdout
        shell.stdout.readline()  # While a program is loading, Linux shows no variables either.
        return not Process(shell.pid).environ()


def _kin(process: Process) -> list[Process]:
    """Itself, its descendants, and the others of its session."""
    session = _session(process.pid)
    peers = (process_table.find(pid) for pid in process_table.pids() if _session(pid) == session)
    return [process, *process.children(recursive=True), *filter(None, peers)]


class ProcessTree:
    def __init__(
        self, records: Path | None, directory: Path | None = None, variable: str | None = None
    ) -> None:
        self.variable = variable or f"PARLEY_TREE_{secrets.token_hex(8).upper()}"
        self._record = records and records / f"{self.variable}.json"
        self._seen: dict[int, float] = {}
        self._sessions: set[int] = set()
        self._leader: int | None = None
        self._group: int | None = None
        self._leader_started = -math.inf
        # Where and when the command may have left strays.
        self._directory = directory and str(directory.resolve())
        self._began = time.time() - _CLOCK_SLACK
        self._until: float | None = None

    def save(self) -> None:
        """Call before the start too, so that no moment is without a record."""
        if self._record:
            self._record.parent.mkdir(parents=True, exist_ok=True)
            draft = self._record.with_suffix(".new")
            until = self._until or time.time() + LOOK_INTERVAL
            strays = self._directory, self._began, until
            draft.write_text(json.dumps({"seen": list(self._seen.items()), "strays": strays}))
            draft.replace(self._record)

    def load(self) -> None:
        """Take over from the dead owner of the record."""
        assert self._record
        with suppress(ValueError):  # Torn by a power cut, which ended the processes too.
            match json.loads(self._record.read_text()):
                case {"seen": seen, "strays": strays}:
                    self._seen = dict(seen)
                    self._directory, self._began, self._until = strays
                case list(seen):  # The first release's form.
                    self._seen = dict(seen)

    def adopt(self, leader: int) -> None:
        """`leader` has just been started, in a session of its own."""
        self._leader = self._group = leader
        if (process := process_table.find(leader)) and (started := start_time(process)):
            self._seen[leader] = self._leader_started = started
        self.save()

    def members(self) -> list[Process]:
        """Those alive now. They are remembered, in case they leave their parent later."""
        found: list[Process] = []
        others: dict[int | None, list[Process]] = {}
        seen = {}
        for pid in process_table.pids() or list(self._seen):
            process = process_table.find(pid)
            if process and (start_time(process) or math.inf) < self._leader_started - _TICK:
                continue  # Most are older than the command, and each further question costs.
            if pid == os.getpid() or not (process and process_table.is_alive(process)):
                if pid in self._seen and _session(pid):  # It may answer the next time.
                    seen[pid] = self._seen[pid]
            elif self._claims(process):
                found.append(process)
            else:
                for elder in {ask(process.ppid), _session(pid)} - {pid}:
                    others.setdefault(elder, []).append(process)
        for process in found:
            found.extend([each for each in others.pop(process.pid, ()) if each not in found])
            if started := start_time(process):
                seen[process.pid] = started
        # The number of a session that has ended may be given to a stranger.
        begun = self._sessions.union(process.pid for process in found)
        self._sessions = begun.intersection(_session(process.pid) for process in found)
        self._seen = seen
        with suppress(OSError):  # A full disk must not keep us from ending them.
            self.save()
        return found

    def _claims(self, process: Process) -> bool:
        known = self._seen.get(process.pid)
        if known and (started := start_time(process)) and abs(known - started) < _TICK / 2:
            return True
        if (session := _session(process.pid)) and session in (self._leader, *self._sessions):
            return True
        if env := process_table.environment(process):
            return self.variable in env
        return self._is_stray(process)

    def _is_stray(self, process: Process) -> bool:
        """Whether it is an orphan in the command's directory, and all its kin look like ours."""
        if not (self._directory and ask(process.ppid) == 1):
            return False
        if not Path(ask(process.cwd) or "").is_relative_to(self._directory):
            return False
        if not (ask(_system_hides_variables) and (kin := ask(partial(_kin, process)))):
            return False
        parents = {1, *(each.pid for each in kin)}
        return all(
            ask(partial(self._could_be_stray, each, parents))
            for each in kin
            if each is process or process_table.is_alive(each)
        )

    def _could_be_stray(self, process: Process, parents: set[int]) -> bool:
        if sys.platform == "win32":
            return False
        env = process_table.environment(process)
        return (
            (env is None or self.variable in env)
            and process.ppid() in parents
            and self._began <= process.create_time() <= (self._until or math.inf)
            and not process.terminal()
            and not process.net_connections()  # Such as ssh's shared connection.
        )

    def _signal_group(self, number: int) -> None:
        """Never again once the group has ended, since its number may then go to a stranger."""
        if self._group and sys.platform != "win32":
            try:
                os.killpg(self._group, number)
            except OSError:
                self._group = None

    def end(self, grace: float = GRACE) -> int:
        """TERM, then KILL, until none is left. Returns how many there were."""
        ended: set[int] = set()
        deadline = time.monotonic() + grace
        while members := self.members():
            self._signal_group(0)
            late = time.monotonic() - deadline
            if late > _KILL_TIMEOUT:
                pids = " ".join(str(process.pid) for process in members)
                raise ParleyError("process_survived", f"Could not end these processes: {pids}.")
            for process in members:
                if late >= 0:
                    ask(process.kill)
                elif process.pid not in ended:
                    ask(process.terminate)
                ended.add(process.pid)
            time.sleep(_PAUSE)
        if sys.platform != "win32":  # All that can be done about those that we cannot see.
            self._signal_group(signal.SIGKILL)
        if self._record:
            self._record.unlink(missing_ok=True)
        return len(ended)


def end_recorded(records: Path, grace: float = GRACE) -> int:
    """End what a killed owner of `records` left running. Returns the number of processes.

    Call it only while holding whatever lock shows that the owner is gone.
    """
    count = 0
    for record in records.glob("PARLEY_TREE_*.json"):
        tree = ProcessTree(records, variable=record.stem)
        tree.load()
        count += tree.end(grace)
    return count
