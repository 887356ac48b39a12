"""Runs async work from plain code, so that a signal ends it in good order."""

import signal
import sys
from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

T = TypeVar("T")

_SIGNALS = [signal.SIGINT, signal.SIGTERM]
if sys.platform != "win32":
    _SIGNALS.append(signal.SIGHUP)


def run(work: Callable[[], Awaitable[T]]) -> T:
    """Like `trio.run`. A signal cancels the work, and only then raises KeyboardInterrupt.

    Raised inside the event loop, that would skip the clean-up that ends the work's processes.
    """
    try:
        return trio.run(_until_signalled, work)
    except BaseExceptionGroup as group:
        raise _first(group) from None


def heeded() -> list[signal.Signals]:
    """The signals that end a command: not those that `nohup` or a shell has turned off."""
    return [each for each in _SIGNALS if signal.getsignal(each) != signal.SIG_IGN]


async def _until_signalled(work: Callable[[], Awaitable[T]]) -> T:
    received = []
    with trio.open_signal_receiver(*heeded()) as signals:

        async def listen() -> None:
            received.append(await anext(signals))
            nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(listen)
            result = await work()
            nursery.cancel_scope.cancel()
    if received:
        raise KeyboardInterrupt
    return result


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
