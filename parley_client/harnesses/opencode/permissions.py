"""How OpenCode decides whether an agent may run a command or a tool: the last rule that fits."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from parley_client.harnesses.configuring import MCP_NAME
from parley_client.harnesses.configuring.layers import (
    Layer,
    Layers,
    at,
    fits,
    merged,
    sample,
    table,
)

Keys = tuple[str, ...]
SHELL = "bash"
# Built-in agents that are subagents or hidden, also where a file leaves that unsaid.
_HELPERS = ("general", "explore", "compaction", "title", "summary")


class Rule(NamedTuple):
    tool: str
    pattern: str
    action: str
    scope: Keys = ()
    """Empty for every agent, or else the keys of one."""
    setting: str = ""
    """As it is written."""
    path: str = ""

    def names_parley(self) -> bool:
        """Then it is the user's word on Parley itself, which set-up does not overrule."""
        return MCP_NAME in f"{self.tool} {self.pattern}"


def agents(settings: Layers) -> list[str]:
    """Those that a person can talk to. A session starts with the first."""
    defined = merged([{"build": {}, "plan": {}}, settings.table("agent"), settings.table("mode")])
    names = [
        name
        for name, agent in defined.items()
        if not (at(agent, "disable") or at(agent, "hidden"))
        and at(agent, "mode") != "subagent"
        and (at(agent, "mode") or name not in _HELPERS)
    ]
    default = settings.get(str, "default_agent").value
    return sorted(names, key=lambda name: name != default)


def scopes(agent: str) -> list[Keys]:
    return [(), ("agent", agent), ("mode", agent)]


def rules(settings: Layers, *within: Keys) -> list[Rule]:
    return [Rule("*", "*", "allow"), *(rule for each in within for rule in _rules(settings, each))]


def _rules(settings: Layers, scope: Keys) -> Iterator[Rule]:
    # `tools` is the older way to say allow or deny, and ranks below `permission`.
    sources = [
        (key, Layer(layer.path, read(at(layer.data, *scope, key))))
        for key, read in (("tools", _switches), ("permission", _permission))
        for layer in settings.layers
    ]
    for tool, value in merged(layer.data for _, layer in sources).items():
        for pattern, action in value.items() if isinstance(value, dict) else [("*", value)]:
            if action not in ("allow", "ask", "deny"):
                continue
            inner = (pattern,) if isinstance(value, dict) else ()
            having = (each for each in reversed(sources) if at(each[1].data, tool, *inner))
            key, layer = next(having, sources[-1])
            setting = ".".join([*scope, key, tool, *inner])
            yield Rule(tool, pattern, action, scope, setting, layer.path)


def _switches(tools: Any) -> dict[str, Any]:
    return {tool: "allow" if on else "deny" for tool, on in table(tools).items()}


def _permission(value: Any) -> dict[str, Any]:
    return {"*": value} if isinstance(value, str) else table(value)


def for_command(rules: list[Rule], command: str) -> Rule:
    return _last(rules, SHELL, sample(command))


def for_tool(rules: list[Rule], tool: str) -> Rule:
    return _last(rules, f"{MCP_NAME}_{tool}", "*")


def _last(rules: list[Rule], tool: str, use: str) -> Rule:
    return [rule for rule in rules if _fits(rule.tool, tool) and _fits(rule.pattern, use)][-1]


def _fits(pattern: str, text: str) -> bool:
    return fits(pattern, text) or fits(pattern.removesuffix(" *"), text)
