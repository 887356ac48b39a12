"""Tells which of a directory's files were written. It knows nothing of stores or channels.

`Watcher` has the same methods on every platform:
`fileno()` becomes readable on a change, and `read(seconds)` waits that long for names.
Where none can be made, `polling` does the same more slowly.
"""

import errno
import sys

if sys.platform == "linux":
    from parley_client.filewatch.inotify import Watcher
else:
    from parley_client.filewatch.observer import Watcher

__all__ = ["Watcher", "explain"]

# Linux reports these limits as a full disk and as too many open files.
_LIMITS = {
    errno.ENOSPC: "fs.inotify.max_user_watches",
    errno.EMFILE: "fs.inotify.max_user_instances",
}


def explain(error: OSError) -> str:
    """Why no `Watcher` could be made, as a clause."""
    if sys.platform == "linux" and error.errno in _LIMITS:
        return f"this user has reached the inotify limit {_LIMITS[error.errno]}"
    return error.strerror or str(error)
