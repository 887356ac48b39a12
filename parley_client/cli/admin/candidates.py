"""The words that could end a half-typed command line, read off the commands' own parsers."""

import argparse
import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from itertools import dropwhile

from parley_client.cli import main
from parley_client.cli.commands import COMMANDS
from parley_client.cli.output import Output
from parley_client.cli.parser import VALUED_OPTIONS, parser_for
from parley_client.errors import ParleyError
from parley_client.harnesses import identity
from parley_client.harnesses.table import BY_NAME, WAKE_TYPES
from parley_client.store.home import ROSTER, TRANSCRIPT, Store
from parley_client.store.roster import HUMAN, Roster
from parley_client.transport.router import require_local

# As the only candidate, asks the shell to complete a file name itself.
FILES = "/"

# An argument's kind is its `metavar` or its `dest`, in lower case.
_PATHS = {"file", "path", "dir"}
_ROLES = {"role", "roles", "member", "sender"}
# These are not given to argparse as `choices`, because the commands accept other spellings too.
_CHOICES = {"wake": (identity.DETECT, *WAKE_TYPES), "harness": BY_NAME, "log_level": ("debug",)}

# The shells insert a candidate unquoted.
_PLAIN = re.compile(r"[\w.,=/-]+", re.ASCII)
_ASSIGNMENT = re.compile(r"\w+=")


def candidates(line: str) -> dict[str, str]:
    """Each word that fits the end of `line`, with a description or an empty one."""
    *before, current = _words(line)
    found = _offers(list(dropwhile(_ASSIGNMENT.match, before))[1:], current)
    if FILES in found:
        return {FILES: ""}
    return {w: about for w, about in found.items() if w.startswith(current) and _PLAIN.fullmatch(w)}


def _words(line: str) -> list[str]:
    for open_quote in ("", "'", '"'):
        with suppress(ValueError):
            # The NUL stands for the cursor, so that a word not yet begun counts too.
            *before, current = shlex.split(f"{line}\0{open_quote}")
            return [*before, current.removesuffix("\0")]
    return [""]


def _offers(before: list[str], current: str) -> dict[str, str]:
    command, arguments = main.split(before)
    if command in COMMANDS:
        longer = {} if arguments else _next_words(command)
        return _arguments(_actions(command), arguments, current) | longer
    if current.startswith("-") or (before and before[-1] in VALUED_OPTIONS):
        # `completion` has no visible option of its own, which leaves the global ones.
        offers = _arguments(_actions("completion"), arguments, current)
        return offers if command or not current.startswith("-") else offers | {"--version": ""}
    return _next_words(command)


def _next_words(command: str) -> dict[str, str]:
    group = f"{command} ".lstrip()
    names = (name.removeprefix(group).split()[0] for name in COMMANDS if name.startswith(group))
    return {n: COMMANDS[group + n].summary if group + n in COMMANDS else "" for n in names}


def _actions(command: str) -> list[argparse.Action]:
    declared = parser_for(command, Output(json=False)).declared
    return [action for action in declared if action.help != argparse.SUPPRESS]


def _arguments(actions: list[argparse.Action], before: list[str], current: str) -> dict[str, str]:
    options = {name: action for action in actions for name in action.option_strings}
    positionals = [action for action in actions if not action.option_strings]
    awaited = None
    channel = ""
    for word in before:
        if awaited:
            channel = word if awaited.dest == "channel" else channel
            awaited = None
        elif word.startswith("-"):
            awaited = options[word] if word in options and options[word].nargs != 0 else None
        elif positionals:
            channel = word if positionals[0].dest == "channel" else channel
            if positionals[0].nargs not in ("*", "+"):
                del positionals[0]
    name, equals, value = current.partition("=")
    if awaited:
        return _values(awaited, channel, "", current)
    if equals and name in options:
        return _values(options[name], channel, name + equals, value)
    if positionals and not current.startswith("-"):
        return _values(positionals[0], channel, "", current)
    flags = {name: action.help or "" for name, action in options.items() if name.startswith("--")}
    return flags | {"--help": "show the options and an example"}


def _values(action: argparse.Action, channel: str, head: str, typed: str) -> dict[str, str]:
    kinds = {action.dest, str(action.metavar).lower()}
    values: Iterable[object] = action.choices or _CHOICES.get(action.dest, ())
    if not values and kinds & _PATHS:
        return {FILES: ""}
    if not values and kinds & {"channel", "channels", *_ROLES}:
        values = _names(channel if kinds & _ROLES else None)
        if values and action.dest in ("to", "role"):  # The person needs no join.
            values = [*values, HUMAN]
    if action.metavar == "ROLES":
        listed = typed.split(",")[:-1]
        values = [",".join([*listed, str(value)]) for value in values if value not in listed]
    # A name may begin with a dash, and would then be taken for an option.
    return {f"{head}{value}": "" for value in values if head or not str(value).startswith("-")}


def _names(channel: str | None) -> list[str]:
    """The roles held on `channel`, or with None the channels."""
    store = Store()
    try:
        require_local("Completing a name")
        if channel is None:
            return sorted({*store.channel_names(ROSTER), *store.channel_names(TRANSCRIPT)})
        return list(Roster(store, channel).members)
    except (ParleyError, OSError):
        return []
