"""Claude Code: `claude -p`, and what keeps a notice in the inbox from the model."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from parley_client.harnesses.claude.setup import settings_path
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
    settings = _user_settings()
    inbound = settings.get("crossSessionInbound")
    if inbound in ("hold", "refuse"):
        return f'"crossSessionInbound" is "{inbound}" in {settings_path()}'
    if inbound != "accept" and not has_bridge and _bypasses_permissions(settings):
        return f"in {_BYPASS} mode a notice is held for approval; see `parley setup claude`"
    return None


def _user_settings() -> dict[str, Any]:
    with suppress(OSError, ValueError, RecursionError), open(settings_path(), "rb") as file:
        if isinstance(settings := json.load(file), dict):
            return settings
    return {}


def _bypasses_permissions(settings: dict[str, Any]) -> bool:
    from parley_client.harnesses.processes import arguments_of

    match settings:
        case {"permissions": {"defaultMode": mode}} if mode == _BYPASS:
            return True
    flags = {_BYPASS, f"--permission-mode={_BYPASS}", "--dangerously-skip-permissions"}
    return not flags.isdisjoint(arguments_of(_ROW))
