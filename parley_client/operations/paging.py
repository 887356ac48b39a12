"""Long results come in pages, so that no reply and no process grows with a backlog."""

import json
from collections.abc import Iterator
from itertools import accumulate, takewhile
from typing import NamedTuple

from parley_client.errors import ParleyError
from parley_client.store.records import Message
from parley_client.text import escaping
from parley_client.text.command_lines import SHOWN_WHOLE

PAGE_MESSAGES = 500
_PAGE_CHARACTERS = 1 << 20
# About what a header takes, so that many short messages cannot overrun a reader's budget.
_HEADER_CHARACTERS = 50
# What a message takes beside its names and its body.
_FRAME_BYTES = 100
# Names count for no more, or hundreds of recipients would leave a body no room in any read.
_MOST_NAME_BYTES = 6000
# Some harnesses also cut at 2,000 lines. With this much added for each, bytes bound lines too.
_LINE_BYTES = 3


def take_page(source: Iterator[Message], limit: int = 0) -> tuple[list[Message], bool]:
    """The next messages, and whether more follow."""
    limit = limit if 0 < limit < PAGE_MESSAGES else PAGE_MESSAGES
    page: list[Message] = []
    size = 0
    for message in source:
        if len(page) == limit or size >= _PAGE_CHARACTERS:
            return page, True
        page.append(message)
        size += len(message["text"])
    return page, False


class Bounds(NamedTuple):
    """What a reader asks for at most. 0 is no bound."""

    limit: int = 0
    max_chars: int = 0
    max_bytes: int = 0
    offset: int = 0
    """Characters to skip in the first message, to read a long one in parts."""

    def check(self) -> None:
        for name, value in self._asdict().items():
            if value < 0:
                raise ParleyError("usage", f"`{name}` cannot be negative. 0 is no limit.")


def fit(page: list[Message], bounds: Bounds) -> list[Message]:
    """The whole messages that fit. If not even the first does, its beginning."""
    if page and bounds.offset:
        page = [{**page[0], "text": page[0]["text"][bounds.offset :]}, *page[1:]]
    if page and bounds.max_chars:
        sizes = (len(each["text"]) + _HEADER_CHARACTERS for each in page)
        count = _how_many(sizes, bounds.max_chars + _HEADER_CHARACTERS)
        page = page[:count] or [_beginning(page[0], bounds.max_chars)]
    if page and bounds.max_bytes:
        count = _how_many(map(size_of, page), bounds.max_bytes)
        page = page[:count] or [_cut_to_size(page[0], bounds.max_bytes)]
    return page


def size_of(message: Message) -> int:
    """In bytes: about what the message takes as a command's text, or as a tool's JSON."""
    text = escaping.visible(message["text"])
    names = min(_json_bytes([message["from"], message.get("to")]), _MOST_NAME_BYTES)
    task = _json_bytes(message["task"]) if "task" in message else 0
    return _FRAME_BYTES + names + task + _json_bytes(text) + _LINE_BYTES * text.count("\n")


def _json_bytes(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode("utf-8", "replace"))


def is_long(message: Message) -> bool:
    """Whether the `recv` that we advise would cut it."""
    return len(message["text"]) > SHOWN_WHOLE or size_of(message) > SHOWN_WHOLE


def _how_many(sizes: Iterator[int], room: int) -> int:
    return sum(1 for _ in takewhile(lambda total: total <= room, accumulate(sizes)))


def _cut_to_size(message: Message, room: int) -> Message:
    from bisect import bisect_right  # Late: few reads cut a message.

    lengths = range(1, min(len(message["text"]), room) + 1)
    length = bisect_right(lengths, room, key=lambda each: size_of(_beginning(message, each)))
    return _beginning(message, max(length, 1))


def _beginning(message: Message, length: int) -> Message:
    cut = message.get("cut", 0) + max(0, len(message["text"]) - length)
    return {**message, "text": message["text"][:length], "cut": cut} if cut else message
