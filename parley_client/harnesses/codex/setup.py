"""Codex's set-up: the store for its sandbox, the MCP server, and the pre-approved commands."""

import json
import os
from typing import Any

from parley_client.harnesses.codex import home
from parley_client.harnesses.configuring import (
    MCP_ARGUMENTS,
    MCP_LONGEST_WAIT,
    MCP_NAME,
    MESSAGING_COMMANDS,
    Item,
    Obstacle,
    OwnFile,
    SharedFile,
    Site,
    Value,
    runs_parley,
)
from parley_client.harnesses.configuring.skill import skill

OLDEST_TESTED = "0.147.0"
STATE_VARIABLES = ("CODEX_HOME",)
NOTES = (
    "Codex runs a pre-approved command outside its sandbox, without asking. "
    "One with a pipe, a variable or (in newer versions) a heredoc stays inside, and needs the "
    "daemon to wake anyone.",
    "Codex runs Parley's MCP tools outside its sandbox too, without asking.",
)
# Codex keeps these from an MCP server unless asked. With them, the tools act as the commands do.
_PASSED_ON = [
    *("PARLEY_HOME", "PARLEY_ID", "PARLEY_SOCKET", "PARLEY_DAEMON", "PARLEY_CONFIG"),
    *("PARLEY_TRACE", "CODEX_HOME", "CLAUDE_CONFIG_DIR"),
    *("XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "XDG_STATE_HOME", "XDG_CACHE_HOME"),
]


def directory() -> str:
    return home.directory()


def files(site: Site) -> list[SharedFile | OwnFile]:
    purpose = f"the rules that pre-approve parley {', '.join(MESSAGING_COMMANDS)}"
    return [
        SharedFile(config_path(), lambda config: _grants(config, site), _obstacles),
        OwnFile(os.path.join(directory(), "rules", "parley.rules"), _rules(site), purpose),
        *skill(directory()),
    ]


def config_path() -> str:
    return os.path.join(directory(), "config.toml")


def _grants(config: dict[str, Any], site: Site) -> list[Item | Value]:
    # Also beside a permission profile, which `--sandbox workspace-write` overrides.
    grants: list[Item | Value] = [Item(("sandbox_workspace_write", "writable_roots"), site.store)]
    profile = config.get("default_permissions")
    if isinstance(profile, str) and not profile.startswith(":"):
        grants.append(Value(("permissions", profile, "filesystem", site.store), "write"))
    return [*grants, _server(site)]


def _server(site: Site) -> Value:
    server = {
        "command": site.command,
        "args": MCP_ARGUMENTS,
        "env_vars": _PASSED_ON,
        "default_tools_approval_mode": "approve",
        "tool_timeout_sec": MCP_LONGEST_WAIT + 60,
    }
    return Value(("mcp_servers", MCP_NAME), server, lambda own: runs_parley(own, MCP_ARGUMENTS))


def _obstacles(config: dict[str, Any]) -> list[Obstacle]:
    profile = config.get("default_permissions")
    if profile not in (":workspace", ":read-only"):
        return []
    return [
        Obstacle(
            f"Codex's built-in profile {profile} cannot be given the store, "
            "so a send by heredoc or pipe fails.",
            f'In {config_path()}, set default_permissions = "mine" and add [permissions.mine] '
            f'with extends = "{profile}". Then run: parley setup',
        )
    ]


def _rules(site: Site) -> str:
    def literal(words: list[str]) -> str:
        return json.dumps(words, ensure_ascii=False)

    lines = [
        "# Written by `parley setup`. These commands run outside the sandbox, without a prompt.",
        *(
            f'prefix_rule(pattern={literal(["parley", *each.split()])}, decision="allow")'
            for each in MESSAGING_COMMANDS
        ),
        "# Without this, the rules would also match a path to any other program named parley.",
        f'host_executable(name="parley", paths={literal([site.command])})',
    ]
    return "\n".join(lines) + "\n"
