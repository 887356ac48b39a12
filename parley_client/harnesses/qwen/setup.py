"""Qwen Code's set-up: the MCP server, and hooks for approval, state and its brief."""

import os
import shlex
from importlib import resources

from parley_client.harnesses.configuring import (
    MCP_ARGUMENTS,
    MCP_LONGEST_WAIT,
    MCP_NAME,
    MCP_TOOLS,
    Item,
    OwnFile,
    SharedFile,
    Site,
    Value,
    runs_parley,
)
from parley_client.harnesses.configuring.skill import skill
from parley_client.harnesses.qwen import home, state
from parley_client.store.session_states import BLOCKED, BUSY, GONE, IDLE

OLDEST_TESTED = "0.24.4"
STATE_VARIABLES = ("QWEN_HOME", "QWEN_RUNTIME_DIR")
NOTES = (
    "Qwen Code is woken through Parley's MCP server. Hooks approve the messaging commands, "
    "save whether a session is idle, busy or blocked, and brief it again after compaction.",
)

# Each event, which kinds of it, and the state that it shows. Compaction starts a session mid-turn.
_STATE_HOOKS = (
    ("SessionStart", "startup|resume|clear", IDLE),
    ("Notification", "idle_prompt", IDLE),
    ("Notification", "permission_prompt", BLOCKED),
    ("UserPromptSubmit", "", BUSY),
    ("PreToolUse", "", BUSY),  # It comes once a permission is given.
    ("SessionEnd", "", GONE),
)


def directory() -> str:
    return home.directory()


def settings_path() -> str:
    return os.path.join(directory(), "settings.json")


def files(site: Site) -> list[SharedFile | OwnFile]:
    timeout = (MCP_LONGEST_WAIT + 60) * 1000
    server = {"command": site.command, "args": MCP_ARGUMENTS, "timeout": timeout}
    settings: list[Item | Value] = [
        Value(("mcpServers", MCP_NAME), server, is_bridge),
        *(Item(("permissions", "allow"), f"mcp__{MCP_NAME}__{each}") for each in MCP_TOOLS),
    ]
    own = skill(directory())
    if os.name == "posix":
        script = resources.files(__package__).joinpath("state.sh").read_text("utf-8")
        own.append(OwnFile(state.script_path(), script, "the script that saves a session's state"))
        approve = site.command, "integrations", "approve", "qwen"
        settings.append(_hook("PermissionRequest", "^run_shell_command$", *approve))
        remind = site.command, "integrations", "remind"
        settings.append(_hook("SessionStart", "compact|resume|clear", *remind))
        for event, kinds, word in _STATE_HOOKS:
            settings.append(_hook(event, kinds, "sh", state.script_path(), word))
    return [*own, SharedFile(settings_path(), lambda _: settings, comments=True)]


def _hook(event: str, kinds: str, *command: str) -> Item:
    hooks = [{"type": "command", "command": shlex.join(command)}]
    return Item(("hooks", event), {"matcher": kinds, "hooks": hooks})


def is_bridge(server: object) -> bool:
    return runs_parley(server, MCP_ARGUMENTS, ["integrations", "qwen"])
