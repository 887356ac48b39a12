"""What a CODEX_HOME shows: the app-servers' sockets, and which threads are open."""

import os
import re
import socket
import stat
import struct
import sys
import time
from collections.abc import Collection
from contextlib import suppress

from parley_client.harnesses.interfaces import Unreachable
from parley_client.harnesses.locations import located
from parley_client.store.sessions import Endpoint

_DEFAULT = "~/.codex"
_SOCKET = "app-server-control/app-server-control.sock"
# Newer versions make that a link into here, whatever TMPDIR says.
SOCKET_DIRECTORY = ""
if sys.platform != "win32":
    SOCKET_DIRECTORY = f"/tmp/codex-daemon-{os.getuid()}"
# For so many seconds the server keeps a thread that no terminal has. 0.147.0 ignores the setting.
UNLOAD_DELAY = "thread_unload_delay_secs"
THREAD_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
LOCKS = "thread-writer-locks"
_DAYS_AROUND = (0, -86400, 86400)
# By home and thread. The daemon looks at each closed thread every second.
_saved: set[tuple[str, str]] = set()
_ON_WINDOWS = "Codex cannot be woken on Windows; have it wait for its messages, or run both in WSL"


def directory() -> str:
    """The home that `codex` uses when this process runs it."""
    return located("CODEX_HOME", _DEFAULT)


def own_home() -> str:
    """`directory()` in the form that `locate` gives."""
    return os.path.realpath(directory())


def locate(endpoint: Endpoint) -> tuple[str, str]:
    """The session's home and thread id. Any agent can write an endpoint, so both are checked."""
    if not THREAD_ID.fullmatch(endpoint.session):
        raise Unreachable("its session id is not a Codex thread id; join again from that session")
    if not endpoint.address and not endpoint.at:  # It joined through the .NET tool.
        return own_home(), endpoint.session
    home = endpoint.address or os.path.expanduser(_DEFAULT)
    if not (os.path.isabs(home) and home.isprintable() and os.path.isdir(home)):
        raise Unreachable("its CODEX_HOME is not the absolute path of a directory")
    return os.path.realpath(home), endpoint.session


def own_socket(home: str, name: str) -> str:
    """Of a server that a team has started for one session. `name` may be the thread's id."""
    return os.path.join(home, os.path.dirname(_SOCKET), f"parley-{name}.sock")


def has_own_server(home: str, thread: str) -> bool:
    return os.path.exists(own_socket(home, thread))


def connect(home: str, timeout: float, thread: str = "") -> socket.socket | None:
    """A connection to the thread's own server, or else the shared one. None if neither runs."""
    own = connect_to(own_socket(home, thread), timeout) if thread else None
    return own or connect_to(os.path.join(home, _SOCKET), timeout)


def connect_to(named: str, timeout: float) -> socket.socket | None:
    if sys.platform == "win32":
        raise Unreachable(_ON_WINDOWS)
    try:
        path = os.path.realpath(named, strict=True)  # Or a link made just now would be refused.
        file = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    parent = os.path.dirname(path)
    placed = parent in (os.path.dirname(named), os.path.realpath(SOCKET_DIRECTORY))
    # A second name would be a hard link, which can put any service's socket in the right place.
    if not (placed and stat.S_ISSOCK(file.st_mode) and file.st_nlink == 1):
        raise Unreachable("what its CODEX_HOME names as the app-server's socket is not Codex's")
    if {file.st_uid, os.lstat(parent).st_uid} != {os.getuid()}:
        raise Unreachable("its Codex app-server belongs to another user")
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(timeout)
        connection.connect(path)
    except OSError as error:
        connection.close()
        if isinstance(error, FileNotFoundError | ConnectionRefusedError):
            return None
        raise
    return connection


def is_open(home: str, thread: str) -> bool | None:
    """Whether some Codex process has the thread loaded. None if this Codex does not show it."""
    if sys.platform == "win32":
        raise Unreachable(_ON_WINDOWS)
    import fcntl

    # Codex does not document these locks, so they never keep a notice from the shared server.
    try:
        descriptor = os.open(_lock(home, thread), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        return False if os.path.isdir(os.path.join(home, LOCKS)) else None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False  # Left by a process that was killed.


def not_closed(home: str, threads: Collection[str]) -> set[str]:
    """All but those that are seen to be closed."""
    if not threads:
        return set()
    try:
        locks = set(os.listdir(os.path.join(home, LOCKS)))
    except FileNotFoundError:
        return set(threads)
    return {
        each
        for each in threads
        if (is_open(home, each) if each + ".lock" in locks else _is_unsaved(home, each))
    }


def _is_unsaved(home: str, thread: str) -> bool:
    """Such a thread is ephemeral, or in another home. Either way it has no lock here while open."""
    if (home, thread) in _saved or thread[14] != "7" or not os.path.isdir(f"{home}/sessions"):
        return False
    # A version 7 id begins with its time. The file is under the local date, in any time zone.
    made = int(thread[:8] + thread[9:13], 16) // 1000
    days = (time.strftime("sessions/%Y/%m/%d", time.gmtime(made + each)) for each in _DAYS_AROUND)
    for folder in (*days, "archived_sessions"):
        with suppress(FileNotFoundError):
            if any(thread in name for name in os.listdir(os.path.join(home, folder))):
                _saved.add((home, thread))
                return False
    return True


def stamp(home: str) -> list[int]:
    """Changes when a server starts, or a thread is loaded or closed."""
    times = []
    for name in (_SOCKET, LOCKS):
        with suppress(OSError):
            times.append(os.stat(os.path.join(home, name)).st_mtime_ns)
    return times


def opened_at(home: str, thread: str) -> int:
    """Of a thread that `is_open`, in nanoseconds: Codex makes its lock anew when it loads it."""
    return os.lstat(_lock(home, thread)).st_mtime_ns


def is_open_elsewhere(home: str, thread: str, server: socket.socket) -> bool:
    """Whether a process other than `server` is seen to have the thread. Only Linux shows that."""
    if sys.platform != "linux":
        return False
    server_pid = struct.unpack("i", server.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4))[0]
    try:
        inode = os.lstat(_lock(home, thread)).st_ino
        with open("/proc/locks") as table:
            holders = re.findall(rf": FLOCK +\w+ +WRITE +(\d+) +\w+:\w+:{inode} ", table.read())
    except OSError:
        return False
    return bool(server_pid and holders) and str(server_pid) not in holders


def _lock(home: str, thread: str) -> str:
    return os.path.join(home, LOCKS, thread + ".lock")
