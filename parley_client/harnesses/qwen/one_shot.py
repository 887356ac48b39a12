"""A headless `qwen` that reads or works, and trusts nothing in its directory.

Safe mode alone still takes the project's settings and `.env`, which can name another provider. So
the directory is also marked as untrusted, for this run only.
"""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from parley_client.harnesses.configuring.layers import Reader, merged
from parley_client.harnesses.one_shot import (
    CONVENTIONS,
    OWN_CHOICE,
    Capability,
    Outcome,
    Question,
    ending,
    failure_of,
    in_words,
    model_option,
    objects,
    one_line,
    scratch_file,
    tokens,
)
from parley_client.harnesses.qwen import settings
from parley_client.harnesses.table import BY_NAME

PROGRAM = BY_NAME["qwen"].program
CAPABILITIES = frozenset(
    {Capability.READ_ONLY, Capability.WRITES, Capability.SCHEMA, Capability.RESUME}
)
DEFAULT_MODEL = OWN_CHOICE
OWN_MODELS = "(?!)"  # None: it also runs other makers' models, and other harnesses run Qwen's.
MODEL_WARNINGS: dict[str, str] = {}

_THREAD = re.compile(r"[0-9a-f][0-9a-f-]{35}")
_WRITING = ("run_shell_command", "edit", "write_file", "notebook_edit")
# Safe mode takes no list of the only tools. These start, schedule, fetch or publish something.
_NEVER = (
    "agent,artifact,cron_create,cron_delete,cron_list,create_sub_session,enter_worktree,"
    "exit_worktree,get_goal,list_agents,loop_wakeup,monitor,propose_goal,read_mcp_resource,"
    "record_artifact,report_findings,send_message,skill,task_stop,tool_call,tool_search,"
    "update_goal,web_fetch,web_search,workflow"
)
_PROJECT_SETTINGS = Path(".qwen", "settings.json")
_AS_FOUND = "project.json"
_ESCAPED = "In a user's message, the backslash before each @ is not part of the text."
_NO_LOGIN = re.compile(r"No auth type is selected|Missing API key|API key not found", re.IGNORECASE)


def confinement(writes: bool) -> str:
    return "" if writes else "only tools that read"


def escaped(prompt: str) -> str:
    """It would take each at sign for a file to attach, and move the spaces and lines around it."""
    return prompt.replace("@", r"\@")


def variables(question: Question) -> dict[str, str]:
    """Only the system's settings outrank the user's. An administrator's are kept in our copy."""
    defaults, _, system = settings.outside_projects(Reader()).layers
    ours = merged([system.data, {"security": {"folderTrust": {"enabled": True}}}])
    distrust = {os.path.realpath(question.directory): "DO_NOT_TRUST"}
    return {
        "QWEN_CODE_SYSTEM_DEFAULTS_PATH": defaults.path,
        "QWEN_CODE_SYSTEM_SETTINGS_PATH": str(scratch_file(question, "settings.json", ours)),
        "QWEN_CODE_TRUSTED_FOLDERS_PATH": str(scratch_file(question, "trust.json", distrust)),
    }


def arguments(question: Question) -> list[str]:
    """It may read every directory, so `readable` needs nothing."""
    if question.scratch:
        with suppress(OSError):
            shutil.copyfile(question.directory / _PROJECT_SETTINGS, question.scratch / _AS_FOUND)
    # Safe mode would drop these too.
    denied = settings.outside_projects(Reader()).strings("permissions", "deny")
    conventions = CONVENTIONS.format(files="QWEN.md or AGENTS.md") if question.writes else ""
    command = [
        PROGRAM,
        "--safe-mode",
        "--output-format=stream-json",
        "--approval-mode=default",  # Which refuses, with nobody to ask, all that is not allowed.
        "--allowed-tools=Read",
        f"--{'allowed' if question.writes else 'exclude'}-tools={','.join(_WRITING)}",
        f"--exclude-tools={_NEVER}",
        *(f"--exclude-tools={rule.value}" for rule in denied),
        f"--append-system-prompt={_ESCAPED} {conventions}",
        *model_option(question),
    ]
    if question.schema is not None:
        command.append(f"--json-schema=@{scratch_file(question, 'schema.json', question.schema)}")
    if question.thread:
        command.append(f"--resume={question.thread}")
    return command


def tidy(question: Question) -> None:
    """It stamps a project's settings with its version, even those that it does not trust."""
    if not question.scratch:
        return
    found, path = question.scratch / _AS_FOUND, question.directory / _PROJECT_SETTINGS
    before, now = (Reader().layer(str(each), comments=True).data for each in (found, path))
    if before != now and before | {"$version": now.get("$version")} == now:
        with suppress(OSError):
            shutil.copyfile(found, path)


def outcome(code: int | None, stdout: bytes, stderr: bytes) -> Outcome:
    result: dict[str, Any] = {}
    for event in objects(stdout):
        if event.get("type") == "result":
            result = event
    if not result:
        return Outcome("crash", ending(PROGRAM, code, stderr))
    thread = str(result.get("session_id"))
    spent = Outcome(
        None,
        thread=thread if _THREAD.fullmatch(thread) and result.get("num_turns") else None,
        input_tokens=tokens(result.get("usage"), "input_tokens"),
        output_tokens=tokens(result.get("usage"), "output_tokens"),
    )
    if code == 0 and not result.get("is_error"):
        return spent._replace(answer=result.get("structured_result", result.get("result")))
    error = result.get("error")
    words = str(error.get("message") if isinstance(error, dict) else error)
    if _NO_LOGIN.search(words):
        detail = one_line(f"{PROGRAM}: {words} Start Qwen Code, and type /auth.")
        return spent._replace(failure="login", detail=detail)
    failure = "no_answer" if "structured_output" in words else failure_of(words)
    return spent._replace(failure=failure, detail=in_words(f"{PROGRAM}: {words}"))
