"""OpenCode's settings in effect, and what in them keeps commands, tools or wakes from working."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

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
    Layer,
    Layers,
    Reader,
    grouped,
    project_directories,
    some_commands,
)
from parley_client.harnesses.locations import located
from parley_client.harnesses.opencode import permissions, setup
from parley_client.harnesses.opencode.permissions import SHELL, Rule

MANAGED = {
    "darwin": "/Library/Application Support/opencode",
    "win32": r"C:\ProgramData\opencode",
}.get(sys.platform, "/etc/opencode")
_FIELD = re.compile(r"""^( *)("[^"\n]*"|'[^'\n]*'|[^\s#:][^:\n]*):(?:[ \t]+([^#\n]*))?""", re.M)


def obstacles(site: Site, reader: Reader) -> Iterator[Obstacle]:
    settings = Layers(_layers(reader))
    if _is_on("OPENCODE_PURE"):
        detail = "OPENCODE_PURE is set, so OpenCode loads no plugin and cannot be woken."
        yield Obstacle(detail, "Start OpenCode without it.")
    enabled, path = settings.get(bool, "mcp", MCP_NAME, "enabled")
    if enabled is False:
        detail = f"mcp.{MCP_NAME}.enabled is false in {path}, so OpenCode has no Parley tools."
        yield Obstacle(detail, "Take that setting out.", (TOOLS,))
    home, path = settings.get(str, "mcp", MCP_NAME, "environment", "PARLEY_HOME")
    if home and "{" not in home and not site.is_store(home):
        yield Obstacle(
            f"mcp.{MCP_NAME}.environment.PARLEY_HOME in {path} gives the tools another store "
            f"than {site.store}.",
            "Take that setting out.",
        )
    usual = set()
    for rank, agent in enumerate(permissions.agents(settings)):
        rules = permissions.rules(settings, *permissions.scopes(agent))
        for each in _permissions(rules, agent, has_server=enabled is not False):
            if rank == 0:
                usual.add(each.detail)
                yield each
            elif each.detail not in usual:
                yield each._replace(only_with=f"the agent {agent}")


def _permissions(rules: list[Rule], agent: str, has_server: bool) -> Iterator[Obstacle]:
    tools = grouped((permissions.for_tool(rules, each), each) for each in MCP_TOOLS)
    commands = grouped((permissions.for_command(rules, each), each) for each in MESSAGING_COMMANDS)
    tools_work = has_server and all(rule.action == "allow" for rule in tools)
    for way, groups in ((COMMANDS, commands), (TOOLS, tools)):
        for rule, hit in groups.items():
            denied = rule.action == "deny"
            # An agent with no shell is whole with the tools. One that may ask would stop there.
            if rule.action == "allow" or (denied and tools_work and not rule.names_parley()):
                continue
            what = some_commands(hit) if way == COMMANDS else f"Parley's tools {', '.join(hit)}"
            yield Obstacle(
                f"{rule.setting} in {rule.path} makes OpenCode "
                f"{'refuse' if denied else 'stop to ask before'} {what}.",
                _fix(rule, agent, way, hit),
                refused(way, hit) if denied else (),
            )


def _fix(rule: Rule, agent: str, way: str, hit: list[str]) -> str:
    if rule.names_parley():
        return "Take that rule out."
    place = ".".join([*rule.scope, "permission"])
    if way == TOOLS:
        return f'The last rule that fits wins. Put "{MCP_NAME}_*": "allow" last in {place} there.'
    patterns = ", ".join(f'"parley {command} *": "allow"' for command in hit)
    patterns += f', "parley *>*": "{rule.action}"'
    if rule.tool != SHELL:
        # A key keeps the place that an earlier file gave it, but an agent's rules always come last.
        place = ".".join([*(rule.scope or ("agent", agent)), "permission"])
        step = f'put this last in {place} there: "bash": {{{patterns}}}'
    elif rule.setting.endswith(f".{SHELL}"):
        step = f'write this in {place} there: "bash": {{"*": "{rule.action}", {patterns}}}'
    else:
        step = f"put this right after that rule there: {patterns}"
    return f"Have the agent use Parley's tools. Or {step}"


def _layers(reader: Reader) -> Iterator[Layer]:
    def read(folder: str) -> Iterator[Layer]:
        for name in ("opencode.json", "opencode.jsonc"):
            yield reader.layer(os.path.join(folder, name), comments=True)

    for path in filter(None, [*setup.config_paths(), located("OPENCODE_CONFIG")]):
        yield reader.layer(path, comments=True)
    project = [] if _is_on("OPENCODE_DISABLE_PROJECT_CONFIG") else project_directories()
    if project and not os.path.exists(os.path.join(project[0], ".git")):
        project[:0] = map(str, reversed(Path(project[0]).parents))  # No repository ends the search.
    for folder in project:
        yield from read(folder)
    yield from _agent_files(reader, setup.directory())
    folders = [
        os.path.join(each, ".opencode") for each in [*project[::-1], os.path.expanduser("~")]
    ]
    for folder in filter(os.path.isdir, dict.fromkeys([*folders, located("OPENCODE_CONFIG_DIR")])):
        yield from read(folder)
        yield from _agent_files(reader, folder)
    content = os.environ.get("OPENCODE_CONFIG_CONTENT", "")
    yield reader.layer("OPENCODE_CONFIG_CONTENT", comments=True, text=content)
    yield from read(MANAGED)
    extra = reader.layer("OPENCODE_PERMISSION", text=os.environ.get("OPENCODE_PERMISSION", ""))
    yield Layer(extra.path, {"permission": extra.data})


def _agent_files(reader: Reader, folder: str) -> Iterator[Layer]:
    for kind in ("agent", "agents"):
        top = Path(folder, kind)
        # Unlike `glob`, this does not follow links to directories, which can form a loop.
        paths = (Path(each, name) for each, _, names in os.walk(top) for name in names)
        for path in sorted(each for each in paths if each.suffix == ".md"):
            name = path.relative_to(top).with_suffix("").as_posix()
            yield Layer(str(path), {"agent": {name: _front_matter(reader.text(str(path)))}})


def _front_matter(text: str) -> dict[str, Any]:
    """Only the nested `key: word` lines of its YAML, which is how permissions are written."""
    head = re.match(r"---[ \t\r]*\n(.*?)\n---", text, re.S)
    top: dict[str, Any] = {}
    open_tables = [(-1, top)]
    for indent, key, word in _FIELD.findall(head[1] if head else ""):
        while open_tables[-1][0] >= len(indent):
            open_tables.pop()
        inner: dict[str, Any] = {}
        word = word.strip().strip("\"'")
        value = {"true": True, "false": False, "": inner}.get(word, word)
        if not word.startswith(("{", "[")):
            open_tables[-1][1][key.strip("\"' ")] = value
        open_tables.append((len(indent), inner))
    return top


def _is_on(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true")
