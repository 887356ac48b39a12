"""Codex's settings in effect, and what in them keeps commands, tools or wakes from working."""

import ast
import os
import shlex
import warnings
from collections.abc import Iterator
from contextlib import suppress
from glob import escape, glob
from typing import Any, NamedTuple

from parley_client.harnesses.codex import environment, setup
from parley_client.harnesses.codex.environment import POLICY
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
    at,
    covers,
    grouped,
    main_checkout,
    project_directories,
    quoted,
    some_commands,
    strings,
    table,
)
from parley_client.harnesses.locations import real_path

SYSTEM = "/etc/codex"
_PROFILE = ".config.toml"
_SERVER = ("mcp_servers", MCP_NAME)
_INSIDE = "so a `parley` command with a heredoc, a pipe or a variable cannot write the store"


class _Rule(NamedTuple):
    pattern: list[str | list[str]]
    """Each element is a word, or a list of words of which one must match."""
    decision: str
    path: str


def obstacles(site: Site, reader: Reader) -> Iterator[Obstacle]:
    below = [reader.layer(os.path.join(SYSTEM, "config.toml")), reader.layer(setup.config_path())]
    folders = _trusted_folders(Layers(below))
    above = [reader.layer(os.path.join(each, "config.toml")) for each in folders]
    above.append(reader.layer(os.path.join(SYSTEM, "managed_config.toml")))
    required = reader.layer(os.path.join(SYSTEM, "requirements.toml"))
    rules = list(_rules(reader, [SYSTEM, setup.directory(), *folders], required))

    def under(*profile: Layer) -> Iterator[Obstacle]:
        settings = Layers([*below, *profile, *above])
        yield from _start(settings)
        yield from _commands(settings, rules)
        yield from _sandbox(site, settings)
        yield from _variables(site, settings)
        yield from _tools(settings, required)

    yield from (usual := list(under()))
    for path in sorted(glob(os.path.join(escape(setup.directory()), f"*{_PROFILE}"))):
        name = shlex.quote(os.path.basename(path).removesuffix(_PROFILE))
        for each in under(reader.layer(path)):
            if each not in usual:
                yield each._replace(only_with=f"`codex --profile {name}`")


def trust_in(settings: Layers, directory: str, root: str) -> str | None:
    """The user's answer for a directory of the repository at `root`. None if Codex will ask."""
    trust = {
        real_path(path): at(each, "trust_level")
        for path, each in settings.table("projects").items()
    }
    return next(filter(None, map(trust.get, (directory, root, main_checkout(root)))), None)


def _trusted_folders(settings: Layers) -> list[str]:
    """The project's `.codex` directories that Codex heeds."""
    project = project_directories()
    folders = []
    for directory in project:
        is_trusted = trust_in(settings, directory, project[0]) == "trusted"
        folder = os.path.join(directory, ".codex")
        is_home = os.path.realpath(folder) == os.path.realpath(setup.directory())
        if is_trusted and os.path.isdir(folder) and not is_home:
            folders.append(folder)
    return folders


def _start(settings: Layers) -> Iterator[Obstacle]:
    profile, path = settings.get(str, "profile")
    if profile and path == setup.config_path():  # In a project's file, Codex ignores it.
        yield Obstacle(
            f"profile = {quoted(profile)} is in {path}. Current versions of Codex do not start "
            "with it.",
            f"Take it out. Put a profile in NAME{_PROFILE}, and run `codex --profile NAME`.",
        )
    approval, path = settings.get(str, "approval_policy")
    if approval == "untrusted":
        yield Obstacle(
            f'approval_policy is "untrusted" in {path}. Current versions of Codex do not start '
            "with it, and older ones stop to ask before a `parley` command in a pipe.",
            'Set it to "on-request".',
        )


