"""Claude Code's settings in effect, and what in them stops commands, tools or wakes."""

import os
import sys
from collections.abc import Callable, Iterator
from glob import escape, glob

from parley_client.harnesses.claude import setup
from parley_client.harnesses.configuring import (
    COMMANDS,
    MCP_ARGUMENTS,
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
    Setting,
    at,
    covers,
    grouped,
    main_checkout,
    project_directories,
    quoted,
    some_commands,
    strings,
)
from parley_client.harnesses.configuring.rules import names_command, names_tool

MANAGED = {
    "darwin": "/Library/Application Support/ClaudeCode",
    "win32": r"C:\Program Files\ClaudeCode",
}.get(sys.platform, "/etc/claude-code")
_NO_TOOLS = "so Claude Code has neither Parley's tools nor its bridge"


def own(reader: Reader) -> Layers:
    """The user's and the project's. The command line comes next, and then `managed`."""
    project = project_directories()
    paths = [
        setup.settings_path(),
        *(os.path.join(each, ".claude", "settings.json") for each in project[-1:]),
        *(os.path.join(each, ".claude", "settings.local.json") for each in _ends(project)),
    ]
    return Layers(map(reader.layer, dict.fromkeys(paths)))


def managed(reader: Reader) -> Layers:
    parts = sorted(glob(os.path.join(escape(MANAGED), "managed-settings.d", "*.json")))
    return Layers(map(reader.layer, [os.path.join(MANAGED, "managed-settings.json"), *parts]))


def _ends(project: list[str]) -> list[str]:
    return project[:1] + project[-1:]


def obstacles(site: Site, reader: Reader) -> Iterator[Obstacle]:
    policy = managed(reader)
    settings = Layers(own(reader).layers + policy.layers)
    yield from _permissions(settings, policy)
    yield from _server(site, reader, settings)
    yield from _store(site, settings)
    inbound, path = settings.get(str, "crossSessionInbound")
    if inbound in ("hold", "refuse"):
        yield Obstacle(
            f'"crossSessionInbound" is "{inbound}", so no notice wakes Claude Code.',
            f"If you want it woken, take that setting out of {path}.",
        )


def _permissions(settings: Layers, policy: Layers) -> Iterator[Obstacle]:
    mode, path = settings.get(str, "permissions", "defaultMode")
    if mode == "plan":
        yield Obstacle(
            f'permissions.defaultMode is "plan" in {path}. In plan mode only the tools that look '
            "work: Claude Code refuses those that join, send or leave.",
            "Have the agent use the `parley` commands, which still run. Or start with "
            "`claude --permission-mode manual`, or take that setting out.",
        )
    only_managed = policy.get(bool, "allowManagedPermissionRulesOnly")
    rules = policy if only_managed.value else settings

    def first(kind: str, matches: Callable[[str, str], bool], name: str) -> Setting | None:
        found = (each for each in rules.strings("permissions", kind) if matches(each.value, name))
        return next(found, None)

    for way, names, matches, worded in (
        (COMMANDS, MESSAGING_COMMANDS, names_command, some_commands),
        (TOOLS, MCP_TOOLS, names_tool, lambda tools: f"Parley's tools {', '.join(tools)}"),
    ):
        causes = []
        for name in names:
            # The first of these kinds wins, whichever file has it and however exact it is.
            found = ((kind, first(kind, matches, name)) for kind in ("deny", "ask", "allow"))
            causes.append((next((each for each in found if each[1]), ("", None)), name))
        for (kind, rule), hit in grouped(causes).items():
            if kind in ("deny", "ask"):
                refuses = kind == "deny" or mode == "dontAsk"
                yield Obstacle(
                    f"permissions.{kind} has {quoted(rule.value)} in {rule.path}, so Claude Code "
                    f"{'refuses' if refuses else 'stops to ask before'} {worded(hit)}.",
                    f"No allow rule outranks it. Take {quoted(rule.value)} out, or narrow it to "
                    "what is not Parley's.",
                    refused(way, hit) if refuses else (),
                )
            elif not kind and only_managed.value and mode != "bypassPermissions":
                yield Obstacle(
                    f"allowManagedPermissionRulesOnly is set in {only_managed.path}, so set-up's "
                    f"approval of {worded(hit)} does not count.",
                    f"Have an administrator copy the rules there from {setup.settings_path()}.",
                )


def _server(site: Site, reader: Reader, settings: Layers) -> Iterator[Obstacle]:
    def lacking(cause: str, fix: str) -> Obstacle:
        return Obstacle(f"{cause}, {_NO_TOOLS}.", fix, (TOOLS,))

    command = {"serverCommand": [site.command, *MCP_ARGUMENTS]}
    named = {"serverName": MCP_NAME}
    for entries, path in settings.each(list, "deniedMcpServers"):
        if named in entries or command in entries:
            yield lacking(f"deniedMcpServers names Parley in {path}", "Take that entry out.")
    if lists := settings.each(list, "allowedMcpServers"):
        entries = [entry for each in lists for entry in each.value]
        # Once any command is listed, a name does not admit a server that is a command.
        needed = command if any(at(entry, "serverCommand") for entry in entries) else named
        if needed not in entries:
            cause = f"allowedMcpServers leaves Parley out in {lists[-1].path}"
            yield lacking(cause, f"Add {quoted(needed)} to that list.")
    exclusive = reader.layer(os.path.join(MANAGED, "managed-mcp.json"))
    if exclusive.data and not at(exclusive.data, "mcpServers", MCP_NAME):
        fix = "Have an administrator add the server `parley integrations mcp` to it."
        yield lacking(f"{exclusive.path} lists the only MCP servers that may run", fix)
    state = reader.layer(setup.state_paths()[0])
    for root in project_directories()[:1]:
        project = at(state.data, "projects", main_checkout(root).replace(os.sep, "/"))
        if MCP_NAME in strings(at(project, "disabledMcpServers")):
            cause = f"disabledMcpServers has {quoted(MCP_NAME)} for this project in {state.path}"
            yield lacking(cause, f"In Claude Code, type /mcp and enable {MCP_NAME}.")
        if (local := at(project, "mcpServers", MCP_NAME)) and not setup.is_bridge(local):
            cause = f"This project has another mcpServers.{MCP_NAME} in {state.path}"
            yield lacking(cause, f"claude mcp remove --scope local {MCP_NAME}")


def _store(site: Site, settings: Layers) -> Iterator[Obstacle]:
    home, path = settings.get(str, "env", "PARLEY_HOME")
    if home and not site.is_store(home):
        yield Obstacle(
            f"env.PARLEY_HOME in {path} gives Claude Code another store than {site.store}.",
            "Take it out, or set the same PARLEY_HOME everywhere and run: parley setup",
        )
    if not settings.get(bool, "sandbox", "enabled").value:
        return
    filesystem = ("sandbox", "filesystem")
    readable = settings.strings(*filesystem, "allowRead")
    reopened = any(covers(each.value, site.store) for each in readable)
    for key in ("denyWrite",) if reopened else ("denyWrite", "denyRead"):
        for directory, path in settings.strings(*filesystem, key):
            if covers(directory, site.store):
                yield Obstacle(
                    f"sandbox.filesystem.{key} has {quoted(directory)} in {path}, so sandboxed "
                    f"commands cannot use {site.store}.",
                    "Narrow that entry so that it leaves the store out.",
                    (COMMANDS,),
                )
