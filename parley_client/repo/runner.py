"""Runs one program with no shell, within bounds of time and output, and leaves nothing running."""

import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs
import trio

from parley_client.repo.process_trees import GRACE, LOOK_INTERVAL, ProcessTree

# Per stream: enough for a failing test's report, little enough to quote in a prompt.
OUTPUT_LIMIT = 64 * 1024
# A shell's codes for a program that is missing, and for one that cannot be run.
NOT_FOUND, NOT_RUNNABLE = 127, 126
# Once the tree is gone its pipes are at their end, unless a stranger was handed one.
_DRAIN_TIMEOUT = 5.0
# Keeps the terminal and its Ctrl+C away. Untyped, since Windows has no such option.
_OWN_SESSION: dict[str, Any] = {"start_new_session": True}


@attrs.frozen
class Finished:
    code: int
    """Negative for a signal. A program that could not start has 126 or 127, and says why."""
    stdout: bytes
    stderr: bytes
    seconds: float
    timed_out: bool = False
    truncated: bool = False
    """The middle of a stream was replaced by a line that says how much is missing."""

    @property
    def ok(self) -> bool:
        return self.code == 0 and not self.timed_out


class _Capture:
    """Keeps the start and the end, where programs put the first error and the summary."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kept = bytearray()
        self.dropped = 0

    async def drain(self, stream: trio.abc.ReceiveStream) -> None:
        middle = self._limit // 2
        async for chunk in stream:
            self._kept += chunk
            excess = max(0, len(self._kept) - self._limit)
            del self._kept[middle : middle + excess]
            self.dropped += excess

    def __bytes__(self) -> bytes:
        middle = self._limit // 2
        gap = b"\n[%d bytes left out]\n" % self.dropped if self.dropped else b""
        return bytes(self._kept[:middle] + gap + self._kept[middle:])


async def run(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    stdin: bytes | None = None,
    limit: int = OUTPUT_LIMIT,
    records: Path | None = None,
    grace: float = GRACE,
) -> Finished:
    """Whether it exits, times out or is cancelled, all that it started has ended on return.

    `env` is the whole environment: see `environments`. While it runs, the directory `records`
    holds what `process_trees.end_recorded` needs should we be killed.
    """
    began = trio.current_time()
    tree = ProcessTree(records, cwd)
    out, err = _Capture(limit), _Capture(limit)
    tree.save()
    try:
        process = await trio.lowlevel.open_process(
            list(argv),
            cwd=cwd,
            env={**env, "PWD": str(cwd), tree.variable: "1"},
            stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            **_OWN_SESSION,
        )
    except (OSError, ValueError) as error:
        await trio.to_thread.run_sync(tree.end)
        code = NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_RUNNABLE
        return Finished(code, b"", f"Could not start {argv[0]!r}: {error}\n".encode(), 0.0)
    assert process.stdout and process.stderr
    failure = None
    try:
        async with trio.open_nursery() as pipes:
            pipes.start_soon(out.drain, process.stdout)
            pipes.start_soon(err.drain, process.stderr)
            if process.stdin and stdin is not None:
                pipes.start_soon(_feed, process.stdin, stdin)
            try:
                timed_out = await _supervise(process, tree, timeout, grace)
            except Exception as error:  # Raised below, so that callers get no exception group.
                failure = error
            pipes.cancel_scope.deadline = trio.current_time() + _DRAIN_TIMEOUT
    finally:
        for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
            await trio.aclose_forcefully(stream)
    if failure:
        raise failure
    code, seconds = await process.wait(), trio.current_time() - began
    truncated = bool(out.dropped or err.dropped)
    return Finished(code, bytes(out), bytes(err), seconds, timed_out, truncated)


async def _supervise(process: trio.Process, tree: ProcessTree, limit: float, grace: float) -> bool:
    """Whether time ran out."""
    try:
        tree.adopt(process.pid)
        with trio.move_on_after(limit):
            while process.returncode is None:
                with trio.move_on_after(LOOK_INTERVAL):
                    await process.wait()
                    break
                await trio.to_thread.run_sync(tree.members)
        return process.returncode is None
    finally:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(tree.end, grace)
            await process.wait()


async def _feed(stream: trio.abc.SendStream, data: bytes) -> None:
    with suppress(trio.BrokenResourceError):  # It need not read its input.
        async with stream:
            await stream.send_all(data)
