"""What `parley` says when it is given no complete command."""

from difflib import get_close_matches

from parley_client.cli.commands import COMMANDS
from parley_client.cli.output import Output
from parley_client.errors import ParleyError

_HEAD = """\
Parley is a durable, role-addressed message channel between coding agents.

usage: parley COMMAND [--as ROLE] [--sid ID] [--json] [--log-level LEVEL] ...
"""
_FOOT = """
`parley COMMAND --help` gives a command's options and an example; `parley --version` the version.
Exit codes: 0 done, 1 error, 2 a wait timed out, 3 work did not pass, 130 interrupted."""


def explain(words: str, arguments: list[str], output: Output) -> None:
    group = [name for name in COMMANDS if not words or name.startswith(words + " ")]
    if group and (not {"-h", "--help", "-?"}.isdisjoint(arguments)):
        rows = [f"  {name:<24}{COMMANDS[name].summary}" for name in group]
        output.text("\n".join([_HEAD, *rows, _FOOT]))
    elif not words:
        raise ParleyError("usage", "Give a command. `parley --help` lists them.")
    elif group:
        raise ParleyError("usage", f"Give one of: {', '.join(group)}.")
    else:
        first = words.split(" ")[0]
        near = [name for name in COMMANDS if name.endswith(" " + first)]
        near = (
            near or get_close_matches(first, COMMANDS, 1) or get_close_matches(words, COMMANDS, 1)
        )
        advice = f"Did you mean `parley {near[0]}`?" if near else "`parley --help` lists them."
        raise ParleyError("usage", f"Unknown command {words!r:.60}. {advice}")
