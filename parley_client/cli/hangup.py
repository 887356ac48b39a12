"""Ends a long-lived command once nobody is left to read it.

SIGHUP does not tell us that. Only a session's leader is sure to get it, a parent may have us ignore
it, and a pipe sends none. So a thread looks at the streams themselves.
"""

import os
import select
import signal
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from parley_client.cli.output import OutputClosed

# Seconds. A blocking poll will not do, since macOS cannot poll every terminal.
_INTERVAL = 0.5


def is_closed(fd: int) -> bool:
    """Whether the other end of a pipe, a socket or a terminal has gone."""
    if sys.platform == "win32":  # Its processes end with their console.
        return False
    poll = select.poll()
    poll.register(fd, select.POLLRDBAND)  # macOS reports nothing unless some event is asked for.
    return any(events & (select.POLLHUP | select.POLLERR) for _, events in poll.poll(0))


def outputs() -> list[int]:
    """Those whose closing ends a command. With its output in a file, as under nohup, it goes on."""
    if sys.stdout is None or stat.S_ISREG(mode := os.fstat(sys.stdout.fileno()).st_mode):
        return []
    # A pipeline's other programs do not notice that their terminal has closed.
    in_pipeline = stat.S_ISFIFO(mode) and sys.stderr is not None and sys.stderr.isatty()
    return [sys.stdout.fileno(), *([sys.stderr.fileno()] if in_pipeline else [])]


@contextmanager
def watching(fds: list[int], on_closed: Callable[[], object]) -> Iterator[None]:
    """Calls `on_closed` once, from another thread."""
    terminals, done = list(filter(os.isatty, fds)), threading.Event()

    def watch() -> None:
        while not done.wait(_INTERVAL):
            if any(map(is_closed, fds)) or not all(map(os.isatty, terminals)):
                on_closed()
                return

    thread = threading.Thread(target=watch, daemon=True)
    if fds:
        with suppress(RuntimeError):  # No memory for a thread. The command can do without.
            thread.start()
    try:
        yield
    finally:
        done.set()
        if thread.is_alive():
            thread.join()


@contextmanager
def interrupting(*, follows: bool) -> Iterator[None]:
    """Makes SIGTERM, SIGHUP and a closed output act as Ctrl+C does.

    A command that `follows` has no end of its own, so it is done once its pipe's reader is.
    """
    signal.signal(signal.SIGTERM, _interrupt)
    if sys.platform == "win32":
        signal.signal(signal.SIGBREAK, _interrupt)
        yield
        return
    main, before = threading.get_ident(), signal.getsignal(signal.SIGHUP)
    if before != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, _interrupt)
    fds, is_done = outputs(), False

    def on_closed() -> None:
        nonlocal is_done
        is_done = follows and is_closed(fds[0]) and not stat.S_ISCHR(os.fstat(fds[0]).st_mode)
        signal.pthread_kill(main, signal.SIGTERM)

    try:
        with watching(fds, on_closed):
            yield
    except KeyboardInterrupt:
        if not is_done:
            raise
    finally:
        signal.signal(signal.SIGHUP, before)


def _interrupt(*_: object) -> None:
    """One closing terminal can bring several signals. The later ones must spare the clean-up."""
    error = sys.exception()
    while error is not None:
        if isinstance(error, KeyboardInterrupt | OutputClosed):
            return
        error = error.__context__
    raise KeyboardInterrupt
