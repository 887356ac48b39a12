"""Codex's set-up: the store for its sandbox, the MCP server, and the pre-approved commands."""

import json
import os
from typing import Any

from parley_client.harnesses.codex import environment, home
from parley_client.harnesses.codex.environment import POLICY
from parley_client.harnesses.configuring import (
    MCP_ARGUMENTS,
    MCP_LONGEST_WAIT,
    MCP_NAME,
    MESSAGING_COMMANDS,
    Item,
    OwnFile,
    SharedFile,
    Site,
    Value,
    runs_parley,
)
from parley_client.harnesses.configuring.layers import at, table
from parley_client.harnesses.configuring.skill import skill

OLDEST_TESTED = "0.147.0"
STATE_VARIABLES = ("CODEX_HOME",)
NOTES = (
    f"With {home.UNLOAD_DELAY} = 0, Codex closes a session as soon as you quit it, and ends its "
    "background commands. Otherwise a notice could start a turn in it that nobody sees.",
    "Codex runs a pre-approved command outside its sandbox, without asking. "
    "One with a pipe, a variable or (in newer versions) a heredoc stays inside, and needs the "
    "daemon to wake anyone.",
    "Codex runs Parley's MCP tools outside its sandbox too, without asking.",
)
# Codex keeps these from an MCP server unless asked. With them, the tools act as the commands do.
_PASSED_ON = [
    *("PARLEY_HOME", "PARLEY_ID", "PARLEY_SOCKET", "PARLEY_DAEMON", "PARLEY_CONFIG"),
    *("PARLEY_TRACE", "PARLEY_MEMBER", "CODEX_HOME", "CLAUDE_CONFIG_DIR"),
    *("XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "XDG_STATE_HOME", "XDG_CACHE_HOME"),
]


def directory() -> str:
    return home.directory()


def files(site: Site) -> list[SharedFile | OwnFile]:
    purpose = f"the rules that pre-approve parley {', '.join(MESSAGING_COMMANDS)}"
    return [
        SharedFile(config_path(), lambda config: _grants(config, site)),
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
    policy = table(config, POLICY)
    # One that a command cannot have is kept from the tools too, or they would use another store.
    hidden = [name for name in environment.SHARED if environment.hidden_by(policy, name)]
    fixed = {name: own for name in environment.SHARED if (own := environment.given(policy, name))}
    for name, value in environment.needed(site, policy).items():
        key = environment.filtered_by(policy, name)
        if key == "include_only":
            grants.append(Item((POLICY, key), name))
        elif key:
            grants.append(Value((POLICY, key, name), "include"))
        if isinstance(own := at(policy, "set", name), str):
            fixed[name] = own
        elif environment.not_inherited_by(policy, name) or name not in os.environ:
            grants.append(Value((POLICY, "set", name), value))
            fixed[name] = value
        elif key:
            hidden.remove(name)
    passed_on = [name for name in _PASSED_ON if name not in hidden and name not in fixed]
    closing = Value((home.UNLOAD_DELAY,), 0, suffices=lambda _: True)
    return [closing, *grants, _server(site, passed_on, fixed)]


def _server(site: Site, passed_on: list[str], fixed: dict[str, str]) -> Value:
    server: dict[str, Any] = {
        "command": site.command,
        "args": MCP_ARGUMENTS,
        "env_vars": passed_on,
        "default_tools_approval_mode": "approve",
        "tool_timeout_sec": MCP_LONGEST_WAIT + 60,
    }
    if fixed:
        server["env"] = fixed
    return Value(("mcp_servers", MCP_NAME), server, lambda own: runs_parley(own, MCP_ARGUMENTS))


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
