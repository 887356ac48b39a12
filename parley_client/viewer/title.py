"""The terminal's title, which counts what waits for the person while the viewer runs."""

from collections.abc import Callable

# xterm's stack of titles.
_PUSH, _POP = "\x1b[22;0t", "\x1b[23;0t"
_SET = "\x1b]0;{}\x1b\\"


class Title:
    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._count: int | None = None

    def show(self, count: int) -> None:
        """The count comes first, since a tab shows only the start."""
        if self._count is None:
            self._write(_PUSH)
        if count != self._count:
            self._count = count
            self._write(_SET.format(f"({count}) parley" if count else "parley"))

    def restore(self) -> None:
        if self._count is not None:
            self._write(_SET.format("") + _POP)  # A terminal with no stack shows its default.
