"""What a harness's `launch` module provides: how a team starts one of its sessions.

A launch adds no flag that skips a permission, and answers no dialog.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Protocol


class Start(NamedTuple):
    directory: Path
    name: str
    """For the harness to show: the role."""
    prompt: str
    """The session's first message. It is text, whatever it begins with."""
    model: str
    args: tuple[str, ...]
    """The user's own, passed as they are."""
    resume: str
    """The id of a session to continue. A new one starts if it is empty, or that one is lost."""
    variables: Mapping[str, str]
    """The environment that the session will have."""


class Launch(NamedTuple):
    argv: list[str]
    variables: dict[str, str]
    """To add to the environment."""
    sid: str
    """Empty if the harness chooses it only once it runs."""


class Launcher(Protocol):
    def preview(self, start: Start) -> list[str]:
        """The command line, to show to the person. It starts and changes nothing."""

    def prepare(self, start: Start) -> Launch:
        """Just before the command runs, in its window. Raises ParleyError, with the fix."""