def _commands(settings: Layers, rules: list[_Rule]) -> Iterator[Obstacle]:
    has_shell, path = settings.get(bool, "features", "shell_tool")
    if has_shell is False:
        detail = f"features.shell_tool is false in {path}, so Codex runs no `parley` command."
        yield Obstacle(detail, "Take it out, or have the agent use the tools.", (COMMANDS,))
    never_asks = settings.get(str, "approval_policy").value == "never"
    causes = []
    for command in MESSAGING_COMMANDS:
        matching = [rule for rule in rules if _matches(rule, ["parley", *command.split()])]
        forbidding = [rule for rule in matching if rule.decision == "forbidden"]
        if strictest := forbidding or [rule for rule in matching if rule.decision == "prompt"]:
            rule = strictest[0]
            causes.append(((quoted(rule.pattern), rule.decision, rule.path), command))
    for (pattern, decision, path), hit in grouped(causes).items():
        refuses = decision == "forbidden" or never_asks
        yield Obstacle(
            f'The rule for {pattern} has decision="{decision}" in {path}, so Codex '
            f"{'refuses' if refuses else 'stops to ask before'} {some_commands(hit)}.",
            "No allow rule outranks it. Take it out, or narrow its pattern.",
            refused(COMMANDS, hit) if refuses else (),
        )


def _rules(reader: Reader, folders: list[str], required: Layer) -> Iterator[_Rule]:
    for folder in folders:
        for path in sorted(glob(os.path.join(escape(folder), "rules", "*.rules"))):
            for call in _calls(reader.text(path)):
                match call:
                    case {"pattern": list(pattern), "decision": str(decision)}:
                        yield _Rule([_words(each) for each in pattern], decision, path)
    enforced = at(required.data, "rules", "prefix_rules")
    for rule in enforced if isinstance(enforced, list) else ():
        match rule:
            case {"pattern": list(tokens), "decision": str(decision)}:
                pattern = [_words(at(each, "token") or at(each, "any_of")) for each in tokens]
                yield _Rule(pattern, decision, required.path)


def _words(element: Any) -> str | list[str]:
    return element if isinstance(element, str) else strings(element)


