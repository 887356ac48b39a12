"""The processes of a team's windows: what they inherit, whether they run, and ending them.

A window is a role, the viewer or the lane. With no tmux it is a terminal that the person opened, so
nothing here relies on tmux. Its command records its own pid and start time, and sets a variable
that marks all that descends from it.
"""

import hashlib
import json
import os
import re
import sys
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from parley_client import process_table
from parley_client.errors import ParleyError
from parley_client.harnesses.table import HARNESSES
from parley_client.process_table import Process
from parley_client.repo import environments
from parley_client.repo.process_trees import ProcessTree, start_time
from parley_client.store import daemon_record
from parley_client.store.folder import Folder
from parley_client.store.home import Store
from parley_client.store.lock import Lock
from parley_client.team import record
from parley_client.team.tmux import LANE, VIEWER

# Parley's variables that are settings. Its others belong to one session.
_SETTINGS = re.compile("PARLEY_(CONFIG|DAEMON|TRACE)")
_MARK = "PARLEY_TREE_"
# Seconds after TERM. An agent saves its session, and the lane ends its gate.
_GRACE = 5.0
# Outlasts `is_running`, which holds a window's lock for an instant.
_PROBE = 0.2


def arguments(channel: str, window: str) -> list[str]:
    """Of the `parley` command that a window runs. They are all names, so no quoting is needed."""
    return ["team", "run", channel, f"--{window[1:]}" if window in (VIEWER, LANE) else window]


def environment(store: Store) -> dict[str, str]:
    """Ours, for a window. If an agent runs us, nothing that we start may pass for that agent."""
    kept, sandboxes = environments.for_agent(), {each.sandbox_marker for each in HARNESSES}
    return {
        name: value
        for name, value in os.environ.items()
        if name not in sandboxes and (name in kept or _SETTINGS.fullmatch(name))
    } | {"PARLEY_HOME": store.path}


def is_inside(channel: str) -> bool:
    """Whether we descend from one of the team's windows. Ask before `forget_caller`."""
    return any(name.startswith(_MARK) and value == channel for name, value in os.environ.items())


def step_out() -> None:
    """For a command that may end its own window, whose harness then kills our process group."""
    if sys.platform != "win32":
        with suppress(OSError):  # We lead that group.
            os.setsid()


def forget_caller(store: Store) -> None:
    """Makes `environment` our own."""
    variables = environment(store)
    os.environ.clear()
    os.environ.update(variables)


def keep_scratch_private(store: Store) -> str:
    """Git runs in our temporary directories, and a sandboxed member can write to /tmp.

    TMPDIR stays as it is, since a gate may need a short or a plain one.
    """
    scratch = Folder(os.path.join(record.folder(store).path, "scratch"))
    scratch.create()
    tempfile.tempdir = scratch.path
    return scratch.path


def _key(store: Store, channel: str, window: str) -> str:
    return hashlib.sha256(f"{store.key()} {channel} {window}".encode()).hexdigest()[:16].upper()


def _mark(store: Store, channel: str, window: str) -> str:
    """A container may have a team with the same name and paths, whose processes we can see."""
    folder = record.folder(store).stat(os.path.basename(record.run_folder(store, channel).path))
    return f"{_MARK}{_key(store, channel, window)}_{folder.st_ino if folder else 0}"


def _lock(store: Store, channel: str, window: str) -> Lock:
    return Lock(record.run_folder(store, channel), f"{_key(store, channel, window)}.lock")


def is_running(store: Store, channel: str, window: str) -> bool:
    return _lock(store, channel, window).is_taken()


def identity(pid: int) -> bytes:
    """For `identified`. A pid alone may have gone to another process by then."""
    process = process_table.find(pid)
    return json.dumps([pid, process and start_time(process)]).encode()


def identified(stored: bytes) -> Process | None:
    with suppress(ValueError, TypeError):
        pid, started = json.loads(stored)
        process = process_table.find(pid)
        # Within half a tick of the clock that counts them.
        if process and abs((start_time(process) or 0) - started) < 0.005:
            return process
    return None


@contextmanager
def occupying(store: Store, channel: str, window: str) -> Iterator[None]:
    """Makes this process the window's."""
    lock = _lock(store, channel, window)
    if not lock.acquire(_PROBE):
        raise ParleyError(
            "already_running",
            f"{window.lstrip(':')} of the team {channel} is running already. "
            "To see what runs: parley status",
        )
    try:
        lock.folder.replace(f"{_key(store, channel, window)}.pid", identity(os.getpid()))
        os.environ[_mark(store, channel, window)] = channel
        yield
    finally:
        lock.release()


class _Trees(ProcessTree):
    """Those of several windows at once, so that they share one grace period."""

    def __init__(self, roots: list[Process], marks: set[str], spared: int | None) -> None:
        super().__init__(None)
        self._roots, self._marks, self._spared = roots, marks, spared

    def _claims(self, process: Process) -> bool:
        if process in self._roots:  # Equal only with the same start time.
            return True
        has_mark = not self._marks.isdisjoint(process_table.environment(process) or ())
        return has_mark or super()._claims(process)

    def members(self) -> list[Process]:
        return [each for each in super().members() if each.pid != self._spared]


def end(store: Store, channel: str, windows: Collection[str], panes: Sequence[int]) -> int:
    """With all that they started. Returns how many processes that was.

    `panes` are the pids of those that tmux has just said are alive. One that is still starting has
    recorded nothing yet.
    """
    folder = record.run_folder(store, channel)
    files = [f"{_key(store, channel, each)}.pid" for each in windows]
    roots = [*(identified(folder.read(each)) for each in files), *map(process_table.find, panes)]
    marks = {_mark(store, channel, each) for each in windows}
    daemon = daemon_record.serving(store)  # An agent may have started it, but it serves all.
    count = _Trees([*filter(None, roots)], marks, daemon and daemon.pid).end(_GRACE)
    for each in files:
        folder.remove(each)
    return count
