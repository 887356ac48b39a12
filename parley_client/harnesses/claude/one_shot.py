"""`claude -p`: a reader that has only tools that read, or a worker in Claude Code's sandbox."""

import json
import math
import os
import re
from pathlib import Path
from typing import Any

from parley_client.harnesses.claude import sandbox, setup
from parley_client.harnesses.configuring.layers import Reader, at, strings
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

PROGRAM = BY_NAME["claude"].program
# Its sandbox needs programs that a machine may lack: see `confinement`.
CAPABILITIES = frozenset(Capability) - {Capability.CONFINED_WRITES}
DEFAULT_MODEL = "fable"
OWN_MODELS = r"(claude|fable|opus|sonnet|haiku)\b"
MODEL_WARNINGS = {"fable": "Claude Code may bill fable to usage credits, and does not ask first."}

_READING = ("Read", "Glob", "Grep")
_WRITING = ("Edit", "Write", "Bash")
# It then gives up on a dead network in about 40 s. Its own ten tries take minutes.
_RETRIES = "6"
_BY_SUBTYPE: dict[str, Failure] = {
    "error_max_budget_usd": "budget",
    "error_max_structured_output_retries": "no_answer",
}
_NO_SANDBOX = re.compile(rb"(sandbox required but unavailable|Sandboxed commands can't run).*")
_SESSION_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_INPUT = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_THREADS_INPUT = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


def confinement(writes: bool) -> str:
    if not writes:
        return "only tools that read"
    return "Claude Code's sandbox" if sandbox.can_confine() else ""


def variables(question: Question) -> dict[str, str]:
    added = {"CLAUDE_CODE_MAX_RETRIES": os.environ.get("CLAUDE_CODE_MAX_RETRIES", _RETRIES)}
    if question.writes and question.scratch:
        added |= sandbox.variables(question.scratch)
    return added


def arguments(question: Question) -> list[str]:
    return [
        PROGRAM,
        "-p",
        "--output-format=json",
        *([] if question.schema is None else [f"--json-schema={json.dumps(question.schema)}"]),
        *model_option(question),
        "--permission-mode=dontAsk",
        "--safe-mode",  # No hooks, MCP servers or CLAUDE.md, which a worker may have written.
        # No inbox: a message would start a second turn, whose answer wins. It also keeps the file
        # tools to the directory, and ignores the project's settings and the user's.
        "--restricted",
        *(_as_worker(question) if question.writes else _as_reader(question)),
        *([] if question.budget is None else [f"--max-budget-usd={question.budget}"]),
    ]


def _as_reader(question: Question) -> list[str]:
    settings = setup.settings_path()  # They may name the provider and its key.
    return [
        f"--tools={','.join(_READING)}",
        *([f"--settings={settings}"] if os.path.isfile(settings) else []),
        "--no-session-persistence",
        *(f"--add-dir={each}" for each in question.readable),
    ]


def _as_worker(question: Question) -> list[str]:
    """Its commands can read anywhere. `--add-dir` would make a directory writable too."""
    return [
        f"--tools={','.join(_READING + _WRITING)}",
        f"--settings={scratch_file(question, 'settings.json', _workers_settings(question))}",
        f"--append-system-prompt={CONVENTIONS.format(files='CLAUDE.md or AGENTS.md')}",
        *([f"--resume={question.thread}"] if question.thread else []),
    ]


def _workers_settings(question: Question) -> dict[str, Any]:
    """The user's, without anything that they allow.

    Claude Code silently ignores settings that it finds invalid. The permission to write is
    therefore here, and not in a flag: it goes when the sandbox goes.
    """
    own = Reader().layer(setup.settings_path()).data
    directory = question.directory.resolve()
    resolved = (Path(each).resolve() for each in question.guarded)
    guarded = [each for each in resolved if not directory.is_relative_to(each)]
    denied = strings(at(own, "permissions", "deny"))
    for each in guarded:
        if each.is_relative_to(directory):  # As a store may be.
            literal = re.sub(r"[][*?()\\]", r"\\\g<0>", str(each))
            denied.append(f"Edit(/{literal}/**)")
    confined = sandbox.can_confine()
    return own | {
        "permissions": {"allow": _WRITING, "deny": denied},
        "sandbox": sandbox.around(directory, guarded, own) if confined else {"enabled": False},
    }


def tidy(question: Question) -> None:
    if question.writes:
        sandbox.remove_leftovers(question.directory)


def outcome(code: int | None, stdout: bytes, stderr: bytes) -> Outcome:
    results = [each for each in objects(stdout) if each.get("type") == "result"]
    spent = _spent(results[0]) if len(results) == 1 else Outcome(None)
    if refusal := _NO_SANDBOX.search(stderr):
        detail = in_words(refusal[0].decode(errors="replace"))
        return spent._replace(failure="unavailable", detail=detail)
    if len(results) != 1:
        several = f"{PROGRAM} gave {len(results)} results."
        return Outcome("crash", several if results else ending(PROGRAM, code, stderr))
    [result] = results
    subtype = str(result.get("subtype"))
    # An API error has the subtype "success" too.
    if code != 0 or subtype != "success" or result.get("is_error") is not False:
        errors = result.get("errors")
        words = "; ".join(map(str, errors)) if isinstance(errors, list) else result.get("result")
        # Otherwise the words may be the model's, which say nothing of the provider.
        is_refusal = subtype == "success" and result.get("is_error") is True
        refused = failure_of(words, result.get("api_error_status")) if is_refusal else "crash"
        detail = in_words(words or ending(PROGRAM, code, stderr))
        return spent._replace(failure=_BY_SUBTYPE.get(subtype, refused), detail=detail)
    match result:
        case {"structured_output": dict(answer)}:
            return spent._replace(answer=answer)
        case {"result": str(text)}:
            return spent._replace(answer=text)
    return spent._replace(failure="no_answer", detail=f"{PROGRAM} gave no answer.")


def _spent(result: dict[str, Any]) -> Outcome:
    """`modelUsage` and the cost are the whole thread's, and `usage` is only this run's."""
    cost, thread = result.get("total_cost_usd"), str(result.get("session_id"))
    by_model = result.get("modelUsage")
    usages = list(by_model.values()) if isinstance(by_model, dict) else []

    def count(whole: tuple[str, ...], last: tuple[str, ...]) -> int:
        return sum(tokens(each, *whole) for each in usages) or tokens(result.get("usage"), *last)

    return Outcome(
        None,
        thread=thread if _SESSION_ID.fullmatch(thread) else None,
        input_tokens=count(_THREADS_INPUT, _INPUT),
        output_tokens=count(("outputTokens",), ("output_tokens",)),
        cost=cost if isinstance(cost, int | float) and 0 <= cost < math.inf else None,
    )
