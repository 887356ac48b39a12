"""What a harness's `context` module provides."""

from typing import Protocol


class Context(Protocol):
    """The class in a harness's `context` module, made from an endpoint. Only the daemon uses it.

    It is for a harness with no hook or script that runs `parley prompt`. It raises as a `Waker`.
    """

    def resumed(self) -> None:
        """The session was gone, and is back."""

    def needs_briefing(self) -> bool:
        """It was compacted or resumed since it was last briefed. This is asked every second."""

    def brief(self, text: str) -> None:
        """Add the text, which may be empty, to what its model sees. Start no turn."""
