"""Messages as text."""

from collections.abc import Callable

from parley_client.cli.output import Output
from parley_client.store.records import Message
from parley_client.text import command_lines, escaping
from parley_client.text.headers import header

PREVIEW = 200  # Characters.


def in_full(message: Message) -> str:
    return f"{header(message)}\n{escaping.body(message['text'])}"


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

    def page(self, messages: list[Message], damaged_lines: list[int]) -> None:
        if self._output.json:
            self._output.data(*messages)
        elif messages:
            gap = "\n" if self.count else ""
            self._output.text(gap + "\n\n".join(map(self._render, messages)))
        self.count += len(messages)
        self._damaged.update(damaged_lines)

    def report_damage(self, channel: str) -> None:
        report_damage(self._output, f"{channel}.jsonl", sorted(self._damaged))
        self._damaged.clear()


def report_damage(output: Output, file: str, lines: list[int]) -> None:
    if lines:
        from parley_client.text.lists import named

        text = f"Skipped damaged {'line' if len(lines) == 1 else 'lines'} {named(lines)} of {file}."
        output.note("damaged_lines", text, file=file, lines=lines)


def report_unreadable(output: Output, channels: list[str]) -> None:
    if channels:
        why = f"To see why: {command_lines.command('messages log', channels[0])}"
        output.note("unreadable", f"Could not read {', '.join(channels)}. {why}", channels=channels)


def plural(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"
