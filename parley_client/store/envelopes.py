"""A message's envelope: who wrote to whom. A channel has few distinct ones, however long."""

from typing import NamedTuple


class Envelope(NamedTuple):
    sender: str | None
    sid: str | None
    to: tuple[str | None, ...]
    broadcast: bool | None

    def reaches(self, role: str) -> bool:
        # A record with no address at all is a broadcast of the .NET tool's first versions.
        return role in self.to or bool(not self.to if self.broadcast is None else self.broadcast)


def any_envelope(envelope: Envelope) -> bool:
    return True


class Usage(NamedTuple):
    """How many messages have an envelope, and between which positions they lie."""

    messages: int
    first: int
    last: int
