"""What a harness's `launch` module provides: how a team starts one of its sessions.

A launch adds no flag that skips a permission, and answers no dialog.
"""

import re
import subprocess
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from parley_client.store.sessions import Endpoint

UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# Seconds to save and exit after TERM.
_GRACE = 2.0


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
    of_worktree: tuple[str, ...] = ()
    """The names of those `variables` that make its commands run its worktree's code."""
    guarded: tuple[Path, ...] = ()
    """What its sandbox must not write, if it has one. Only Parley's tools change these."""


class Launch(NamedTuple):
    argv: list[str]
    variables: dict[str, str]
    """To add to the environment."""
    sid: str
    """Empty if the harness chooses it only once it runs. `opened` then tells it."""
    dialog: str = ""
    """What the harness's settings say that it will first ask the person, as a clause."""
    opened: Callable[[int], Endpoint | None] | None = None
    """Polled with the command's pid, until the harness's own records show the session.

    Without it, a session is open once its bridge runs or its state is known.
    """
    joined: Callable[[str], None] | None = None
    """Called with the id when the session is open and holds its roles. Raises ParleyError."""
    around: AbstractContextManager[object] = nullcontext()
    """Provides what the command needs while it runs, such as a server."""


class StartAgain(Exception):
    """From `opened`: an answer to a dialog counts only for a session that starts after it."""


class Launcher(Protocol):
    def preview(self, start: Start) -> list[str]:
        """The command line, to show to the person. It starts and changes nothing."""

    def prepare(self, start: Start) -> Launch:
        """Just before the command runs, in its window. Raises ParleyError, with the fix."""


def as_text(prompt: str) -> str:
    """A first word could be taken for a flag, a subcommand, a slash command or a file."""
    return prompt if re.match(r"\w[^\n ]* +\S", prompt) else f"Your brief:\n{prompt}"


def end(program: subprocess.Popen[bytes]) -> None:
    """Its children are killed with it if TERM does not end it: it may be only npm's launcher."""
    program.terminate()
    with suppress(subprocess.TimeoutExpired):
        program.wait(_GRACE)
        return
    from parley_client.process_table import ask, find  # Late: it needs psutil.

    process = find(program.pid)
    for child in (process and ask(process.children)) or []:
        ask(child.kill)
    program.kill()
    program.wait()
