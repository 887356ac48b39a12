"""OpenCode's set-up: the plugin, the MCP server, and approvals where its settings need them."""

import os
from collections.abc import Iterator
from typing import Any

from parley_client.harnesses.configuring import (
    MCP_ARGUMENTS,
    MCP_LONGEST_WAIT,
    MCP_NAME,
    MCP_TOOLS,
    MESSAGING_COMMANDS,
    OwnFile,
    SharedFile,
    Site,
    Value,
    runs_parley,
)
from parley_client.harnesses.configuring.layers import Layer, Layers, Reader, at, table
from parley_client.harnesses.configuring.script import script
from parley_client.harnesses.locations import located
from parley_client.harnesses.opencode import permissions
from parley_client.harnesses.opencode.permissions import SHELL, Keys, Rule

OLDEST_TESTED = "1.19.5"
STATE_VARIABLES = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME")
NOTES = ("OpenCode runs Parley's MCP tools without asking, also in an agent that has no shell.",)

# OpenCode writes this into a file that lacks it, which could then not be restored.
_SCHEMA = Value(("$schema",), "https://opencode.ai/config.json", lambda _: True)


def directory() -> str:
    return os.path.join(located("XDG_CONFIG_HOME", "~/.config"), "opencode")


def config_paths() -> list[str]:
    """OpenCode merges them in this order."""
    names = ("config.json", "opencode.json", "opencode.jsonc")
    return [os.path.join(directory(), name) for name in names]


def files(site: Site) -> list[SharedFile | OwnFile]:
    reader = Reader()
    paths = config_paths()
    layers = [reader.layer(path, comments=True) for path in paths if os.path.exists(path)]
    # Beside the rules that ours must follow, or else where the server already is.
    candidates = [each.path for each in reversed(layers) if "permission" in each.data]
    candidates += [each.path for each in layers if at(each.data, "mcp", MCP_NAME)]
    chosen = [*candidates, *(each.path for each in reversed(layers)), paths[1]][0]

    def wanted(own: dict[str, Any]) -> list[Value]:
        others = [each for each in layers if each.path != chosen]
        ordered = sorted([*others, Layer(chosen, own)], key=lambda each: paths.index(each.path))
        return [_SCHEMA, _server(site), *_approvals(Layers(ordered), own)]

    plugin = os.path.join(directory(), "plugins", "parley.js")
    return [
        OwnFile(plugin, script("opencode", site.command), "the plugin that wakes OpenCode"),
        SharedFile(chosen, wanted, comments=True, optional=True),
        # Takes out what we once added.
        *(
            SharedFile(each, lambda _: [], comments=True, optional=True)
            for each in paths
            if each != chosen
        ),
    ]


def _server(site: Site) -> Value:
    command = [site.command, *MCP_ARGUMENTS]
    server = {"type": "local", "command": command, "timeout": (MCP_LONGEST_WAIT + 60) * 1000}
    return Value(("mcp", MCP_NAME), server, _is_server)


def _is_server(server: Any) -> bool:
    match server:
        case {"command": [command, *args]}:
            return runs_parley({"command": command, "args": args}, MCP_ARGUMENTS)
    return False


def _approvals(settings: Layers, own: dict[str, Any]) -> Iterator[Value]:
    """Each goes where the rule in its way is, since an agent's rules outrank the general ones."""
    views: list[list[Keys]] = [[()], *map(permissions.scopes, permissions.agents(settings))]
    found: dict[Keys, Value] = {}
    for rules in (permissions.rules(settings, *scopes) for scopes in views):
        for command in MESSAGING_COMMANDS:
            rule = permissions.for_command(rules, command)
            # A shell that is denied stays so: one allowed pattern would bring the tool back.
            if rule.action == "ask" and not rule.names_parley():
                later = rules[rules.index(rule) + 1 :]
                found |= {each.keys: each for each in _allow(settings, own, rule, later, command)}
        for tool in MCP_TOOLS:
            rule = permissions.for_tool(rules, tool)
            if rule.action != "allow" and not rule.names_parley():
                keys = (*rule.scope, "permission", f"{MCP_NAME}_{tool}")
                found[keys] = Value(keys, "allow", widens=True)
    yield from found.values()


def _allow(
    settings: Layers, own: dict[str, Any], rule: Rule, later: list[Rule], command: str
) -> Iterator[Value]:
    shell = (*rule.scope, "permission", SHELL)
    word = settings.table(*shell[:-1]).get(SHELL)
    if isinstance(word, str) and at(own, *shell) is None:  # Our table replaces another file's word.
        yield Value((*shell, "*"), word, widens=True)
    # The user's exceptions to that rule, such as "*.env*": "deny", go on outranking ours.
    exceptions = [each.pattern for each in later if (each.scope, each.tool) == (rule.scope, SHELL)]
    before = next((each for each in exceptions if each in table(own, *shell)), None)
    yield Value((*shell, f"parley {command} *"), "allow", widens=True, before=before)
    # A pattern also covers the command's redirections, with which it could write any file.
    redirected = (*shell, f"parley {command} *>*")
    yield Value(redirected, "ask", suffices=lambda _: True, widens=True, before=before)
