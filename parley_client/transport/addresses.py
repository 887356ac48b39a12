"""Where a new Unix socket goes: on a short path, in a directory of this user's alone."""

import os
import stat
import sys
import warnings
from contextlib import suppress

import platformdirs

from parley_client.errors import ParleyError

_MAX_ADDRESS = 103  # macOS's limit; Linux allows 107.


def private_address(name: str, *, spare: int = 0) -> str:
    """It leaves room for `spare` more bytes."""
    if sys.platform == "win32":
        raise ParleyError("unsupported", "Windows has no Unix socket for Parley to use.")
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
