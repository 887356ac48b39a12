"""Which variables Codex gives to its commands, and how its tools come to have the same."""

import os
from fnmatch import fnmatchcase
from typing import Any

from parley_client import config
from parley_client.harnesses.codex import home
from parley_client.harnesses.configuring import Site
from parley_client.harnesses.configuring.layers import at, strings, table

POLICY = "shell_environment_policy"
# These choose the store, the settings, the session's id and the place at which it is woken.
SHARED = (
    *("PARLEY_HOME", "PARLEY_ID", "PARLEY_SOCKET", "PARLEY_DAEMON", "PARLEY_CONFIG"),
    "CODEX_HOME",
)


def needed(site: Site, policy: dict[str, Any]) -> dict[str, str]:
    """What a command must see to act as this process does. None is a secret, or one session's."""
    values = {
        "PARLEY_HOME": site.store,
        "PARLEY_SOCKET": os.environ.get("PARLEY_SOCKET", ""),
        "PARLEY_CONFIG": os.path.abspath(config.path()),
        "CODEX_HOME": home.directory(),
    }
    in_use = {name for name in values if os.environ.get(name, "").strip()}
    # XDG_CONFIG_HOME is not Parley's to let through, so the file is named instead.
    moved = os.environ.get("XDG_CONFIG_HOME") and hidden_by(policy, "XDG_CONFIG_HOME")
    if moved and os.path.exists(config.path()):
        in_use.add("PARLEY_CONFIG")
    return {name: value for name, value in values.items() if name in in_use}


def hidden_by(policy: dict[str, Any], name: str) -> str | None:
    """The key of the policy that keeps Codex's own value from a command."""
    return filtered_by(policy, name) or not_inherited_by(policy, name)


def not_inherited_by(policy: dict[str, Any], name: str) -> str | None:
    """`set` comes after these steps, and so makes up for them."""
    inherit = policy.get("inherit")
    if inherit == "none" or (inherit == "core" and name != "PATH"):
        return "inherit"
    if _any_fits(strings(policy.get("exclude")), name):
        return "exclude"
    return "filters" if _any_fits(_filters(policy, "exclude"), name) else None


def filtered_by(policy: dict[str, Any], name: str) -> str | None:
    """This step comes last, and also drops what `set` gives."""
    lists = {
        "include_only": strings(policy.get("include_only")),
        "filters": _filters(policy, "include"),
    }
    return next((key for key, only in lists.items() if only and not _any_fits(only, name)), None)


def given(policy: dict[str, Any], name: str) -> str | None:
    """The value that `set` brings to a command."""
    value = at(policy, "set", name)
    return value if isinstance(value, str) and not filtered_by(policy, name) else None


def _filters(policy: dict[str, Any], action: str) -> list[str]:
    return [pattern for pattern, each in table(policy, "filters").items() if each == action]


def _any_fits(patterns: list[str], name: str) -> bool:
    return any(fnmatchcase(name, pattern.upper()) for pattern in patterns)
