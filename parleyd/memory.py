"""Giving memory back after a large message or an index rebuild."""

import ctypes
import sys
from contextlib import suppress

_M_MMAP_THRESHOLD = -3
_LARGE_BLOCK = 128 << 10  # glibc's own starting value.


def return_large_blocks() -> None:
    """Left alone, glibc raises the threshold, and each thread then keeps the most it ever used."""
    if sys.platform == "linux":
        with suppress(AttributeError):  # musl has no such habit, and no such function.
            ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK)
