"""What a transcript's records mean for its tasks. No I/O."""

from typing import NamedTuple

WAITING, OPEN, CLAIMED, DONE = "waiting", "open", "claimed", "done"


class Task(NamedTuple):
    seq: int
    sender: str
    holder: str | None
    state: str
    changed: int
    """The seq of the last record that gave, claimed or released it."""
    waits_for: tuple[int, ...] = ()
