"""`codex exec` in its sandbox: a reader, or a worker that can write one directory."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from parley_client.harnesses.codex import setup, strict_schemas
from parley_client.harnesses.codex.home import THREAD_ID
from parley_client.harnesses.configuring import MCP_ARGUMENTS, MCP_NAME
from parley_client.harnesses.configuring.layers import Reader, at, strings, table
from parley_client.harnesses.one_shot import (
    CONVENTIONS,
    Capability,
    Failure,
    Outcome,
    Question,
    ending,
    failure_of,
    in_words,
    model_option,
    objects,
    scratch_file,
    tokens,
)
from parley_client.harnesses.table import BY_NAME

PROGRAM = BY_NAME["codex"].program
CAPABILITIES = frozenset(Capability) - {Capability.COST}
DEFAULT_MODEL = "gpt-5.6-terra"
OWN_MODELS = r"(gpt|codex|o\d)\b"

_SETTINGS = (
    'approval_policy="never"',
    "features.unbounded_connection_retries=false",  # Or it waits for a dead provider for ever.
)
_NO_LOGIN = re.compile("missing environment variable|with your ChatGPT plan", re.IGNORECASE)

MODEL_WARNINGS: dict[str, str] = {}


def confinement(writes: bool) -> str:
    return "Codex's sandbox" if writes else "Codex's read-only sandbox"


def variables(question: Question) -> dict[str, str]:
    return {}


def arguments(question: Question) -> list[str]:
    own = Reader().layer(setup.config_path()).data
    settings = [*_SETTINGS, _distrust(question.directory), _without_our_tools(own)]
    if question.writes:
        options = ["--sandbox=workspace-write"]  # A resumed thread does not remember it.
        settings += _for_worker(question, own)
    else:
        options = ["--sandbox=read-only"]
        settings.append("project_doc_max_bytes=0")  # No AGENTS.md, which a worker may have written.
    if question.schema is not None:
        schema = scratch_file(question, "schema.json", strict_schemas.strict(question.schema))
        options.append(f"--output-schema={schema}")
    return [
        PROGRAM,
        "exec",
        *model_option(question),
        f"--cd={question.directory}",
        *options,
        "--ignore-rules",  # A command that a rule allows, as ours do, runs outside the sandbox.
        *(f"--config={each}" for each in settings),
        *(["resume", question.thread] if question.thread else []),
        "--json",
        "-",
    ]


def _for_worker(question: Question, own: dict[str, Any]) -> Iterator[str]:
    """It can write the question's directory (but not its `.git`), /tmp and $TMPDIR.

    A temporary directory that holds a guarded one is left read-only.
    """
    yield "sandbox_workspace_write.writable_roots=[]"  # `parley setup` puts the store there.
    yield "sandbox_workspace_write.network_access=false"  # It would open the daemon's socket too.
    guarded = [Path(each).resolve() for each in question.guarded]
    temporary = {"slash_tmp": "/tmp", "tmpdir_env_var": os.environ.get("TMPDIR")}
    for name, root in temporary.items():
        if root and any(each.is_relative_to(Path(root).resolve()) for each in guarded):
            yield f"sandbox_workspace_write.exclude_{name}=true"
    # Codex reads no AGENTS.md in a tree that it does not trust.
    pointer = CONVENTIONS.format(files="AGENTS.md")
    instructions = "\n\n".join(strings([own.get("developer_instructions"), pointer]))
    yield f"developer_instructions={_quoted(instructions)}"


def _distrust(directory: Path) -> str:
    """A trusted tree's `.codex` can start MCP servers and hooks outside the sandbox.

    A linked worktree inherits trust, and each directory up to the project's root has its own.
    """
    ways = (directory.absolute(), directory.resolve())
    paths = [str(each) for way in ways for each in (way, *way.parents)]
    return _table("projects", dict.fromkeys(paths, '{trust_level="untrusted"}'))


def _without_our_tools(own: dict[str, Any]) -> str:
    """Parley's MCP tools run outside the sandbox, under whatever name the user has given them."""
    # Codex refuses an entry with no command, so this one is whole even if set-up has made none.
    servers = {MCP_NAME: '{command="parley",enabled=false}'}
    for name, server in table(own, "mcp_servers").items():
        if name == MCP_NAME or " ".join(MCP_ARGUMENTS) in " ".join(strings(at(server, "args"))):
            servers[name] = "{enabled=false}"
    return _table("mcp_servers", servers)


def _table(name: str, entries: dict[str, str]) -> str:
    """Inline, since Codex splits a key of `--config` at every dot."""
    return f"{name}={{{','.join(f'{_quoted(key)}={value}' for key, value in entries.items())}}}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def outcome(code: int | None, stdout: bytes, stderr: bytes) -> Outcome:
    found = Outcome(None, answer="")
    completed, error = False, None
    outputs = []
    for event in objects(stdout):
        match event:
            case {"type": "thread.started", "thread_id": str(thread)}:
                # `resume` takes any other word for a name, and silently starts a new thread.
                if THREAD_ID.fullmatch(thread):
                    found = found._replace(thread=thread)
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                found = found._replace(answer=strict_schemas.answer(text))
            case {"type": "item.completed", "item": {"aggregated_output": str(output)}}:
                outputs.append(output)
            case {"type": "turn.completed"}:
                completed, found = True, _with_usage(found, event.get("usage"))
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                completed, error = False, message
            case {"type": "error", "message": str(message)}:  # Also for a retry that then works.
                error = message
    # If bubblewrap cannot start, no command runs, and the model answers without having looked.
    if outputs and all(each.startswith("bwrap: ") for each in outputs):
        detail = in_words(f"Its sandbox cannot start. {outputs[0]}")
        return found._replace(failure="unavailable", answer=None, detail=detail)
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
