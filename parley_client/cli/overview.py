"""What `parley` says when it is given no complete command."""

import sys
from difflib import get_close_matches

from parley_client.cli.commands import COMMANDS
from parley_client.cli.output import Output
from parley_client.errors import ParleyError

_HEAD = """\
Parley runs a team of coding agents, carries their messages, and lands their work.

usage: parley COMMAND [--as ROLE] [--sid ID] [--json] [--log-level LEVEL] ..."""
_FOOT = """
`parley COMMAND --help` gives a command's options and an example; `parley --version` the version.
Exit codes: 0 done, 1 error, 2 a wait timed out, 3 work did not pass, 130 interrupted."""
# The first words of the commands for each job, the everyday ones first.
_JOBS = {
    "Run a team": ("team", "status", "watch", "tasks"),
    "Talk on a channel": ("send", "recv", "inbox", "join", "whoami", "prompt", "handoff", "leave"),
    "Land branches on main": ("lane",),
    "Build one task under gates": ("board",),
    "Look back, and tidy up": ("messages", "channels", "members", "drop", "admin"),
    "Set up, and find faults": ("setup", "doctor", "demo", "daemon", "connect", "completion"),
    "For harnesses to run": ("integrations",),
}


def _help(names: list[str]) -> str:
    lines = [_HEAD]
    for job, first_words in _JOBS.items():
        chosen = [name for word in first_words for name in names if name.split(" ")[0] == word]
        if chosen:
            lines += ["", f"{job}:", *(f"  {name:<24}{COMMANDS[name].summary}" for name in chosen)]
    return "\n".join([*lines, _FOOT])


def explain(words: str, arguments: list[str], output: Output) -> None:
    group = [name for name in COMMANDS if not words or name.startswith(words + " ")]
    if group and (not {"-h", "--help", "-?"}.isdisjoint(arguments)):
        output.text(_help(group))
    elif not words and not arguments:
        output.text(_help(group))
        sys.exit(1)  # A script whose command came out empty must still fail.
    elif not words:
        raise ParleyError("usage", "Give a command. `parley --help` lists them.")
    elif group:
        raise ParleyError("usage", f"Give one of: {', '.join(group)}.")
    else:
        raise ParleyError("usage", f"Unknown command {words!r:.60}. {_advice(words)}")


def _advice(words: str) -> str:
    first, _, second = words.partition(" ")
    near = [name for name in COMMANDS if name.endswith(" " + first)]
    if group := [name for name in COMMANDS if name.startswith(first + " ")]:
        seconds = get_close_matches(second, [name.partition(" ")[2] for name in group], 1)
        if not (near := [f"{first} {each}" for each in seconds]):
            return f"Give one of: {', '.join(group)}."
    near = near or get_close_matches(first, COMMANDS, 1) or get_close_matches(words, COMMANDS, 1)
    return f"Did you mean `parley {near[0]}`?" if near else "`parley --help` lists them."
