"""A `pi -p` that reads or works, and trusts nothing in its directory."""

import os
import re
from typing import Any

from parley_client.harnesses.one_shot import (
    OWN_CHOICE,
    Capability,
    Outcome,
    Question,
    ending,
    failure_of,
    in_words,
    objects,
    one_line,
    tokens,
)
from parley_client.harnesses.pi import setup
from parley_client.harnesses.pricing import total_cost
from parley_client.harnesses.table import BY_NAME

PROGRAM = BY_NAME["pi"].program
CAPABILITIES = frozenset(
    {Capability.READ_ONLY, Capability.WRITES, Capability.COST, Capability.RESUME}
)
DEFAULT_MODEL = OWN_CHOICE
OWN_MODELS = "(?!)"  # None: it runs other makers' models.
MODEL_WARNINGS: dict[str, str] = {}

# `--session` takes a word with a slash or a dot for a file.
_THREAD = re.compile(r"[0-9a-f][0-9a-f-]{35}")
_READING = (
    *("--tools", "read,grep,find,ls"),
    *("--exclude-tools", "mcp__*"),  # `--tools` leaves these. An older Pi has no `--no-mcp`.
    "--no-context-files",  # A worker may have written AGENTS.md.
)
_NO_MODEL = re.compile(r'Error: (Model ".*" (not found|is ambiguous).*|Unknown provider.*)')
_NO_LOGIN = re.compile(r"No API key found for [\w -]+|No models? (available|selected)")
_CUT_SHORT = re.compile(r"terminated|.*ended (without|before)", re.IGNORECASE)


def confinement(writes: bool) -> str:
    return "" if writes else "only tools that read"


def variables(question: Question) -> dict[str, str]:
    """Only our extension is off: the user's may hold their provider, or guard their commands."""
    return {"PARLEY_ONE_SHOT": "1"}


def arguments(question: Question) -> list[str]:
    """Its tools can reach every directory, so `readable` needs nothing."""
    return [
        PROGRAM,
        "--print",
        *("--mode", "json"),
        "--no-approve",  # Even if the user trusts the project.
        # Pi takes this from a project that it does not trust. It also keeps `pi -c` the user's.
        *("--session-dir", os.path.join(setup.directory(), "sessions", "parley")),
        *([] if question.writes else _READING),
        *([] if question.model == OWN_CHOICE else ["--model", question.model]),
        *(["--session", question.thread] if question.thread else []),
    ]


def outcome(code: int | None, stdout: bytes, stderr: bytes) -> Outcome:
    thread = None
    streamed: list[dict[str, Any]] = []
    listed: list[dict[str, Any]] = []
    for event in objects(stdout):
        match event:
            case {"type": "session", "id": str(name)} if _THREAD.fullmatch(name):
                thread = name
            case {"type": "message_end", "message": message}:
                streamed += _responses([message])
            case {"type": "agent_end", "messages": list(messages)}:
                listed += _responses(messages)
    # A long output loses its middle, and a run that is stopped lists nothing.
    responses = max(streamed, listed, key=len)
    if not responses:  # Then Pi has saved no session either.
        return _unstarted(code, stderr)
    spent, last = _spent(responses)._replace(thread=thread), responses[-1]
    if last.get("stopReason") == "error":  # It exits with 0 all the same.
        words = str(last.get("errorMessage") or "")
        failure = "outage" if _CUT_SHORT.match(words) else failure_of(words)
        return spent._replace(failure=failure, detail=in_words(f"{PROGRAM}: {words}"))
    if code == 0 and last.get("stopReason") == "length":
        return spent._replace(failure="no_answer", detail="The model reached its output limit.")
    if code != 0 or last.get("stopReason") != "stop":
        return spent._replace(failure="crash", detail=ending(PROGRAM, code, stderr))
    return spent._replace(answer=_text(last.get("content")))


def _responses(messages: list[Any]) -> list[dict[str, Any]]:
    return [each for each in messages if isinstance(each, dict) and each.get("role") == "assistant"]


def _spent(responses: list[dict[str, Any]]) -> Outcome:
    usages = [each["usage"] for each in responses if isinstance(each.get("usage"), dict)]
    costs = [each["cost"] for each in usages if isinstance(each.get("cost"), dict)]
    return Outcome(
        None,
        input_tokens=sum(tokens(each, "input", "cacheRead", "cacheWrite") for each in usages),
        output_tokens=sum(tokens(each, "output") for each in usages),
        cost=total_cost(each.get("total") for each in costs),
        this_run_only=True,
    )


def _unstarted(code: int | None, stderr: bytes) -> Outcome:
    words = stderr[-4000:].decode("utf-8", "replace")
    if found := _NO_MODEL.search(words):
        return Outcome("model", one_line(f"{PROGRAM}: {found[1]}"))
    if found := _NO_LOGIN.search(words):
        return Outcome("login", one_line(f"{PROGRAM}: {found[0]}. Start Pi, and type /login."))
    return Outcome("crash", ending(PROGRAM, code, stderr))


def _text(content: Any) -> str:
    parts = [each for each in content if isinstance(each, dict)] if type(content) is list else []
    return "\n".join(str(each.get("text", "")) for each in parts if each.get("type") == "text")
