"""An `opencode run` that reads or works in a tree, but is started outside it.

OpenCode imports the plugins of the directory that it starts in, whatever `--pure` and
OPENCODE_DISABLE_PROJECT_CONFIG say. So it starts in an empty one, and `one_shot.js` points its
tools at the tree.
"""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

from parley_client.harnesses.configuring import documents
from parley_client.harnesses.configuring.layers import merged, table
from parley_client.harnesses.one_shot import (
    OWN_CHOICE,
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
from parley_client.harnesses.pricing import total_cost
from parley_client.harnesses.table import BY_NAME

PROGRAM = BY_NAME["opencode"].program
CAPABILITIES = frozenset(
    {Capability.READ_ONLY, Capability.WRITES, Capability.COST, Capability.RESUME}
)
DEFAULT_MODEL = OWN_CHOICE
OWN_MODELS = "(?!)"  # None: it runs other makers' models.
MODEL_WARNINGS: dict[str, str] = {}

_PLUGIN = Path(__file__).with_suffix(".js")
CONFIG = "OPENCODE_CONFIG_CONTENT"
_READER = "parley-reader"
SESSION_ID = re.compile(r"ses_\w{1,80}", re.ASCII)
# It does not find the models of a provider that has no login, and then suggests the very same one.
_NO_LOGIN = re.compile(
    r"No providers are available|Model not found: [^/]+/(\S+)\. Did you mean: \1[,?]"
)
_SETTINGS = {
    # The first two run the project's programs, and no snapshot would hold the tree.
    "lsp": False,
    "formatter": False,
    "snapshot": False,
    "experimental": {"continue_loop_on_deny": True},  # Or a refusal ends the run with no answer.
    # The plugin adds the tools that read, so that it has none at all if the plugin fails.
    "agent": {_READER: {"mode": "primary", "permission": {"*": "deny"}}},
}


def confinement(writes: bool) -> str:
    return "" if writes else "only tools that read"


def with_plugin(env: Mapping[str, str], plugin: Path) -> dict[str, Any]:
    """The settings that `env` gives in CONFIG, and one more plugin."""
    theirs = documents.parse(CONFIG, env.get(CONFIG, ""), True)
    listed = theirs.get("plugin")
    return theirs | {"plugin": [*(listed if isinstance(listed, list) else []), plugin.as_uri()]}


def variables(question: Question) -> dict[str, str]:
    job = {
        "agent": _agent(question),
        "writes": question.writes,
        "tree": os.path.realpath(question.directory),
        "readable": [os.path.abspath(each) for each in question.readable],
    }
    return {
        CONFIG: json.dumps(merged([with_plugin(os.environ, _PLUGIN), _SETTINGS])),
        "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
        "OPENCODE_PURE": "0",  # It would keep our plugin out.
        "PARLEY_ONE_SHOT": json.dumps(job),  # It also turns off the plugin that wakes OpenCode.
    }


def arguments(question: Question) -> list[str]:
    return [
        PROGRAM,
        "run",
        "--format=json",
        *("--print-logs", "--log-level=ERROR"),  # The cause of some errors is told nowhere else.
        f"--dir={_start()}",
        f"--agent={_agent(question)}",
        "--title=Parley",  # Or a model is paid to write one.
        *([] if question.model == OWN_CHOICE else [f"--model={question.model}"]),
        *([f"--session={question.thread}"] if question.thread else []),
    ]


def _agent(question: Question) -> str:
    return "build" if question.writes else _READER


def _start() -> Path:
    """Not the call's scratch: a thread goes on where it began, and /tmp is anyone's to write."""
    path = platformdirs.user_state_path("parley", False) / "opencode"
    with suppress(OSError):  # OpenCode then says that it cannot go there.
        path.mkdir(0o700, parents=True, exist_ok=True)
    return path


def outcome(code: int | None, stdout: bytes, stderr: bytes) -> Outcome:
    thread, error = None, None
    steps: list[dict[str, Any]] = []
    texts: list[str] = []
    for event in objects(stdout):
        if SESSION_ID.fullmatch(name := str(event.get("sessionID"))):
            thread = name
        match event:
            case {"type": "step_start"}:  # It goes on after some errors, such as a full context.
                texts, error = [], None
            case {"type": "text", "part": {"text": str(text)}}:
                texts.append(text)
            case {"type": "step_finish", "part": dict(step)}:
                steps.append(step)
            case {"type": "error", "error": dict(found)}:
                error = error or found  # The first names the cause.
    spent = _spent(steps)._replace(thread=thread)
    reason = steps[-1].get("reason") if steps else None
    if error:
        failure, words = _failure(error, stderr)
        return spent._replace(failure=failure, detail=in_words(f"{PROGRAM}: {words}"))
    if reason == "length":
        return spent._replace(failure="no_answer", detail="The model reached its output limit.")
    if code not in (0, 1) or reason != "stop":  # It exits with 1 after an error that it got over.
        plain = re.sub(rb"\x1b\[\d+m", b"", stderr)  # It uses colours on a pipe too.
        return spent._replace(failure="crash", detail=ending(PROGRAM, code, plain))
    return spent._replace(answer="\n".join(texts))


def _spent(steps: list[dict[str, Any]]) -> Outcome:
    usages = [table(each.get("tokens")) for each in steps]
    cached = sum(tokens(each.get("cache"), "read", "write") for each in usages)
    return Outcome(
        None,
        input_tokens=cached + sum(tokens(each, "input") for each in usages),
        output_tokens=sum(tokens(each, "output", "reasoning") for each in usages),
        cost=total_cost(each.get("cost") for each in steps),
        this_run_only=True,
    )


def _failure(error: dict[str, Any], stderr: bytes) -> tuple[Failure, str]:
    name, data = error.get("name"), table(error.get("data"))
    words = _logged(data.get("ref"), stderr) or str(data.get("message") or name)
    if name == "ProviderAuthError" or _NO_LOGIN.match(words):
        return "login", f"{words.removesuffix('.')}. Log in with `opencode auth login`."
    failure = failure_of(words, data.get("statusCode"))
    if failure == "crash" and name == "LongWait":  # From our plugin.
        return "rate_limit", words
    return "outage" if failure == "crash" and data.get("isRetryable") else failure, words


def _logged(reference: object, stderr: bytes) -> str:
    """The cause of an "Unexpected server error", such as an unknown model."""
    line = rf'ref={re.escape(str(reference))} error="(?:\w+Error: )?((?:[^"\\]|\\.)*)'
    found = re.search(line, stderr.decode("utf-8", "replace"))
    return found[1] if found else ""
