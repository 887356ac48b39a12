"""Which of a directory's files were written: one class, with the same methods on every platform.

`fileno()` becomes readable on a change, and `read(seconds)` waits that long for names.
"""

import sys

if sys.platform == "linux":
    from parley_client.following.inotify import Watch
else:
    from parley_client.following.observer import Watch

__all__ = ["Watch"]
