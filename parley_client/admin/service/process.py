"""The daemon as a process: its command, its exit codes, its log file, and a detached start."""

import os
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import BinaryIO

from parley_client.store.home import Store
from parley_client.store.lock import Lock
from parley_client.trace import log_directory

EXIT_ALREADY_RUNNING = 3
EXIT_RESTART = 75  # EX_TEMPFAIL

_FOLLOW_INTERVAL = 0.2


def command(store: Store, manager: str) -> list[str]:
    # The interpreter, since Windows cannot upgrade a `parleyd.exe` that is running.
    return [sys.executable, "-P", "-m", "parleyd", "--home", store.path, "--manager", manager]


def spawn(store: Store, manager: str = "self") -> "subprocess.Popen[bytes]":
    """A daemon that outlives this process and its terminal."""
    flags = 0
    if sys.platform == "win32":
        # A hidden console of its own. With none at all, each child would open a window.
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    with open_log(store) as log:
        return subprocess.Popen(
            command(store, manager),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=os.path.abspath(os.sep),
            start_new_session=True,
            creationflags=flags,
        )


def handover_lock(store: Store) -> Lock:
    """Held by a detached daemon from before it frees its own lock until its successor has that."""
    return Lock(store.locks, "daemon.handover")


def runs_as(child: "subprocess.Popen[bytes]", pid: int) -> bool:
    if sys.platform == "win32":  # A virtual environment's python.exe only launches the real one.
        from parley_client.process_table import ask, find

        if (daemon := find(pid)) and ask(daemon.ppid) == child.pid:
            return True
    return child.pid == pid


def log_path(store: Store) -> str:
    return os.path.join(log_directory(), f"parleyd-{store.key()}.log")


def open_log(store: Store) -> BinaryIO:
    path = log_path(store)
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    return open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600))


def read_log(store: Store, limit: int, *, follow: bool) -> Iterator[str]:
    """The last `limit` lines, or all for 0."""
    while not os.path.exists(log_path(store)):
        if not follow:
            return
        time.sleep(_FOLLOW_INTERVAL)
    with open(log_path(store), encoding="utf-8", errors="replace") as log:
        yield from deque(log, limit or None)
        while follow:
            time.sleep(_FOLLOW_INTERVAL)
            log.seek(log.tell())  # Some C runtimes stay at the end of a file until a seek.
            yield from log.readlines()


def until(condition: Callable[[], bool], timeout: float) -> bool:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True