def _calls(starlark: str) -> Iterator[dict[str, Any]]:
    """The literal arguments of each `prefix_rule`. Starlark has Python's syntax. Nothing is run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(starlark)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "prefix_rule":
            nodes = dict(zip(("pattern", "decision"), node.args, strict=False))
            nodes |= {each.arg: each.value for each in node.keywords if each.arg}
            arguments = {}
            for name, value in nodes.items():
                with suppress(ValueError, TypeError):
                    arguments[name] = ast.literal_eval(value)
            yield arguments


def _matches(rule: _Rule, words: list[str]) -> bool:
    return 0 < len(rule.pattern) <= len(words) and all(
        word == each or word in strings(each)
        for each, word in zip(rule.pattern, words, strict=False)
    )


def _sandbox(site: Site, settings: Layers) -> Iterator[Obstacle]:
    # The last file that has either key decides. Within one file, the profile does.
    keys = ("sandbox_mode", "default_permissions")
    chosen = [
        (key, layer.data[key], layer.path)
        for layer in settings.layers
        for key in keys
        if isinstance(layer.data.get(key), str)
    ]
    key, value, path = chosen[-1] if chosen else (keys[0], "workspace-write", "")
    cause = f"{key} is {quoted(value)} in {path}"
    if value in ("read-only", ":read-only", ":workspace"):
        base = value if value.startswith(":") else f":{value}"
        yield Obstacle(
            f"{cause}, {_INSIDE}. Plain commands and the tools do not need that.",
            "Send with -m or with the `send` tool. Or open only the store: replace that line with "
            f'default_permissions = "parley", and add [permissions.parley] with extends = "{base}" '
            f'and filesystem = {{ {quoted(site.store)} = "write" }}',
        )
    elif value == "workspace-write":
        roots, path = settings.get(list, "sandbox_workspace_write", "writable_roots")
        if not any(covers(root, site.store) for root in strings(roots)):
            yield Obstacle(
                f"sandbox_workspace_write.writable_roots in {path} replaces the list that has the "
                f"store, {_INSIDE}.",
                f"Add {quoted(site.store)} to it.",
            )
    elif key == keys[1] and not _profile_writes(settings.table("permissions"), value, site.store):
        yield Obstacle(
            f"{cause}, and that profile does not open the store, {_INSIDE}.",
            f'Put {quoted(site.store)} = "write" in [permissions.{quoted(value)}.filesystem].',
        )


def _profile_writes(profiles: dict[str, Any], name: str, store: str) -> bool:
    entries: dict[str, Any] = {}
    seen = set()
    while name not in seen:
        seen.add(name)
        entries = table(profiles, name, "filesystem") | entries
        name = str(at(profiles, name, "extends") or name)
    covering = [each for each in entries if covers(each, store)]
    if nearest := max(covering, key=lambda each: len(real_path(each)), default=None):
        return "write" in (entries[nearest], at(entries, nearest, "."))
    return entries.get(":root") == "write" or name == ":danger-full-access"


def _variables(site: Site, settings: Layers) -> Iterator[Obstacle]:
    policy, server = settings.table(POLICY), settings.table(*_SERVER)

    def hiding(name: str, value: str, effect: str) -> Iterator[Obstacle]:
        key = environment.hidden_by(policy, name)
        if key and environment.given(policy, name) is None:
            path = settings.get(type(policy[key]), POLICY, key).path
            steps = []
            if environment.filtered_by(policy, name):
                steps.append(f"include {quoted(name)} in {key}")
            if environment.not_inherited_by(policy, name) or name not in os.environ:
                steps.append(f"put {name} = {quoted(value)} in [{POLICY}.set]")
            yield Obstacle(
                f"{POLICY}.{key} in {path} hides {name} from Codex's commands, so {effect}.",
                f"In that file, {' and '.join(steps)}.",
            )

    search = os.pathsep.join([os.path.dirname(site.command), os.defpath])
    yield from hiding("PATH", search, "they find `parley` only if a login script names its place")
    needed = environment.needed(site, policy)
    effects = {
        "CODEX_HOME": "a role that they join cannot be woken",
        "PARLEY_CONFIG": "they miss Parley's settings",
    }
    for name, value in needed.items():
        if not (name == "PARLEY_HOME" and site.is_store("")):
            yield from hiding(name, value, effects.get(name, "they use another store"))
    for keys, who in (((POLICY, "set"), "commands"), ((*_SERVER, "env"), "tools")):
        home, path = settings.get(str, *keys, "PARLEY_HOME")
        if home is not None and not site.is_store(home):
            yield Obstacle(
                f"{'.'.join(keys)}.PARLEY_HOME in {path} gives Codex's {who} another store than "
                f"{site.store}.",
                "Take it out, or set the same PARLEY_HOME everywhere. Then run: parley setup",
            )
    passed = [*strings(server.get("env_vars")), *table(server, "env")]
    if server and (missing := [name for name in needed if name not in passed]):
        yield Obstacle(
            f"mcp_servers.{MCP_NAME} in {settings.get(dict, *_SERVER).path} does not pass "
            f"{', '.join(missing)} to the tools, so they do not act as the commands do.",
            f"Add {', '.join(map(quoted, missing))} to its env_vars.",
        )


def _tools(settings: Layers, required: Layer) -> Iterator[Obstacle]:
    name = ".".join(_SERVER)
    allowed = required.data.get("mcp_servers")
    if isinstance(allowed, dict) and MCP_NAME not in allowed:
        detail = f"mcp_servers leaves Parley out in {required.path}, so Codex lacks its tools."
        yield Obstacle(detail, f"Have an administrator add [{name}] there.", (TOOLS,))
    enabled, path = settings.get(bool, *_SERVER, "enabled")
    if enabled is False:
        detail = f"{name}.enabled is false in {path}, so Codex has none of Parley's tools."
        yield Obstacle(detail, "Take that line out.", (TOOLS,))
        return
    for key, if_listed in (("enabled_tools", False), ("disabled_tools", True)):
        listed, path = settings.get(list, *_SERVER, key)
        if path and (hit := [tool for tool in MCP_TOOLS if (tool in listed) == if_listed]):
            detail = f"{name}.{key} in {path} keeps from Codex the tools {', '.join(hit)}."
            yield Obstacle(detail, "Take that line out.", refused(TOOLS, hit))
    causes = []
    for tool in MCP_TOOLS:
        keys: tuple[str, ...] = ("tools", tool, "approval_mode")
        if not settings.get(str, *_SERVER, *keys).path:
            keys = ("default_tools_approval_mode",)
        mode, path = settings.get(str, *_SERVER, *keys)
        if mode in ("prompt", "writes"):
            causes.append(((".".join(keys), mode, path), tool))
    for (key, mode, path), hit in grouped(causes).items():
        which = "those of Parley's tools that write" if mode == "writes" else ", ".join(hit)
        detail = f'{name}.{key} is "{mode}" in {path}, so Codex needs approval for {which}.'
        yield Obstacle(detail, 'Set it to "approve".')
