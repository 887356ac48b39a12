"""Copilot's set-up: the extension and the setting that loads it, the MCP server, and two hooks."""

import json
import os
import shlex
from collections.abc import Iterator
from typing import Any

from parley_client.harnesses.configuring import (
    MCP_ARGUMENTS,
    MCP_LONGEST_WAIT,
    MCP_NAME,
    Item,
    OwnFile,
    SharedFile,
    Site,
    Value,
    runs_parley,
)
from parley_client.harnesses.configuring.layers import at
from parley_client.harnesses.configuring.script import script
from parley_client.harnesses.locations import located

OLDEST_TESTED = "1.0.102"
STATE_VARIABLES = ("COPILOT_HOME",)
NOTES = (
    "Copilot CLI loads extensions only with `experimental` on, which also turns on its other "
    "experimental features. Without it, a session can use Parley but is not woken. To keep it "
    "off, first run: copilot config experimental false",
)
EXTENSION = "parley"


def directory() -> str:
    return located("COPILOT_HOME", "~/.copilot")


def path_of(*names: str) -> str:
    return os.path.join(directory(), *names)


def files(site: Site) -> list[SharedFile | OwnFile]:
    def settings(own: dict[str, Any]) -> Iterator[Value | Item]:
        yield Value(("experimental",), True, suffices=lambda _: True)  # The user's choice stands.
        if at(own, "sandbox", "enabled") is True:
            yield Item(("sandbox", "userPolicy", "filesystem", "readwritePaths"), site.store)

    server = {
        "type": "local",
        "command": site.command,
        "args": MCP_ARGUMENTS,
        "tools": ["*"],
        "timeout": (MCP_LONGEST_WAIT + 60) * 1000,
    }
    servers = [Value(("mcpServers", MCP_NAME), server, lambda x: runs_parley(x, MCP_ARGUMENTS))]
    return [
        OwnFile(
            path_of("extensions", EXTENSION, "extension.mjs"),
            script("copilot", site.command),
            "the extension that wakes Copilot CLI",
        ),
        OwnFile(
            path_of("hooks", "parley.json"),
            _hooks(site),
            "the hooks that approve Parley's messaging commands and tools, and report a "
            "permission prompt",
        ),
        SharedFile(path_of("settings.json"), lambda own: list(settings(own)), comments=True),
        SharedFile(path_of("mcp-config.json"), lambda _: servers, comments=True, optional=True),
    ]


def _hooks(site: Site) -> str:
    approve = shlex.join([site.command, "integrations", "approve", "copilot"])
    hooks = {
        "permissionRequest": [
            {"type": "command", "matcher": f"bash|{MCP_NAME}[/-].*", "bash": approve}
        ],
        # It has nothing to do: the extension is told of each hook that runs, but of no prompt.
        "notification": [{"type": "command", "matcher": "permission_prompt", "bash": "true"}],
    }
    return json.dumps({"version": 1, "hooks": hooks}, indent=2) + "\n"
