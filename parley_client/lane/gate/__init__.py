"""The lane's gate: runs the policy's commands on one exact commit, and gives a receipt."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import attrs

from parley_client.errors import ParleyError
from parley_client.lane.gate import logs
from parley_client.lane.gate.worktree import Worktree, tampering, unprepared
from parley_client.lane.git import merges
from parley_client.lane.policy import FILE, Policy
from parley_client.lane.records import Records
from parley_client.repo import environments, project_file
from parley_client.repo.commands import Command
from parley_client.repo.git import git, line
from parley_client.repo.project_file import ProjectFile
from parley_client.text.lists import named

_VARIABLE = re.compile(r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b")


@attrs.frozen
class Receipt:
    commit: str
    tree: str
    commands: list[str]
    status: str
    """`passed`, `failed`, or `skipped` when there was no command to run."""
    exit_status: int | None = None
    skips: int | None = None
    """Tests that the runner says it skipped. None if it does not say."""
    log: str | None = None
    log_sha256: str | None = None
    seconds: float = 0.0
    problem: str = ""
    """Why it failed, in a clause."""
    excerpt: str = ""
    """The end of a failed gate's log."""

    @property
    def red(self) -> bool:
        return self.status == "failed"

    @property
    def verified(self) -> bool:
        return self.status == "passed"


def run(
    root: Path,
    state: Path,
    commit: str,
    gate: Sequence[str | Command],
    setup: Sequence[str | Command] = (),
    *,
    purpose: str = "land",
    project: ProjectFile | None = None,
    withheld: Sequence[str] = (),
    on_kept: Callable[[list[str]], None] = lambda refs: None,
) -> Receipt:
    """Each `purpose` has its own worktree, for one caller at a time. `state` keeps the logs.

    A command that cannot start, a failed `setup` and a gate that edits tracked files are all red:
    gating bare main tells whether a delivery is to blame. `project` is main's project file.
    `on_kept` gets the refs of work that someone had left in the worktree. Raises ParleyError
    `missing_variable`, since then nobody is to blame.
    """
    tree = merges.tree_of(root, commit)
    if not gate:
        return Receipt(commit, tree, [], "skipped")
    began = time.monotonic()
    project = project or ProjectFile()
    set_up = set_up_of(setup, project)
    every = [*set_up, *map(Command.of, gate)]
    _require_variables(every, withheld)
    work = Worktree(root, state, purpose, set_up, project, withheld)
    try:
        if kept := work.switch(commit):
            on_kept(kept)
    except ParleyError as error:
        if error.code != "filter_failed":  # That may be the commit's fault.
            raise
        problem = unprepared(error)
    else:
        try:
            problem = work.prepare(commit) or work.gate(gate) or tampering(work.place, commit)
        finally:
            work.settle()
    passed = passed_to(every, project)
    output = environments.masked(work.log, passed)
    log = logs.store(state, output)
    return Receipt(
        commit=commit,
        tree=tree,
        commands=[str(each) for each in gate],
        status="failed" if problem else "passed",
        exit_status=work.exit_status,
        skips=logs.count_skips(work.log.decode(errors="replace")),
        log=str(log),
        log_sha256=log.stem,
        seconds=round(time.monotonic() - began, 3),
        problem=environments.masked_text(problem, passed),
        excerpt=logs.excerpt(output) if problem else "",
    )


def _require_variables(commands: list[Command], withheld: Sequence[str]) -> None:
    """Tests that lack a variable fail, or worse, skip themselves."""
    for each in commands:
        if unset := [name for name in each.pass_variables if name not in os.environ]:
            raise ParleyError(
                "missing_variable",
                f"{FILE} passes {named(unset)} to {each.text!r}, but the lane was started without "
                "that. Set it, and start the lane again.",
            )
        if tokens := [name for name in each.pass_variables if name in withheld]:
            raise ParleyError(
                "missing_variable",
                f"{FILE} passes {tokens[0]} to {each.text!r}, but it holds the forge's token, "
                "which no command gets. Give it another value, and start the lane again.",
            )


def passed_to(commands: Sequence[str | Command], project: ProjectFile) -> list[str]:
    """The names of the variables that main has us pass to any of these."""
    own = (name for each in commands for name in Command.of(each).pass_variables)
    return [*project.pass_variables, *own]


def advice(root: Path, rules: Policy, red: Receipt) -> str:
    """What to do about a red main."""
    hint = variable_hint(root, rules, red.problem, red.excerpt)
    return f"{hint} Otherwise, submit a fix." if hint else "Submit a fix."


