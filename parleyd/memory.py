"""Giving memory back after a large message or an index rebuild.

Left alone, glibc gives each thread a heap, and each heap keeps the most that it ever used.
"""

import ctypes
import sys

import trio

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_SETTINGS = {
    _M_ARENA_MAX: 1,  # Only one thread runs Python at a time.
    # Room for a search's chunks. Giving each one back would make it take twice as long.
    _M_MMAP_THRESHOLD: 300 << 10,
    _M_TRIM_THRESHOLD: 1 << 20,
}
_TRIM_INTERVAL = 2.0


async def keep_small(task_status: trio.TaskStatus[None]) -> None:
    """Start it before any thread."""
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    if libc is None or not hasattr(libc, "malloc_trim"):  # musl has no such habit.
        task_status.started()
        return
    for option, value in _SETTINGS.items():
        libc.mallopt(option, value)
    task_status.started()
    while True:
        await trio.sleep(_TRIM_INTERVAL)
        libc.malloc_trim(0)  # `free` only gives back the top of the heap.
