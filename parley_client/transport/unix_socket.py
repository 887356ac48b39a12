"""The client's end of the daemon's Unix socket. `named_pipe` has the same functions."""

import os
import socket
import stat
import sys

PREFIX = "parleyd-"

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
