"""A fresh, read-only `claude -p` that answers with a JSON object."""

import json
import math
import os

from parley_client.harnesses.claude import setup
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

PROGRAM = BY_NAME["claude"].program
CAPABILITIES = frozenset({Capability.READ_ONLY, Capability.SCHEMA, Capability.COST})
DEFAULT_MODEL = "fable"
OWN_MODELS = r"(claude|fable|opus|sonnet|haiku)\b"

_BY_SUBTYPE: dict[str, Failure] = {
    "error_max_budget_usd": "budget",
    "error_max_structured_output_retries": "no_answer",
}
_INPUT = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")

MODEL_WARNINGS: dict[str, str] = {}


def confinement(writes: bool) -> str:
    return "only tools that read"


def variables(question: Question) -> dict[str, str]:
    return {}


def arguments(question: Question) -> list[str]:
    settings = setup.settings_path()
    return [
        PROGRAM,
        "-p",
        "--output-format=json",
        f"--json-schema={json.dumps(question.schema)}",
        f"--model={question.model}",
        "--tools=Read,Glob,Grep",
        "--permission-mode=dontAsk",
        "--safe-mode",  # No hooks, MCP servers or CLAUDE.md, which a worker may have written.
        "--restricted",  # No inbox: a message would start a second turn, whose answer wins.
        # That also ignores every settings file, and the user's may name the provider and its key.
        *([f"--settings={settings}"] if os.path.isfile(settings) else []),
        "--no-session-persistence",
        *(f"--add-dir={each}" for each in question.readable),
        *([] if question.budget is None else [f"--max-budget-usd={question.budget}"]),
    ]


def outcome(code: int | None, stdout: bytes, stderr: bytes) -> Outcome:
    results = [each for each in objects(stdout) if each.get("type") == "result"]
    if len(results) != 1:
        several = f"{PROGRAM} gave {len(results)} results."
        return Outcome("crash", several if results else ending(PROGRAM, code, stderr))
    [result] = results
    cost = result.get("total_cost_usd")
    spent = Outcome(
        None,
        input_tokens=tokens(result.get("usage"), *_INPUT),
        output_tokens=tokens(result.get("usage"), "output_tokens"),
        cost=cost if isinstance(cost, int | float) and 0 <= cost < math.inf else None,
    )
    subtype = str(result.get("subtype"))
    # An API error has the subtype "success" too.
    if code != 0 or subtype != "success" or result.get("is_error") is not False:
        errors = result.get("errors")
        words = "; ".join(map(str, errors)) if isinstance(errors, list) else result.get("result")
        failure = _BY_SUBTYPE.get(subtype) or failure_of(words, result.get("api_error_status"))
        return spent._replace(
            failure=failure, detail=in_words(words or ending(PROGRAM, code, stderr))
        )
    if not isinstance(answer := result.get("structured_output"), dict):
        return spent._replace(failure="no_answer", detail=f"{PROGRAM} gave no structured answer.")
    return spent._replace(answer=answer)
