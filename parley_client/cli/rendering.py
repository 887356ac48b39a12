"""Messages as text."""

from collections.abc import Callable, Container, Iterator, Sequence

from parley_client.cli.output import Output
from parley_client.store.records import Message
from parley_client.text import command_lines, escaping
from parley_client.text.headers import header

PREVIEW = 200  # Characters.


def in_full(message: Message, mark: str = "") -> str:
    return f"{header(message)}{mark}\n{escaping.body(message['text'])}"


def preview(channel: str, message: Message, start: int = 0) -> str:
    """The header, and one line of the body from `start`."""
    shown = message["text"][start : start + PREVIEW].split("\n")[0].removesuffix("\r")
    if shown == message["text"]:
        return f"{header(message)}\n{escaping.body(shown)}"
    command = command_lines.command("messages show", channel, message["seq"])
    line = escaping.body(("… " if start else "") + shown.rstrip(" "))
    return f"{header(message)}\n{line}\n  … [truncated — full message: {command}]"


class Printer:
    """Prints pages of messages, and reports each damaged line among them once."""

    def __init__(self, output: Output, render: Callable[[Message], str] = in_full) -> None:
        self.count = 0
        self._output = output
        self._render = render
        self._damaged: set[int] = set()

    def page(
        self, messages: list[Message], damaged_lines: list[int], replayed: Container[int] = ()
    ) -> None:
        """`replayed` are the seqs of those that the reader has been shown before."""

        def render(message: Message) -> str:
            is_old = message["seq"] in replayed
            return in_full(message, " · [replayed]") if is_old else self._render(message)

        if self._output.json:
            self._output.data(*messages)
        elif messages:
            gap = "\n" if self.count else ""
            self._output.text(gap + "\n\n".join(map(render, messages)))
        self.count += len(messages)
        self._damaged.update(damaged_lines)

    def report_damage(self, channel: str) -> None:
        report_damage(self._output, f"{channel}.jsonl", sorted(self._damaged))
        self._damaged.clear()


def report_cut(output: Output, channel: str, message: Message, offset: int = 0) -> None:
    """`offset` is where in its body the part that was printed began."""
    seq, cut = message["seq"], message["cut"]
    rest = command_lines.next_part(channel, seq, offset + len(message["text"]))
    output.note(
        "cut",
        f"Truncated — #{seq} has {plural(cut, 'more character')}. Run: {rest}",
        seq=seq,
        cut=cut,
    )


def report_damage(output: Output, file: str, lines: list[int]) -> None:
    if lines:
        from parley_client.text.lists import named

        text = f"Skipped damaged {'line' if len(lines) == 1 else 'lines'} {named(lines)} of {file}."
        output.note("damaged_lines", text, file=file, lines=lines)


def report_unreadable(output: Output, channels: list[str]) -> None:
    if channels:
        why = f"To see why: {command_lines.command('messages log', channels[0])}"
        output.note("unreadable", f"Could not read {', '.join(channels)}. {why}", channels=channels)


def table(rows: Sequence[Sequence[str]], width: int | None, indent: str = "") -> Iterator[str]:
    """With its columns aligned and the empty ones left out. Lines are cut to `width`."""
    cells = [[escaping.field(cell) for cell in row] for row in rows]
    sizes = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = [cell.ljust(size) for cell, size in zip(row, sizes, strict=True) if size]
        line = (indent + "  ".join(padded)).rstrip()
        yield line if width is None or len(line) <= width else line[: width - 1] + "…"


def plural(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"
