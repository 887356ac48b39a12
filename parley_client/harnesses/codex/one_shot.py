"""A `codex exec` worker that can write one directory."""

import json
import os
import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from parley_client.harnesses.codex import setup
from parley_client.harnesses.codex.home import THREAD_ID
from parley_client.harnesses.configuring import MCP_ARGUMENTS, MCP_NAME
from parley_client.harnesses.one_shot import (
    Capability,
    Failure,
    Outcome,
    Question,
    ending,
    failure_of,
    in_words,
    objects,
    tokens,
)
from parley_client.harnesses.table import BY_NAME

PROGRAM = BY_NAME["codex"].program
CAPABILITIES = frozenset({Capability.WRITES, Capability.CONFINED_WRITES, Capability.RESUME})
DEFAULT_MODEL = "gpt-5.6-terra"
OWN_MODELS = r"(gpt|codex|o\d)\b"

_SETTINGS = (
    "sandbox_workspace_write.writable_roots=[]",  # `parley setup` puts the store there.
    "sandbox_workspace_write.network_access=false",  # It would open the daemon's socket too.
    'approval_policy="never"',
    "features.unbounded_connection_retries=false",  # Or it waits for a dead provider for ever.
)
_NO_LOGIN = re.compile("missing environment variable|with your ChatGPT plan", re.IGNORECASE)

MODEL_WARNINGS: dict[str, str] = {}


def confinement(writes: bool) -> str:
    return "Codex's sandbox"


def variables(question: Question) -> dict[str, str]:
    return {}


def arguments(question: Question) -> list[str]:
    """It can write the question's directory (but not its `.git`), /tmp and $TMPDIR.

    A temporary directory that holds a guarded one is left read-only.
    """
    guarded = [Path(each).resolve() for each in question.guarded]
    settings = [*_SETTINGS, _without_our_tools()]
    temporary = {"slash_tmp": "/tmp", "tmpdir_env_var": os.environ.get("TMPDIR")}
    for name, root in temporary.items():
        if root and any(each.is_relative_to(Path(root).resolve()) for each in guarded):
            settings.append(f"sandbox_workspace_write.exclude_{name}=true")
    return [
        PROGRAM,
        "exec",
        f"--model={question.model}",
        f"--cd={question.directory}",
        "--sandbox=workspace-write",  # A resumed thread does not remember it.
        "--ignore-rules",  # A command that a rule allows, as ours do, runs outside the sandbox.
        *(f"--config={each}" for each in settings),
        *(["resume", question.thread] if question.thread else []),
        "--json",
        "-",
    ]


def _without_our_tools() -> str:
    """Parley's MCP tools run outside the sandbox, under whatever name the user has given them."""
    # Codex refuses an entry with no command, so this one is whole even if set-up has made none.
    servers = {MCP_NAME: '{command="parley",enabled=false}'}
    with suppress(OSError, ValueError, AttributeError, TypeError):  # Codex refuses such a file.
        config = tomllib.loads(Path(setup.config_path()).read_text("utf-8-sig"))
        for name, server in config.get("mcp_servers", {}).items():
            if name == MCP_NAME or " ".join(MCP_ARGUMENTS) in " ".join(server.get("args", ())):
                servers[name] = "{enabled=false}"
    entries = (f"{json.dumps(name, ensure_ascii=False)}={off}" for name, off in servers.items())
    return f"mcp_servers={{{','.join(entries)}}}"


def outcome(code: int | None, stdout: bytes, stderr: bytes) -> Outcome:
    found = Outcome(None, answer="")
    completed, error = False, None
    for event in objects(stdout):
        match event:
            case {"type": "thread.started", "thread_id": str(thread)}:
                # `resume` takes any other word for a name, and silently starts a new thread.
                if THREAD_ID.fullmatch(thread):
                    found = found._replace(thread=thread)
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                found = found._replace(answer=text)
            case {"type": "turn.completed"}:
                completed, found = True, _with_usage(found, event.get("usage"))
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                completed, error = False, message
            case {"type": "error", "message": str(message)}:  # Also for a retry that then works.
                error = message
    if completed and code == 0:
        return found
    if completed or not error:
        return found._replace(failure="crash", answer=None, detail=ending(PROGRAM, code, stderr))
    return found._replace(failure=_failure(error), answer=None, detail=in_words(error))


def _with_usage(found: Outcome, usage: Any) -> Outcome:
    return found._replace(
        input_tokens=tokens(usage, "input_tokens"), output_tokens=tokens(usage, "output_tokens")
    )


def _failure(message: str) -> Failure:
    return "login" if _NO_LOGIN.search(message) else failure_of(message)
