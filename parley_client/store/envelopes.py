"""A message's envelope: who wrote to whom. A channel has far fewer distinct ones than messages."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, NamedTuple


class Envelope(NamedTuple):
    sender: str | None
    sid: str | None
    to: tuple[str | None, ...]
    broadcast: bool | None

    def reaches(self, role: str) -> bool:
        # A record with no address at all is a broadcast of the .NET tool's first versions.
        return role in self.to or bool(not self.to if self.broadcast is None else self.broadcast)


EnvelopeFilter = Callable[[Envelope], bool]


def any_envelope(envelope: Envelope) -> bool:
    return True


class Usage(NamedTuple):
    """How many messages have an envelope, and between which positions they lie."""

    messages: int
    first: int
    last: int


class EnvelopeTable:
    """A transcript's distinct envelopes, each with its code and its usage.

    Every id that a session has had adds some, and each command loads them all. So the usage is kept
    in columns, which need no loop to load. Codes count from 1, and place 0 of a column is unused.
    """

    def __init__(self, rows: Sequence[Sequence[Any]]) -> None:
        columns = list(zip(*rows, strict=True)) or [()] * 7
        senders, sids, recipients, broadcasts, messages, first, last = columns
        self._envelopes = list(map(Envelope, senders, sids, map(tuple, recipients), broadcasts))
        self.codes: dict[tuple[Any, ...], int] = dict(zip(self._envelopes, count(1)))
        self.messages: list[int] = [0, *messages]
        self.first: list[int] = [0, *first]
        self.last: list[int] = [0, *last]

    def __len__(self) -> int:
        return len(self._envelopes)

    def rows(self) -> list[tuple[Any, ...]]:
        return [
            (*envelope, self.messages[code], self.first[code], self.last[code])
            for code, envelope in enumerate(self._envelopes, 1)
        ]

    def usage(self) -> dict[Envelope, Usage]:
        usage = map(Usage, self.messages[1:], self.first[1:], self.last[1:])
        return dict(zip(self._envelopes, usage, strict=True))

    def envelope(self, code: int) -> Envelope | None:
        return self._envelopes[code - 1] if 0 < code <= len(self) else None

    def add(self, fields: tuple[Any, ...]) -> int:
        """Returns the new envelope's code. `use` must follow."""
        envelope = Envelope(*fields)
        self._envelopes.append(envelope)
        self.codes[envelope] = len(self)
        for column in (self.messages, self.first, self.last):
            column.append(0)
        return len(self)

    def use(self, code: int, more: Usage) -> None:
        """Count further messages, which lie after all those counted before."""
        if not self.messages[code]:
            self.first[code] = more.first
        self.messages[code] += more.messages
        self.last[code] = more.last

    def matching(self, wanted: EnvelopeFilter, start: int) -> list[int]:
        """The codes of the wanted envelopes that are used at position `start` or later."""
        last = self.last
        return [
            code
            for code, envelope in enumerate(self._envelopes, 1)
            if last[code] >= start and wanted(envelope)
        ]
