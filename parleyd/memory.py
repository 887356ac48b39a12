"""Giving memory back after a large message or an index rebuild."""

import ctypes
import sys
from contextlib import suppress

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
# Room for a search's few chunks. Giving each one back would make it take twice as long.
_LARGE_BLOCK = 1 << 20


def return_large_blocks() -> None:
    """Left alone, glibc raises both thresholds, and each thread keeps the most it ever used."""
    if sys.platform == "linux":
        with suppress(AttributeError):  # musl has no such habit, and no such function.
            for threshold in (_M_MMAP_THRESHOLD, _M_TRIM_THRESHOLD):
                ctypes.CDLL(None).mallopt(threshold, _LARGE_BLOCK)
