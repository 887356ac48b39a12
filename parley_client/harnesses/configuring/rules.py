"""Permission rules of the forms `Bash(parley send *)` and `mcp__parley__send`."""

import re
from collections.abc import Collection

from parley_client.harnesses.configuring import MCP_NAME
from parley_client.harnesses.configuring.layers import fits, sample


def names_command(rule: str, command: str, shells: Collection[str] = ("Bash",)) -> bool:
    """`shells` are the harness's names for its shell tool."""
    tool, _, pattern = rule.removesuffix(")").partition("(")
    is_shell = any(_fits(tool, name) for name in shells)
    return is_shell and _fits(re.sub(r":\*$", " *", pattern or "*"), sample(command))


def names_tool(rule: str, tool: str) -> bool:
    return rule == f"mcp__{MCP_NAME}" or _fits(rule, f"mcp__{MCP_NAME}__{tool}")


def _fits(pattern: str, text: str) -> bool:
    return fits(pattern, text, plain="[?")
