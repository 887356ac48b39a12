"""The only importer of psutil, which is slow to import: load this late.

A question about a process may go unanswered, and that never ends a command. So each call of a
`Process` method goes through `ask`.
"""

from collections.abc import Callable
from typing import TypeVar

import psutil
from psutil import STATUS_ZOMBIE, Process

__all__ = ["Process", "ancestors", "ask", "boot_time", "environment", "find", "is_alive", "pids"]

T = TypeVar("T")


def ask(question: Callable[[], T]) -> T | None:
    """None if there is no answer."""
    try:
        return question()
    # Not only psutil's own: a sandbox gives a bare OSError, and a process that exits a SystemError.
    except Exception:
        return None


def find(pid: int) -> Process | None:
    return ask(lambda: Process(pid))


def pids() -> list[int]:
    """Empty where a sandbox denies the list."""
    return ask(psutil.pids) or []


def ancestors() -> list[Process]:
    """Ours, the nearest first. Empty where a sandbox denies them."""
    return ask(lambda: Process().parents()) or []


def environment(process: Process) -> dict[str, str] | None:
    """None if it is hidden. macOS hides that of its own programs by showing an empty one."""
    return ask(process.environ) or None


def is_alive(process: Process) -> bool:
    """As far as can be seen."""
    return ask(process.status) not in (None, STATUS_ZOMBIE)


def boot_time() -> float | None:
    return ask(psutil.boot_time)
