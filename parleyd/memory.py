"""Giving memory back after a large message or an index rebuild.

Left alone, glibc gives each thread a heap, and each heap keeps the most that it ever used.
"""

import ctypes
import sys

import trio

_M_ARENA_MAX = -8
# Not at each `free`: a search would then map every chunk afresh, and take twice as long.
_TRIM_INTERVAL = 2.0


async def keep_small(task_status: trio.TaskStatus[None]) -> None:
    """Start it before any thread."""
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    if libc is None or not hasattr(libc, "malloc_trim"):  # musl has no such habit.
        task_status.started()
        return
    libc.mallopt(_M_ARENA_MAX, 1)  # One will do, since only one thread runs Python at a time.
    task_status.started()
    while True:
        await trio.sleep(_TRIM_INTERVAL)
        libc.malloc_trim(0)  # `free` only gives back the top of the heap.
