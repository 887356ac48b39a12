"""Keeping the daemon's memory flat under glibc, whose defaults suit a short life better."""

import os
import sys

_TUNABLES = {
    # Each thread's cache of freed blocks would pin more and more of the heap's pages.
    "tcache_count": 0,
    # Each thread's own heap would keep the most that it ever used. Only one runs Python at a time.
    "arena_max": 1,
    # Room for a search's chunks. Giving each one back would make it take twice as long.
    "mmap_threshold": 300 << 10,
    "trim_threshold": 1 << 20,
}
# Our own mark, since glibc hides its variable from a Python that has file capabilities.
_TUNED = "PARLEYD_TUNED"


def start_tuned() -> None:
    """Starts this process over, once, since glibc reads its settings only at the start."""
    if os.environ.pop(_TUNED, None):
        os.environ.pop("GLIBC_TUNABLES", None)  # Not for the programs that we run.
    elif sys.platform == "linux" and "GLIBC_TUNABLES" not in os.environ:
        tunables = ":".join(f"glibc.malloc.{name}={value}" for name, value in _TUNABLES.items())
        environment = os.environ | {"GLIBC_TUNABLES": tunables, _TUNED: "1"}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)


async def keep_trimming() -> None:
    """`free` only gives back the top of the heap."""
    import ctypes  # Late, like trio: the process that `start_tuned` replaces needs neither.

    import trio

    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    while libc and hasattr(libc, "malloc_trim"):  # musl has none, and needs none.
        await trio.sleep(2)
        libc.malloc_trim(0)
