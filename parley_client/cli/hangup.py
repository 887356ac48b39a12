"""Ends a long-lived command once nobody is left to read it.

SIGHUP does not tell us that. Only a session's leader is sure to get it, a parent may have us ignore
it, and a pipe sends none. So a thread looks at the streams themselves.
"""

import errno
import os
import select
import signal
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from parley_client.cli.output import OnClosedPipe, Output, OutputClosed, is_terminal
from parley_client.errors import ParleyError

# Seconds. A blocking poll will not do, since macOS cannot poll every terminal.
_INTERVAL = 0.5


def _is_closed(fd: int) -> bool:
    """Whether the other end of a pipe, a socket or a terminal has gone."""
    if sys.platform == "win32":  # Its processes end with their console.
        return False
    poll = select.poll()
    # macOS reports only on the direction that is asked for. It must not be input: Bun, on which
    # some harnesses run, shuts that half of the socket that it gives a child as stdout.
    poll.register(fd, select.POLLOUT)
    return any(events & (select.POLLHUP | select.POLLERR) for _, events in poll.poll(0))


def any_hung_up(terminals: list[int]) -> bool:
    return any(_is_closed(fd) or not os.isatty(fd) for fd in terminals)


@contextmanager
def watching(is_over: Callable[[], bool], end: Callable[[], object]) -> Iterator[None]:
    """Calls `end` once, from another thread."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(_INTERVAL):
            if is_over():
                end()
                return

    thread = threading.Thread(target=watch, daemon=True)
    with suppress(RuntimeError):  # No memory for a thread. The command can do without.
        thread.start()
    try:
        yield
    finally:
        done.set()
        if thread.is_alive():
            thread.join()


@contextmanager
def interrupting(output: Output, on_closed_pipe: OnClosedPipe) -> Iterator[None]:
    """Makes SIGTERM, SIGHUP and a closed terminal act as Ctrl+C does."""
    signal.signal(signal.SIGTERM, _interrupt)
    if sys.platform == "win32":
        signal.signal(signal.SIGBREAK, _interrupt)
        yield
        return
    main, before = threading.get_ident(), signal.getsignal(signal.SIGHUP)
    terminals = [sys.stdout.fileno()] if is_terminal(sys.stdout) else []
    is_piped, reader_left = _is_piped(), False
    if before != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, _interrupt)
        # The rest of a pipeline does not notice that its terminal has closed.
        if is_piped and _is_in_foreground():
            terminals.append(sys.stderr.fileno())

    def is_over() -> bool:
        nonlocal reader_left
        if is_piped and on_closed_pipe != "go_on" and _is_closed(sys.stdout.fileno()):
            reader_left = on_closed_pipe == "end"
            # A wait that has begun to print has succeeded, whatever its reader does then.
            return reader_left or not output.has_printed
        return any_hung_up(terminals)

    try:
        with watching(is_over, lambda: signal.pthread_kill(main, signal.SIGTERM)):
            yield
    except (KeyboardInterrupt, ParleyError) as error:  # A command may word its own interruption.
        if reader_left and (isinstance(error, KeyboardInterrupt) or error.code == "interrupted"):
            raise OutputClosed(errno.EPIPE, "The output was closed") from None
        raise
    finally:
        signal.signal(signal.SIGHUP, before)


def _is_piped() -> bool:
    mode = os.fstat(sys.stdout.fileno()).st_mode if sys.stdout else 0
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


def _is_in_foreground() -> bool:
    """Of the terminal on stderr. A background job may be meant to outlast it."""
    if sys.platform != "win32" and sys.stderr:
        with suppress(OSError):
            return os.tcgetpgrp(sys.stderr.fileno()) == os.getpgrp()
    return False


def _interrupt(*_: object) -> None:
    """One closing terminal can bring several signals. The later ones must spare the clean-up."""
    error = sys.exception()
    while error is not None:
        if isinstance(error, KeyboardInterrupt | OutputClosed):
            return
        error = error.__context__
    raise KeyboardInterrupt
