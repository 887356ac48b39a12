"""Claude Code: `claude -p`, and what keeps a notice in the inbox from the model."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from parley_client.harnesses.claude.settings import managed, own
from parley_client.harnesses.configuring.layers import Layer, Layers, Reader
from parley_client.harnesses.processes import arguments_of
from parley_client.harnesses.table import BY_NAME

_ROW = BY_NAME["claude"]
_BYPASS = "bypassPermissions"


def ends_with_turn(variables: Mapping[str, str]) -> bool:
    # An MCP server gets only the second, which is "sdk-cli" under `-p`.
    attended = variables.get("CLAUDE_CODE_SESSION_ATTENDED")
    return attended == "0" or variables.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk-")


def doubt(variables: Mapping[str, str], has_bridge: bool) -> str | None:
    if not variables.get(_ROW.address_variable):
        return "the session has no inbox, and does not show whether it heeds its bridge"
    arguments = arguments_of(_ROW)
    given = Layer("its --settings", _settings(_value_of("--settings", arguments)))
    settings = Layers([*own(Reader()).layers, given, *managed(Reader()).layers])
    inbound, source = settings.get(str, "crossSessionInbound")
    if inbound in ("hold", "refuse"):
        return f'"crossSessionInbound" is "{inbound}" in {source}'
    if inbound != "accept" and not has_bridge and _bypasses_permissions(settings, arguments):
        return f"in {_BYPASS} mode a notice is held for approval; see `parley setup claude`"
    return None


def _value_of(option: str, arguments: list[str]) -> str:
    for argument, following in pairwise([*arguments, ""]):
        name, equals, value = argument.partition("=")
        if name == option:
            return value if equals else following
    return ""


def _settings(json_or_path: str) -> dict[str, Any]:
    with suppress(OSError, ValueError, RecursionError):
        is_file = os.path.isfile(json_or_path)  # Not a pipe, which could block.
        text = Path(json_or_path).read_bytes() if is_file else json_or_path
        if isinstance(settings := json.loads(text), dict):
            return settings
    return {}


def _bypasses_permissions(settings: Layers, arguments: list[str]) -> bool:
    if settings.get(str, "permissions", "defaultMode").value == _BYPASS:
        return True
    flags = {_BYPASS, f"--permission-mode={_BYPASS}", "--dangerously-skip-permissions"}
    return not flags.isdisjoint(arguments)
