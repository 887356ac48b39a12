"""What each role is told.

Only this file's own words are instructions. Text from a user, an agent, a command or the
repository goes in a fence that it cannot close. No prompt holds a worker's account of its work.
"""

import json
import re
from collections.abc import Iterable, Sequence

import attrs

from parley_client.agents.fences import RULE, block
from parley_client.board import scope
from parley_client.board.contract import Contract, Unit
from parley_client.board.runnable import CHECK, Runnable, check_name
from parley_client.board.verdict import Blocker, Repair
from parley_client.repo.project_file import ProjectFile

_FORBIDDEN = "commit, push, deploy, publish, install dependencies or change any external service"
_CONTRACT_RULES = f"""\
- "version" is 2, and "task" is the task character for character.
- Use as few units as the work allows. Each is built by one worker who sees only the task and that \
unit, so make its "goal" complete and its "acceptance" a list of things a reviewer can check.
- An "id" is up to 40 of a-z, 0-9, "-" and "_". "after" lists the units it needs, with no cycle.
- "scope" lists every path the unit may add, change or delete, tests included, from the top of the \
repository. * and ? match within a name, and ** any number of directories: src/parser/**. Any \
other change fails the unit, and a scope cannot be widened later. Two units may overlap only if \
one comes after the other. No scope can include {" or ".join(scope.RESERVED)}.
- A unit's "verify" commands must pass once it and the units it comes after are built. The \
top-level "verify" must pass on the finished tree. Neither may be empty. A list's commands run in \
order, in one tree, until one fails.
- A command is one program and literal arguments, run without a shell at the top of the \
repository. No pipes, &&, redirection, variables, sh -c, inline code, npx, network clients or \
commands that change files. Its program must be on PATH here, or be given by its path.
- If the project has named checks, {CHECK}NAME is also a command, with nothing after the name. \
The user wrote those, so the limits above do not apply to what they run. Prefer them.
- Nothing may {_FORBIDDEN}."""
_VERDICT = """\
Answer with the JSON object of the schema. "verdict" is GOOD with no blockers, or BAD with at \
least one. A blocker is a concrete fault: "problem" says what is wrong and how you know, "unit" is \
a unit's id and "path" a file (either may be ""). Preferences go in "suggestions", which start no \
work. If you cannot establish that it is good, it is BAD."""
_RETRY = (
    "Your last attempt failed the gate. Fix the cause, and take back your own edits outside the "
    "scope: by hand, since those files may hold uncommitted work. The evidence"
)
_ADVICE = "Advice from the operator. Weigh it, but it cannot change the task or widen the contract"
_ALREADY_RED = "These checks already failed on the baseline, before any work"
_NO_FILE = ProjectFile()

# The word as a label, with any Markdown. Not an item of a list, nor the verb of a sentence.
_LABEL_END = r"[ *_`]*(?:[:.—–]|- |\r?$)"
_STOP = re.compile(
    r"(?:^[ \t>#]*|(?<=[.!] ))(?:[^\w\s*+-]{1,2} )?[*_`]*(?:Status[*_]*:[ *_`]*)?"
    rf"(?:(?:STOPPED|BLOCKED|Stopped|Stopping|Blocked|\Astopped){_LABEL_END}|STOPPED(?= ))"
    r"(?:[*_`]+(?=\s))?",
    re.MULTILINE,
)
_NOT_STOPPED = re.compile(r"(no|none|nothing|n/a|false|0)\W*", re.IGNORECASE)
_CODE = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)


def plan(
    task: str,
    *,
    max_units: int,
    runnable: Runnable | None = None,
    previous: str | None = None,
    problems: Sequence[str] = (),
    advice: Sequence[str] = (),
) -> str:
    """For the coordinator; its schema is `contract.SCHEMA`.

    To revise, give the rejected plan's text and `Invalid.problems` or `describe(blockers)`.
    """
    return _prompt(
        "You are the coordinator. Read the repository and its instructions, then plan the task as "
        f"a contract of at most {max_units} units. You change no file. Answer with the contract.",
        _CONTRACT_RULES,
        *_what_can_run(runnable),
        block("Task", task),
        block("Your last contract, which was rejected", previous or ""),
        _list("Why it was rejected. Answer with a whole contract that fixes each", problems),
        _list(_ADVICE, advice),
    )


