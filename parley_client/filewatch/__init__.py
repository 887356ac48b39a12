"""Tells which of a directory's files were written. It knows nothing of stores or channels.

`Watcher` has the same methods on every platform:
`fileno()` becomes readable on a change, and `read(seconds)` waits that long for names.
"""

import sys

if sys.platform == "linux":
    from parley_client.filewatch.inotify import Watcher
else:
    from parley_client.filewatch.observer import Watcher

__all__ = ["Watcher"]
