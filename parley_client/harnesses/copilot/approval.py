"""Answers Copilot's `permissionRequest` hook.

Its own rules know a command only by its first word, so they could allow all of `parley` or none.
We approve what is plainly a messaging command. About all else Copilot decides as usual.
"""

import re
from itertools import takewhile

from parley_client.harnesses.configuring import MCP_NAME, MCP_TOOLS, MESSAGING_COMMANDS
from parley_client.harnesses.table import BY_NAME

# Only text that the shell hands on as it is: nothing is expanded, substituted or redirected.
_WORD = r"""(?:[\w@%+=:,./-]|'[^']*+'|"(?:[^"$`\\!]|\\[^\n]|!(?=[ \n"]))*+")++"""
_COMMAND = rf"parley (?:{'|'.join(MESSAGING_COMMANDS)})(?: ++{_WORD})*+(?: ++2>&1)?"
# A body on stdin. Its quoted delimiter keeps it text, up to the first line that is that word.
_BODY = r""" *+<< ?(?P<quote>['"])(?P<end>\w+)(?P=quote)\n(?:(?!(?P=end)\n)[^\n]*+\n)*+(?P=end)"""
_MESSAGING = re.compile(rf"{_COMMAND}(?: *+&& *+{_COMMAND})*+(?:{_BODY})?", re.ASCII)
# A shell drops or misreads some of these, and could then find the end of a text elsewhere.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")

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


def is_messaging(line: str) -> bool:
    return not _CONTROL.search(line) and _MESSAGING.fullmatch(line.strip(" \n")) is not None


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
