"""Which command lines a hook may approve, and which of a user's rules are about Parley.

Those rules have the forms `Bash(parley send *)` and `mcp__parley__send`.
"""

import re

from parley_client.harnesses.configuring import MCP_NAME, MESSAGING_COMMANDS
from parley_client.harnesses.configuring.layers import fits, sample

# Only text that the shell hands on as it is: nothing is expanded, substituted or redirected.
_WORD = r"""(?:[\w@%+=:,./-]|'[^']*+'|"(?:[^"$`\\!]|\\[^\n]|!(?=[ \n"]))*+")++"""
_COMMAND = rf"parley (?:{'|'.join(MESSAGING_COMMANDS)})(?: ++(?:2>&1|{_WORD}))*+"
# A body on stdin. Its quoted delimiter keeps it text, up to the first line that is that word.
_BODY = r""" *+<< ?(?P<quote>['"])(?P<end>\w+)(?P=quote)\n(?:(?!(?P=end)\n)[^\n]*+\n)*+(?P=end)"""
_MESSAGING = re.compile(rf"{_COMMAND}(?: *+&& *+{_COMMAND})*+(?:{_BODY})?", re.ASCII)
# A shell drops or misreads some of these, and could then find the end of a text elsewhere.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")


def is_messaging(line: str) -> bool:
    return not _CONTROL.search(line) and _MESSAGING.fullmatch(line.strip(" \n")) is not None


def names_command(rule: str, command: str) -> bool:
    tool, _, pattern = rule.removesuffix(")").partition("(")
    return _fits(tool, "Bash") and _fits(re.sub(r":\*$", " *", pattern or "*"), sample(command))


def names_tool(rule: str, tool: str) -> bool:
    return rule == f"mcp__{MCP_NAME}" or _fits(rule, f"mcp__{MCP_NAME}__{tool}")


def _fits(pattern: str, text: str) -> bool:
    return fits(pattern, text, plain="[?")
