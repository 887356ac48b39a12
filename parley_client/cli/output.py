"""The two streams: data on stdout, status on stderr, as text or JSON, always in UTF-8."""

import errno
import json
import os
import stat
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal, TextIO

from parley_client.errors import ParleyError
from parley_client.text.escaping import visible

# What a long-lived command does once the reader of its pipe has left. Work is to "go_on". A wait is
# of no more use, so we "interrupt" it. A stream of output is to "end" as if a write had failed.
OnClosedPipe = Literal["go_on", "interrupt", "end"]


class OutputClosed(BrokenPipeError):
    """Nobody is left to read. Its `errno` is EPIPE for a pipe, and EIO for a terminal."""


class Output:
    def __init__(self, *, json: bool) -> None:
        self.json = json
        self.has_printed = False

    def text(self, text: str) -> None:
        """Text that the caller has made safe to show."""
        self.has_printed = True
        _write(sys.stdout, text)

    def data(self, *objects: Mapping[str, object]) -> None:
        if objects:
            self.text("\n".join(map(_encode, objects)))

    def result(self, data: Mapping[str, object], text: str | None = None) -> None:
        """One result. Without `text`, only JSON output has it."""
        if self.json:
            self.data(data)
        elif text is not None:
            self.text(visible(text))

    def note(self, code: str, text: str, **details: object) -> None:
        self._status({"note": text, "code": code, **details}, text)

    def error(self, error: ParleyError, *, plain: bool) -> None:
        text = error.message if plain else f"Error: {error.message}"
        self._status({"error": error.message, "code": error.code}, text)

    def _status(self, data: Mapping[str, object], text: str) -> None:
        with suppress(OSError):  # There is nowhere left to say so.
            _write(sys.stderr, _encode(data) if self.json else visible(text))


def is_terminal(stream: TextIO | None) -> bool:
    if sys.platform == "win32":
        from parley_client.win32 import is_console

        return bool(stream and is_console(stream.fileno()))
    return bool(stream and stream.isatty())


def terminal_width() -> int | None:
    """None if stdout is no terminal."""
    import shutil  # Late: the fast path does without.

    return shutil.get_terminal_size().columns if is_terminal(sys.stdout) else None


def _encode(data: Mapping[str, object]) -> str:
    return json.dumps(data, separators=(",", ":"))


def _write(stream: TextIO | None, text: str) -> None:
    # Unbuffered, so that a failure shows here and not again when the interpreter exits.
    data = memoryview(f"{text}\n".encode("utf-8", "backslashreplace"))
    while stream and data:
        try:
            data = data[_write_some(stream, data) :]
        except BlockingIOError:  # Node leaves the pipes that it shares non-blocking.
            import select

            select.select([], [stream], [])
        except BrokenPipeError:
            raise OutputClosed(errno.EPIPE, "The output was closed") from None
        except OSError as error:
            if error.errno == errno.EIO and stat.S_ISCHR(os.fstat(stream.fileno()).st_mode):
                raise OutputClosed(errno.EIO, "The terminal was closed") from None
            raise


def _write_some(stream: TextIO, data: memoryview) -> int:
    if sys.platform == "win32":
        if is_terminal(stream):  # It would read plain bytes in its own code page.
            stream.buffer.write(data)
            stream.buffer.flush()
            return len(data)
        try:
            return os.write(stream.fileno(), data)
        except OSError as error:  # This is how a pipe with no reader fails here.
            raise BrokenPipeError if error.errno == errno.EINVAL else error from None
    return os.write(stream.fileno(), data)