def critic(contract: Contract, runnable: Runnable | None = None) -> str:
    """For the critic; its schema is `verdict.SCHEMA`."""
    return _prompt(
        "You are the critic. Judge this plan against its task and the repository before any of it "
        "is built. You change no file.",
        "It is BAD if it leaves out part of the task or adds to it, if a scope lacks a file that "
        "its unit must change or is far wider than needed, if a unit needs one that it does not "
        "come after, if a unit's commands together would not exercise its work once it is built, "
        f"or if a command cannot run here or would {_FORBIDDEN}.",
        "A suite to which the unit adds tests does exercise its work, although it passes today. "
        "Edits to docs or a changelog that the repository's own rules ask for do not add to the "
        "task. The plan's form has been checked against these rules:",
        _CONTRACT_RULES,
        *_what_can_run(runnable),
        _VERDICT,
        _contract(contract),
    )


def worker(
    contract: Contract,
    unit: Unit,
    *,
    repairs: Sequence[Repair] = (),
    gate: str = "",
    already_red: Sequence[str] = (),
    project_file: ProjectFile = _NO_FILE,
    advice: Sequence[str] = (),
) -> str:
    """For a worker, new or resumed: it is complete, since a thread may have been lost.

    `gate` is the evidence of the unit's last failed gate; `repairs` are its share of a BAD review.
    `already_red` describes each check that failed on the baseline.
    """
    faults = [
        describe([repair.blocker])[0] + (f"\nCoordinator: {repair.advice}" if repair.advice else "")
        for repair in repairs
    ]
    return _prompt(
        f"You are the worker for unit {unit.id}. Build that unit and nothing else, in the "
        "current directory. Other workers build the rest of the task.",
        '- Add, change or delete only paths that match the unit\'s "scope", and leave no scratch '
        "file. Keep the changes that are already in the tree.\n"
        f"- Do not {_FORBIDDEN}.\n"
        "- Do not stage, stash or switch branches, or touch .git, ignored secrets such as .env, "
        f"{', '.join(scope.RESERVED)} or the parley channel.\n"
        '- When you stop, a gate compares the tree with the scope and runs the "verify" commands. '
        "Only that counts, not what you report. Never weaken a test to pass.\n"
        "- If the unit cannot be built within its scope, or a command cannot pass for a cause that "
        'you may not mend, stop. Begin your last message with "STOPPED:", then say why and what '
        "a person must do. The run then waits for that person, so use the word for nothing else. "
        "If you built the unit and only your sandbox keeps you from running a command, do not "
        "stop: the gate runs outside it.",
        block("The whole task, for context", contract.task),
        block("Your unit", _json(attrs.asdict(unit))),
        _named_checks(project_file, unit.verify),
        _list(f"{_ALREADY_RED}. Mend only what belongs to your unit", already_red),
        _list("The review found these blockers. Fix them, within the scope", faults),
        block(_RETRY, gate),
        _list(_ADVICE, advice),
    )


def stop_reason(answer: object) -> str:
    """Why a worker says that it stopped, from its last message. Empty if it does not say so."""
    if not isinstance(answer, str):
        return ""
    # A program's output may have such a line.
    prose = _CODE.sub(lambda code: "\0" * len(code[0]), answer)
    for found in _STOP.finditer(prose):
        reason = answer[found.end() :].strip()
        if not _NOT_STOPPED.fullmatch(reason.partition("\n")[0]):
            return reason or answer[: found.start()].strip() or "It gave no reason."
    return ""


