"""Answers Qwen Code's `PermissionRequest` hook, which runs where a dialog would open.

Its own rule `Bash(parley send *)` would also approve `parley send $(anything)`. So we approve what
is plainly a messaging command, and all else gets its dialog.
"""

from parley_client.harnesses.configuring.layers import Reader
from parley_client.harnesses.configuring.rules import is_messaging
from parley_client.harnesses.qwen import settings


def answer(request: object) -> dict[str, object]:
    match request:
        case {"permission_mode": "plan"}:  # There the user approves each command that may write.
            pass
        case {"tool_name": "run_shell_command", "tool_input": {"command": str(line)}}:
            if is_messaging(line) and not _user_wants_to_be_asked(line):
                allowed = {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}
                return {"hookSpecificOutput": allowed}
    return {}


def _user_wants_to_be_asked(line: str) -> bool:
    """A rule that denies is applied before any hook."""
    rules = settings.in_effect(Reader()).strings("permissions", "ask")
    return any(settings.names_line(rule, line) for rule, _ in rules)
