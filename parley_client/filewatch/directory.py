"""Following a directory from a trio task, whether or not it exists yet or can be watched."""

import os
from collections.abc import Callable
from contextlib import closing, suppress

import trio

from parley_client.filewatch import Watcher
from parley_client.filewatch.polling import Poller

# Between two checks that the watch is still on the directory of that name.
_CHECK_INTERVAL = 10.0


async def changes_in(
    path: str,
    changed: Callable[[set[str]], None],
    task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Gives `changed` the names of the files that are written, until cancelled."""
    while True:
        identity = _identity(path)
        try:
            watcher = Watcher(path)
        except OSError:
            watcher = None
        poller = None if watcher else Poller(path, bool)
        if task_status is trio.TASK_STATUS_IGNORED:  # It is a new directory.
            with suppress(OSError):
                changed(set(os.listdir(path)))
        task_status.started()
        task_status = trio.TASK_STATUS_IGNORED
        if watcher:
            with closing(watcher):
                while _identity(path) == identity:
                    with trio.move_on_after(_CHECK_INTERVAL):
                        await trio.lowlevel.wait_readable(watcher.fileno())
                        changed(watcher.read(0))
        while poller and _identity(path) == identity:
            await trio.sleep(poller.pause)
            changed(poller.read())


def _identity(path: str) -> int | None:
    with suppress(OSError):
        return os.stat(path).st_ino
    return None
