"""Cleaning up after this process even if it gets SIGKILL. For POSIX only."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def if_killed(command: list[str]) -> Iterator[None]:
    """Runs it if we die within the block: a shell waits for the end of a pipe that only we hold."""
    waiter = subprocess.Popen(
        ["/bin/sh", "-c", 'read -r line || "$@"', "sh", *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl+C must not end it first.
    )
    try:
        yield
    finally:
        waiter.communicate(b"\n")
