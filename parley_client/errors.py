"""The one exception that crosses layers, routes and the wire.

The same error may reach a shell, an MCP client or a Python program, so code below those faces
never spells a command-line flag. It has two ways to say what the caller should do:

- The message names an argument of the failed call in backticks, as Python spells it: `last_seen`.
  The command line shows that as its own flag.
- A fix that needs values, or another call, is a `Fix`. Each face writes it in its own terms.
"""

import json
from typing import NamedTuple


class ParleyError(Exception):
    """A refusal or failure.

    Args:
        code: A stable word for programs to test, such as "not_joined".
        message: The cause and the fix, for a person. Its wording may change.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class Fix(NamedTuple):
    """A call that would mend an error."""

    lead: str
    """The words before it, such as "To return:"."""
    arguments: dict[str, str | int | bool]
    call: str = ""
    """A command's words, such as "join". With none, `arguments` are for the call that failed."""

    def as_python(self) -> str:
        # A `Channel` already has these two.
        shown = {k: v for k, v in self.arguments.items() if k not in ("channel", "role")}
        arguments = ", ".join(f"{name}={value!r}" for name, value in shown.items())
        return f"{self.lead} {self.call}({arguments})" if self.call else f"{self.lead} {arguments}"

    def as_json(self) -> str:
        arguments = json.dumps(self.arguments, ensure_ascii=False)
        return " ".join(filter(None, [self.lead, self.call, arguments]))


class Fixable(ParleyError):
    """An error with a `Fix`. Its own message is for the library, where no face stands between."""

    def __init__(self, code: str, cause: str, fix: Fix) -> None:
        super().__init__(code, f"{cause} {fix.as_python()}")
        self.args = code, cause, fix  # So that it can be pickled.
        self.cause = cause
        self.fix = fix


def without_fix(error: Exception) -> str:
    """For a call that we made ourselves: its fix is not for the person who reads of the failure."""
    return error.cause if isinstance(error, Fixable) else str(error)