def variable_hint(root: Path, rules: Policy, problem: str, output: str) -> str:
    """A red gate may well pass in the user's shell, which has more variables."""
    every = map(Command.of, [*rules.gate, *rules.release_gate])
    if not (failed := [each for each in every if problem.startswith(f"`{each.text}`")]):
        return ""
    passed = passed_to(failed, project_file.read(root, rules.ref))
    given = {*passed, *(name for each in failed for name in each.variables)}
    mentioned = {*_VARIABLE.findall(output), *(os.environ.keys() & re.findall(r"\w+", output))}
    lacking = sorted(filter(environments.looks_secret, mentioned - given))
    withheld = rules.withheld
    if tokens := [name for name in (*lacking, *passed) if name in withheld]:
        return f"It may need {tokens[0]}, but with pull requests no gate gets a forge's token."
    if unset := [name for name in passed if name not in os.environ]:
        return f"It may need {named(unset)}, which the lane was started without."
    kept_back = filter(environments.looks_secret, os.environ.keys() - given - {*withheld})
    if suspects := lacking or sorted(kept_back):
        return (
            f"It may need {named(suspects)}: a command gets a variable that looks secret only if "
            f'its "pass_variables" in {FILE} names it.'
        )
    return ""


def set_up_of(in_policy: Sequence[str | Command], project: ProjectFile) -> list[Command]:
    return [*map(Command.of, in_policy)] or project.setup


class Judge:
    """Remembers what the gate said of each tree, so that none is gated more often than needed."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self.on_kept: Callable[[list[str]], None] = lambda refs: None
        self._runs: dict[tuple[str, str], list[Receipt]] = defaultdict(list)

    def passes(self, commit: str, rules: Policy, tries: int) -> bool:
        """Whether it is green within so many runs, counting earlier ones."""
        records, runs = self._records, self.runs(commit, rules)
        while len(runs) < tries and all(each.red for each in runs):
            runs.append(_run_as_main_says(records, rules, commit, rules.gate, "land", self.on_kept))
            if len(runs) > 1 and not runs[-1].red:
                with records.editing() as book:
                    book.tell(
                        f"Flake: {runs[0].problem} on tree {runs[0].tree[:12]}, and passed on a "
                        f"rerun. Log: {runs[0].log}"
                    )
        return not runs[-1].red

    def runs(self, commit: str, rules: Policy) -> list[Receipt]:
        return self._runs[merges.tree_of(self._records.root, commit), rules.text()]

    def forget_reds(self) -> None:
        """Their cause may lie outside the tree, and be mended by now."""
        for key in [key for key, runs in self._runs.items() if all(each.red for each in runs)]:
            del self._runs[key]


def _run_as_main_says(
    records: Records,
    policy: Policy,
    commit: str,
    gate: Sequence[str | Command],
    purpose: str,
    on_kept: Callable[[list[str]], None],
) -> Receipt:
    """A delivery's own project file could ask for the user's secrets."""
    root, state = records.root, records.directory
    project = project_file.read(root, policy.ref) if gate else None
    return run(
        root,
        state,
        commit,
        gate,
        policy.setup,
        purpose=purpose,
        project=project,
        withheld=policy.withheld,
        on_kept=on_kept,
    )


def outcome(runs: list[Receipt]) -> str:
    """A green gate in words."""
    if not runs[-1].verified:
        return "gate skipped (the policy has none)"
    skipped = f", {runs[-1].skips} skipped" if runs[-1].skips else ""
    flaky = " on a rerun (flaky)" if len(runs) > 1 else ""
    return f"gate passed{flaky}{skipped}"


def release(
    records: Records, policy: Policy, on_kept: Callable[[list[str]], None]
) -> dict[str, Any]:
    """Runs `gate` and then `release_gate` on main's exact tree, and returns the stored receipt.

    It has a worktree of its own, so landings go on meanwhile.
    """
    if not (full := [*policy.gate, *policy.release_gate]):
        raise ParleyError("no_gate", f'There is nothing to run. Add "release_gate" to {FILE}.')
    full = [each for index, each in enumerate(full) if each not in full[:index]]
    with records.releasing():
        commit = line(git(records.root, "rev-parse", "--verify", policy.ref))
        receipt = _run_as_main_says(records, policy, commit, full, "release", on_kept)
        verified = receipt.verified and bool(policy.release_gate)
        return records.save_receipt(attrs.asdict(receipt) | {"release_verified": verified})
