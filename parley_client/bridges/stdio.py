"""A bridge's life on stdin and stdout: one JSON value per line, until EOF or a signal."""

import errno
import json
import os
from collections.abc import Awaitable, Callable
from typing import NoReturn

import trio

from parley_client.errors import ParleyError
from parley_client.operations.sending import MAX_BODY
from parley_client.repo.signals import heeded

# Past the largest body, also if JSON makes six characters of each of its bytes.
_MAX_LINE = 8 * MAX_BODY

# Stands in for a line that is not JSON, or is too long.
MALFORMED = object()


class Stdio:
    """Threads do the I/O, because only they work with every kind of pipe on every platform."""

    def __init__(self) -> None:
        self._writing = trio.Lock()

    async def write(self, line: str) -> None:
        data = line.encode() + b"\n"

        def write_all() -> None:
            rest = data
            while rest:
                rest = rest[os.write(1, rest) :]

        async with self._writing:
            await trio.to_thread.run_sync(write_all, abandon_on_cancel=True)

    async def read_each(self, handle: Callable[[object], Awaitable[None]]) -> None:
        line = bytearray()
        while True:
            data = await trio.to_thread.run_sync(_read, abandon_on_cancel=True)
            *ends, rest = (data or b"\n").split(b"\n")  # The last line may lack its newline.
            for end in ends:
                line += end
                if line.strip():
                    await handle(_parse(line))
                line.clear()
            if not data:
                return
            if len(line) <= _MAX_LINE:
                line += rest


def _read() -> bytes:
    try:
        return os.read(0, 1 << 16)
    except OSError as error:
        if error.errno != errno.EIO:  # That is how a terminal's input ends when it closes.
            raise
        return b""


def _parse(line: bytearray) -> object:
    if len(line) > _MAX_LINE:
        return MALFORMED
    try:
        return json.loads(line, parse_constant=_refuse)
    except (ValueError, RecursionError):
        return MALFORMED


def _refuse(constant: str) -> NoReturn:
    raise ValueError(constant)


def _first_leaf(error: Exception) -> Exception:
    return _first_leaf(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error


def run(*tasks: Callable[[], Awaitable[None]]) -> None:
    """Run `tasks` until one of them returns, the harness goes away, or we are told to stop."""

    async def until_signalled() -> None:
        with trio.open_signal_receiver(*heeded()) as signals:
            await anext(signals)

    async def main() -> None:
        async def race(task: Callable[[], Awaitable[None]]) -> None:
            try:
                await task()
            except* (ParleyError, OSError) as group:
                failures.append(_first_leaf(group))
            nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            for task in (*tasks, until_signalled):
                nursery.start_soon(race, task)

    failures: list[Exception] = []
    trio.run(main)
    if failures:
        raise failures[0]
