"""Reading and replacing files that belong to the user."""

import os
import stat
import sys
import tempfile
from contextlib import suppress

from parley_client.errors import ParleyError
from parley_client.store.syncing import sync


def refusal(path: str, cause: str) -> ParleyError:
    return ParleyError("bad_harness_config", f"Cannot use {path}: {cause}.")


def read(path: str) -> bytes | None:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise refusal(path, "it is not a regular file")
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise refusal(path, str(error.strerror)) from error


def check_writable(path: str) -> None:
    target = os.path.realpath(path)
    parent = os.path.dirname(target)
    while not os.path.exists(parent):
        parent = os.path.dirname(parent)
    # A rename would get past a read-only file, but the user made it so for a reason.
    for each in (target, parent):
        if os.path.exists(each) and not os.access(each, os.W_OK):
            raise refusal(path, f"{each} is read-only, or a sandbox guards it")


def write(path: str, content: bytes) -> None:
    """In one step, through any symlink, keeping mode and owner. A new file is private."""
    target = os.path.realpath(path)
    os.makedirs(os.path.dirname(target), 0o700, exist_ok=True)
    fd, scratch = tempfile.mkstemp(prefix=".parley-", dir=os.path.dirname(target))
    try:
        with open(fd, "wb") as file:
            if sys.platform != "win32":  # There, it inherits its directory's permissions.
                with suppress(FileNotFoundError):
                    old = os.stat(target)
                    with suppress(PermissionError):
                        os.fchown(fd, old.st_uid, old.st_gid)
                    os.fchmod(fd, stat.S_IMODE(old.st_mode))
            file.write(content)
            file.flush()
            sync(fd)
        os.replace(scratch, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(scratch)
        raise
