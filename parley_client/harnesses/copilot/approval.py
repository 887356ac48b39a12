"""Answers Copilot's `permissionRequest` hook.

Its own rules know a command only by its first word, so they could allow all of `parley` or none.
We approve what is plainly a messaging command. About all else Copilot decides as usual.
"""

import re
from itertools import takewhile

from parley_client.harnesses.configuring import MCP_NAME, MCP_TOOLS
from parley_client.harnesses.configuring.rules import is_messaging
from parley_client.harnesses.table import BY_NAME

_TOOLS = {f"{MCP_NAME}/{tool}" for tool in MCP_TOOLS}


def answer(request: object) -> dict[str, str]:
    match request:
        case {"toolName": "bash", "toolInput": {"command": str(line)}} if is_messaging(line):
            denial = r"shell(\(parley\b.*)?"
        case {"toolName": str(name)} if name in _TOOLS:
            denial = rf"{MCP_NAME}(\({name.partition('/')[2]}\))?"
        case _:
            return {}
    # A hook's approval outranks every rule, so we look for the user's own.
    return {} if any(re.fullmatch(denial, rule) for rule in _denied()) else {"behavior": "allow"}


def _denied() -> list[str]:
    """The rules that Copilot was given with `--deny-tool`."""
    from parley_client.harnesses.processes import arguments_of  # Late: most commands are not ours.

    arguments = arguments_of(BY_NAME["copilot"])
    lists: list[str] = []
    for place, argument in enumerate(arguments):
        flag, _, value = argument.partition("=")
        if flag == "--deny-tool":
            lists += [value, *takewhile(lambda each: each[:1] != "-", arguments[place + 1 :])]
    return [rule.strip() for each in lists for rule in each.split(",")]
