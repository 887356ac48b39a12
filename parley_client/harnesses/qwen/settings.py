"""Qwen Code's settings in effect, and what in them stops commands, tools, wakes or states."""

import os
import re
import sys
from collections.abc import Iterator

from parley_client.harnesses.configuring import (
    COMMANDS,
    MCP_NAME,
    MCP_TOOLS,
    MESSAGING_COMMANDS,
    TOOLS,
    Obstacle,
    Site,
    refused,
)
from parley_client.harnesses.configuring.layers import (
    Layers,
    Reader,
    covers,
    fits,
    project_directories,
    quoted,
    sample,
    some_commands,
)
from parley_client.harnesses.configuring.rules import names_tool
from parley_client.harnesses.locations import located
from parley_client.harnesses.qwen import setup

_SYSTEM = {
    "darwin": "/Library/Application Support/QwenCode",
    "win32": r"C:\ProgramData\qwen-code",
}.get(sys.platform, "/etc/qwen-code")
_SHELLS = ("Bash", "Shell", "ShellTool", "run_shell_command")
# The lists of rules that outrank set-up's approvals, and whether each refuses or only asks.
_OUTRANKING = {
    ("permissions", "deny"): True,
    ("tools", "exclude"): True,
    ("permissions", "ask"): False,
}
_NO_SERVER = "so Qwen Code has no tools of Parley's and cannot be woken"


def in_effect(reader: Reader) -> Layers:
    """In the current directory."""
    operator = outside_projects(reader)
    project = [
        reader.layer(os.path.join(each, ".qwen", "settings.json"), comments=True)
        for each in project_directories()[-1:]
        if _trust(reader, operator, each)
    ]
    return Layers([*operator.layers[:-1], *project, operator.layers[-1]])


def outside_projects(reader: Reader) -> Layers:
    """The system's defaults, the user's settings, and the system's."""
    system = located("QWEN_CODE_SYSTEM_SETTINGS_PATH", os.path.join(_SYSTEM, "settings.json"))
    beside = os.path.join(os.path.dirname(system), "system-defaults.json")
    paths = located("QWEN_CODE_SYSTEM_DEFAULTS_PATH", beside), setup.settings_path(), system
    return Layers(reader.layer(path, comments=True) for path in paths)


def asks_for_trust(directory: str) -> bool:
    reader = Reader()
    return _trust(reader, outside_projects(reader), directory) is None


def _trust(reader: Reader, operator: Layers, directory: str) -> bool | None:
    """None if the user has yet to decide. The nearest decision counts."""
    if not operator.get(bool, "security", "folderTrust", "enabled").value:
        return True
    usual = os.path.join(setup.directory(), "trustedFolders.json")
    decisions = reader.layer(located("QWEN_CODE_TRUSTED_FOLDERS_PATH", usual), comments=True).data
    rules = [
        (os.path.dirname(path) if level == "TRUST_PARENT" else path, level == "DO_NOT_TRUST")
        for path, level in decisions.items()
    ]
    above = [(len(path), refuses) for path, refuses in rules if covers(path, directory)]
    return not max(above)[1] if above else None


def against_notices(settings: Layers) -> str | None:
    """A clause that names the setting by which the user keeps messages from the model."""
    enabled, path = settings.get(bool, "agents", "crossSessionMessaging")
    if enabled is False:
        return f"agents.crossSessionMessaging is false in {path}"
    # A project can only tighten it, and a word that Qwen Code does not know means "hold".
    for inbound, path in settings.each(str, "agents", "crossSessionInbound"):
        if inbound != "accept":
            return f"agents.crossSessionInbound is {quoted(inbound):.40} in {path}"
    return None


def names_line(rule: str, line: str) -> bool:
    """Whether a permission rule fits the start of one of the commands that `&&` joins there."""
    tool, _, pattern = rule.strip().removesuffix(")").partition("(")
    if not any(fits(tool.strip(), name) for name in _SHELLS):
        return False
    wildcards = {" *": "( .*)?", "*": ".*"}
    parts = re.split(r"( ?\*)", " ".join(pattern.replace(":*", " *").split()) or "*")
    start = "".join(wildcards.get(each) or re.escape(each) for each in parts)
    return bool(re.search(rf"(^|&& ?)(?=parley ){start}(?![^ &<])", " ".join(line.split())))


def obstacles(site: Site, reader: Reader) -> Iterator[Obstacle]:
    settings = in_effect(reader)
    if cause := against_notices(settings):
        fix = "If you want it woken, take that setting out."
        yield Obstacle(f"{cause}, so no notice wakes Qwen Code.", fix)
    disabled, path = settings.get(bool, "disableAllHooks")
    if disabled:
        yield Obstacle(
            f"disableAllHooks is set in {path}, so Qwen Code's state is unknown, and it does not "
            "get its brief again after compaction.",
            "Take that setting out.",
        )
    yield from _permissions(settings)
    yield from _server(settings)
    for key, layers in (("executionSandbox", outside_projects(reader)), ("sandbox", settings)):
        given = [each for each in layers.each(object, "tools", key) if each.value is not None]
        if given and given[-1].value:
            path = given[-1].path
            yield Obstacle(
                f"tools.{key} is set in {path}. That sandbox keeps Qwen Code from {site.store}.",
                "Take that setting out, or use another agent with Parley.",
                (COMMANDS, TOOLS),
            )


def _permissions(settings: Layers) -> Iterator[Obstacle]:
    mode, path = settings.get(str, "tools", "approvalMode")
    if mode == "plan":
        yield Obstacle(
            f'tools.approvalMode is "plan" in {path}. In that mode Qwen Code changes nothing.',
            "Start it with `qwen --approval-mode default`, or take that setting out.",
        )
    for way, names, matches, worded in (
        (COMMANDS, MESSAGING_COMMANDS, lambda rule, x: names_line(rule, sample(x)), some_commands),
        (TOOLS, MCP_TOOLS, names_tool, lambda tools: f"Parley's tools {', '.join(tools)}"),
    ):
        for keys, refuses in _OUTRANKING.items():
            for rule, path in settings.strings(*keys):
                if hit := [name for name in names if matches(rule, name)]:
                    yield Obstacle(
                        f"{'.'.join(keys)} has {quoted(rule)} in {path}, so Qwen Code "
                        f"{'refuses' if refuses else 'stops to ask before'} {worded(hit)}.",
                        f"No allow rule outranks it. Take {quoted(rule)} out, or narrow it to "
                        "what is not Parley's.",
                        refused(way, hit) if refuses else (),
                    )


def _server(settings: Layers) -> Iterator[Obstacle]:
    for pattern, path in settings.strings("mcp", "excluded"):
        if fits(pattern, MCP_NAME):
            detail = f"mcp.excluded has {quoted(pattern)} in {path}, {_NO_SERVER}."
            yield Obstacle(detail, "Take that entry out.", (TOOLS,))
    allowed = list(settings.strings("mcp", "allowed"))
    if allowed and not any(fits(each.value, MCP_NAME) for each in allowed):
        detail = f"mcp.allowed leaves Parley out in {allowed[-1].path}, {_NO_SERVER}."
        yield Obstacle(detail, f"Add {quoted(MCP_NAME)} to that list.", (TOOLS,))
    server, path = settings.get(dict, "mcpServers", MCP_NAME)
    if server and path != setup.settings_path() and not setup.is_bridge(server):
        detail = f"{path} has another mcpServers.{MCP_NAME}, {_NO_SERVER}."
        yield Obstacle(detail, "Take it out.", (TOOLS,))