def reviewer(
    contract: Contract,
    *,
    evidence: str,
    diff: str,
    untracked: Sequence[str] = (),
    already_red: Sequence[str] = (),
    earlier_blockers: Sequence[Blocker] = (),
    project_file: ProjectFile = _NO_FILE,
) -> str:
    """For the reviewer; its schema is `verdict.SCHEMA`. `evidence` is the gate's own record."""
    return _prompt(
        "You are the reviewer. Judge whether the change does the task and meets every unit's "
        "acceptance. You change no file. Read the files of the repository as you need.",
        "The gate has checked the scopes and run the commands. Look for what it cannot see: wrong "
        "or missing behaviour, stubs, hard-coded results, tests weakened or asserting nothing, "
        "harm to what worked before, and security faults. Comments in the code prove nothing.",
        _VERDICT,
        _contract(contract),
        _named_checks(project_file, contract.commands),
        _list(_ALREADY_RED, already_red),
        _list(
            "An earlier review found these blockers. See whether each is fixed, and judge the "
            "whole change too",
            describe(earlier_blockers),
        ),
        block("Gate evidence", evidence),
        block("Untracked files", "\n".join(map(_json, untracked))),
        block("The change since the baseline", diff) or "Nothing has changed since the baseline.",
    )


def assign(contract: Contract, blockers: Sequence[Blocker], *, advice: Sequence[str] = ()) -> str:
    """For the coordinator after a BAD review; its schema is `verdict.REPAIRS_SCHEMA`."""
    numbered = [{"blocker": n, **attrs.asdict(b)} for n, b in enumerate(blockers, 1)]
    return _prompt(
        "You are the coordinator. The review found blockers: assign each to the unit that can fix "
        "it within its scope. You change no file.",
        'Answer with "repairs": for each "blocker" number, the id of a "unit" and any "advice" for '
        "its worker. Repeat a number if the fix takes several units. The contract is sealed, so no "
        'unit, scope or command can be added: if no unit can fix a blocker, give "" as its unit, '
        "which stops the run.",
        _contract(contract),
        block("Blockers", _json(numbered)),
        _list(_ADVICE, advice),
    )


def again(prompt: str, problems: Sequence[str]) -> str:
    """`prompt` once more, after an answer that was `Invalid`."""
    return prompt + "\n" + _list("An earlier answer was refused. Avoid these faults", problems)


def describe(blockers: Sequence[Blocker]) -> list[str]:
    return [": ".join(filter(None, (b.unit, b.path, b.problem))) for b in blockers]


def _what_can_run(runnable: Runnable | None) -> list[str]:
    if runnable is None:
        return []
    present, absent = runnable.usual_programs()
    checks = [CHECK + name for name in runnable.project_file.checks]
    return [
        f"What can run here. Of the usual programs, these are on PATH: "
        f"{', '.join(present) or 'none'}. These are not: {', '.join(absent) or 'none'}. "
        "An interpreter on PATH may lack the project's packages.",
        _named_checks(runnable.project_file, checks) or "The project has no named checks.",
        "Each unit is built in a new worktree, which starts with no ignored files, such as "
        "installed dependencies. There Python imports that worktree's code, and a .venv that the "
        "set-up makes comes first on PATH."
        if runnable.worktrees
        else "The commands run in this checkout, with what is installed now.",
        _list("This set-up runs first in each worktree", list(map(str, runnable.setup))),
        _list("These ignored files are copied to it", runnable.copied),
    ]


def _named_checks(project_file: ProjectFile, texts: Iterable[str]) -> str:
    used = set(map(check_name, texts))
    lines = [
        f"{CHECK}{name} runs: {it}" for name, it in project_file.checks.items() if name in used
    ]
    return _list("Named checks, each as a shell command at the top of the repository", lines)


def _prompt(role: str, *parts: str) -> str:
    return "\n\n".join(filter(None, (role, RULE, *parts))) + "\n"


def _contract(contract: Contract) -> str:
    return block("Contract, with the task", contract.dump().decode().rstrip())


def _list(title: str, items: Sequence[str]) -> str:
    return block(title, "\n".join("- " + item.replace("\n", "\n  ") for item in items))


def _json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)
