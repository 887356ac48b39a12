"""A `copilot` that reads or works unattended, and trusts nothing in its directory.

In a trusted folder Copilot runs the tree's hooks and MCP servers, and no flag stops that. A
worktree has the trust of its repository. So each call gets a home of its own, which has the user's
settings and login but trusts no folder.
"""

import json
import re
from pathlib import Path

import platformdirs

from parley_client.harnesses.configuring import files
from parley_client.harnesses.configuring.layers import Reader
from parley_client.harnesses.copilot import settings, setup
from parley_client.harnesses.copilot.launch import SESSION_ID
from parley_client.harnesses.one_shot import (
    OWN_CHOICE,
    Capability,
    Failure,
    Outcome,
    Question,
    ending,
    failure_of,
    in_words,
    model_option,
    objects,
)
from parley_client.harnesses.table import BY_NAME

PROGRAM = BY_NAME["copilot"].program
CAPABILITIES = frozenset({Capability.READ_ONLY, Capability.WRITES, Capability.RESUME})
DEFAULT_MODEL = OWN_CHOICE
OWN_MODELS = "(?!)"  # None: it runs other makers' models.
MODEL_WARNINGS: dict[str, str] = {}
COPIES_LOGIN = True  # Into the scratch directory: config.json may hold a token.

# Its check of paths is no sandbox, and would refuse a command as plain as `/usr/bin/make`.
_WORKING = ("--allow-all-tools", "--allow-all-paths")
_READING = (
    "--available-tools=view,grep,glob",
    "--no-custom-instructions",  # A worker may have written AGENTS.md.
    "--disallow-temp-dir",  # Its home is there.
)
# Each of these would trust the tree after all.
_TRUSTING = (
    "COPILOT_ALLOW_ALL",
    "GITHUB_COPILOT_PROMPT_MODE_EXTENSIONS",
    "GITHUB_COPILOT_PROMPT_MODE_REPO_HOOKS",
    "GITHUB_COPILOT_PROMPT_MODE_WORKSPACE_MCP",
)
# Of the user's home: their providers, the hooks that guard their commands, their instructions.
_LINKED = ("providers.json", "hooks", "copilot-instructions.md", "instructions")
_BY_TYPE: dict[str, Failure] = {"authentication": "login", "quota": "billing"}
_NO_LOGIN = "No authentication information found"
_NO_MODEL = re.compile(r'Model ".*" .*is not available')


def confinement(writes: bool) -> str:
    return "" if writes else "only tools that read"


def variables(question: Question) -> dict[str, str]:
    return dict.fromkeys(_TRUSTING, "false") | {"COPILOT_HOME": str(_own_home(question))}


def _own_home(question: Question) -> Path:
    if question.scratch is None:
        raise ValueError("The question has no scratch directory")
    (home := question.scratch / "copilot").mkdir(0o700)
    for name in ("config.json", "settings.json"):
        data = Reader().layer(setup.path_of(name), comments=True).data
        for key in (settings.TRUSTED, "trusted_folders"):  # The second is an earlier version's.
            data.pop(key, None)
        files.write(str(home / name), json.dumps(data).encode())
    for name in _LINKED:
        if (theirs := Path(setup.path_of(name))).exists():
            (home / name).symlink_to(theirs)
    threads = platformdirs.user_state_path("parley", False) / "copilot"
    threads.mkdir(0o700, parents=True, exist_ok=True)
    (home / "session-state").symlink_to(threads)
    return home


def arguments(question: Question) -> list[str]:
    return [
        PROGRAM,
        "--output-format=json",
        "--no-ask-user",
        "--no-auto-update",
        "--disable-builtin-mcps",
        *(_WORKING if question.writes else _READING),
        *(f"--add-dir={each}" for each in question.readable),
        *model_option(question),
        *([f"--resume={question.thread}"] if question.thread else []),
    ]


def outcome(code: int | None, stdout: bytes, stderr: bytes) -> Outcome:
    thread, answer, error = None, None, None
    for event in objects(stdout):
        match event:
            case {"agentId": str()}:  # A subagent's.
                pass
            case {"type": "assistant.message", "data": {"content": str(text), **rest}}:
                answer, error = None if rest.get("toolRequests") else text, None
            case {"type": "session.error", "data": dict(found)}:
                error = found
            case {"type": "result", "sessionId": str(name)} if SESSION_ID.fullmatch(name):
                thread = name
    if error:
        words = str(error.get("message") or "")
        failure = _BY_TYPE.get(str(error.get("errorType")))
        failure = failure or failure_of(words, error.get("statusCode"))
        return Outcome(failure, in_words(f"{PROGRAM}: {words}"), thread=thread)
    if code == 0 and answer is not None:
        return Outcome(None, answer=answer, thread=thread)
    words = stderr[-4000:].decode("utf-8", "replace")
    if _NO_LOGIN in words:
        return Outcome("login", f"{PROGRAM}: {_NO_LOGIN}. Run: copilot login")
    if refusal := _NO_MODEL.search(words):
        return Outcome("model", in_words(f"{PROGRAM}: {refusal[0]}"))
    return Outcome("crash", ending(PROGRAM, code, stderr), thread=thread)
