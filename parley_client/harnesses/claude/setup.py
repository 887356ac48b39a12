"""Claude Code's set-up: the MCP server, approvals, the store for its sandbox, and a hook."""

import os
import shlex
from typing import Any

from parley_client.harnesses.claude import home
from parley_client.harnesses.configuring import (
    MCP_ARGUMENTS,
    MCP_NAME,
    MCP_TOOLS,
    MESSAGING_COMMANDS,
    Item,
    OwnFile,
    SharedFile,
    Site,
    Value,
    runs_parley,
)
from parley_client.harnesses.configuring.skill import skill
from parley_client.harnesses.locations import located

OLDEST_TESTED = "2.1.358"
STATE_VARIABLES = ("CLAUDE_CONFIG_DIR",)
NOTES = (
    "Claude Code runs its MCP servers, Parley's among them, outside its sandbox. "
    "The pre-approved commands get no exemption from the sandbox.",
    "A hook gives a session its roles and open tasks again after compaction or a resume.",
)

# An entry of the user's for the bridge alone has no tools, but it wakes.
_BRIDGE = ["integrations", "claude"]


def directory() -> str:
    return home.directory()


def files(site: Site) -> list[SharedFile | OwnFile]:
    remind = {"type": "command", "command": shlex.join([site.command, "integrations", "remind"])}
    settings = [
        *(Item(("permissions", "allow"), f"Bash(parley {each} *)") for each in MESSAGING_COMMANDS),
        *(Item(("permissions", "allow"), f"mcp__{MCP_NAME}__{each}") for each in MCP_TOOLS),
        Item(("sandbox", "filesystem", "allowWrite"), site.store),
        Item(("hooks", "SessionStart"), {"matcher": "compact|resume|clear", "hooks": [remind]}),
    ]
    server = {"type": "stdio", "command": site.command, "args": MCP_ARGUMENTS}
    state, *ignored = state_paths()
    return [
        SharedFile(settings_path(), lambda _: settings),
        SharedFile(state, lambda _: [Value(("mcpServers", MCP_NAME), server, is_bridge)]),
        *(SharedFile(each, lambda _: []) for each in ignored),  # Takes out what we once added.
        *skill(directory()),
    ]


def state_paths() -> list[str]:
    """Claude Code reads only the first. Where early versions left their file, that one wins."""
    early = os.path.join(directory(), ".config.json")
    usual = os.path.join(located("CLAUDE_CONFIG_DIR", "~"), ".claude.json")
    return [early, usual] if os.path.exists(early) else [usual]


def settings_path() -> str:
    return os.path.join(directory(), "settings.json")


def is_bridge(server: Any) -> bool:
    return runs_parley(server, MCP_ARGUMENTS, _BRIDGE)
