"""The one way to make a file or a directory survive a power cut."""

import errno
import os
import sys

if sys.platform != "win32":
    import fcntl

# How a file system or a sandbox says that it has no full sync. Any other error may mean lost
# data, which a plain fsync after it need not report again.
_REFUSED = (
    errno.ENOTSUP,
    errno.EOPNOTSUPP,
    errno.ENOTTY,
    errno.EINVAL,
    errno.ENOSYS,
    errno.EPERM,
)


def sync(fd: int) -> None:
    """On macOS, fsync alone leaves the data in the drive's cache, to be written in any order."""
    if sys.platform != "win32" and hasattr(fcntl, "F_FULLFSYNC"):
        try:
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in _REFUSED:
                raise
    os.fsync(fd)
