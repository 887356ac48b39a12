"""The client's end of the daemon's Unix socket. `named_pipe` stands in for it on Windows."""

import os
import socket
import stat
import sys
from contextlib import suppress

from parley_client.errors import ParleyError

PREFIX = "parleyd-"
_MAX_ADDRESS = 103  # macOS's limit; Linux allows 107.

assert sys.platform != "win32"


def is_daemon_address(address: str) -> bool:
    """Whether an address read from the store, where any agent can write, may be connected to."""
    try:
        file = os.lstat(address)
    except (OSError, ValueError):
        return False
    ours = stat.S_ISSOCK(file.st_mode) and file.st_uid == os.getuid()
    return ours and os.path.basename(address).startswith(PREFIX)


def connect(address: str, timeout: float) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(timeout)
        connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection


def private_address(name: str, *, spare: int = 0) -> str:
    """For a new socket that only this user can reach. It could be longer by `spare` bytes."""
    import warnings

    import platformdirs  # Late: no client needs it.

    with warnings.catch_warnings(action="ignore"):  # It warns where it has to improvise.
        runtime = platformdirs.user_runtime_dir("parley", False)
    for directory in (runtime, f"/tmp/parley-{os.getuid()}"):
        address = os.path.join(directory, name)
        with suppress(OSError):
            if len(os.fsencode(address)) + spare <= _MAX_ADDRESS:
                os.makedirs(directory, 0o700, exist_ok=True)
                found = os.lstat(directory)
                if (found.st_uid, found.st_mode & ~stat.S_ISGID) == (os.getuid(), 0o40700):
                    return address
    raise ParleyError(
        "daemon_failed", f"{runtime} cannot hold a private socket. Set XDG_RUNTIME_DIR."
    )
