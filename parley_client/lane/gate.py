"""The lane's gate: runs the policy's commands on one exact commit, and gives a receipt.

It runs in a worktree of the lane's own, which is kept between runs so that builds stay warm. Each
run checks the commit out there, and deletes the untracked files that `setup` did not make. A stamp
beside the worktree says what `setup` last ran on, so it runs again only when dependencies may have
changed. A worktree in any doubt is made anew. Afterwards, HEAD and the tracked files must still be
the commit's, or the pass would say nothing of it.
"""

import hashlib
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import attrs

from parley_client import record_formats
from parley_client.errors import ParleyError
from parley_client.lane.git import merges
from parley_client.lane.policy import FILE, Policy
from parley_client.lane.records import Records
from parley_client.repo import (
    environments,
    places,
    preparation,
    process_trees,
    project_file,
    python_environment,
    rescue,
    signals,
    worktrees,
)
from parley_client.repo.checks import Check, Checks, Unsound
from parley_client.repo.commands import Command
from parley_client.repo.differences import changes
from parley_client.repo.git import GITLINK, git, line
from parley_client.repo.project_file import ProjectFile
from parley_client.store.folder import Folder
from parley_client.text.lists import named

# Beyond a full release suite; a gate that takes longer is stuck, and holds up everyone.
_TIMEOUT = 2 * 3600
# Per stream and command, in the stored log.
_LOG_LIMIT = 4 * 1024 * 1024
# The end of the log, where runners sum up. It travels in a message.
_EXCERPT = 3000
# A change to one of these may change what `setup` installs.
_DEPENDENCIES = re.compile(
    r".*[.-]lock(b|file|\.\w+)?|(requirements|constraints).*\.(txt|in)|package\.json|go\.(mod|sum)"
    r"|(pyproject|Cargo)\.toml|setup\.(py|cfg)|Gemfile|Pipfile|pom\.xml|.*\.(gradle(\.kts)?|csproj)"
    r"|environment\.ya?ml|\.gitmodules|\.gitignore"
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# Summary lines only, so that a test's own output is not counted. No number means none skipped.
_SUMMARIES = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"^=* ?(?=\d+ [a-z]+.* in [\d.]+s)(?:.*?\b(\d+) skipped)?",  # pytest
        r"^Ran \d+ tests? in .*\n\n(?:OK|FAILED)(?:.*skipped=(\d+))?",  # unittest
        r"^ *Tests:? +(?=\d+ [a-z])(?:.*?\b(\d+) skipped)?",  # Jest, Vitest
        r"^test result: .* (\d+) ignored",  # cargo
        r"^[#\u2139] skipped (\d+)",  # node --test
        r"^(?:Passed|Failed)! .*Skipped: +(\d+)",  # dotnet
        r"^(?:\[\w+\] )?Tests run: .*Skipped: (\d+)$",  # Maven
        r"^\d+ examples?, \d+ failures?(?:, (\d+) pending)?",  # RSpec
    )
]
_VARIABLE = re.compile(r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b")
_GO_SKIP = re.compile(r"^ *--- SKIP: ", re.MULTILINE)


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
    work = _Worktree(root, state, purpose, set_up, project, withheld)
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
    log = store_log(state, output)
    return Receipt(
        commit=commit,
        tree=tree,
        commands=[str(each) for each in gate],
        status="failed" if problem else "passed",
        exit_status=work.exit_status,
        skips=count_skips(work.log.decode(errors="replace")),
        log=str(log),
        log_sha256=log.stem,
        seconds=round(time.monotonic() - began, 3),
        problem=environments.masked_text(problem, passed),
        excerpt=excerpt(output) if problem else "",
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


def log_of(checks: Sequence[Check]) -> bytes:
    return b"".join(
        os.fsencode(f"$ {each.text}\n") + each.done.stdout + each.done.stderr for each in checks
    )


def store_log(state: Path, output: bytes) -> Path:
    """Its name is its SHA-256."""
    log = state / "logs" / f"{hashlib.sha256(output).hexdigest()}.log"
    Folder(str(log.parent)).replace(log.name, output, durably=True)  # Records will cite it.
    return log


def excerpt(output: bytes) -> str:
    return output.decode(errors="replace")[-_EXCERPT:]


def set_up_of(in_policy: Sequence[str | Command], project: ProjectFile) -> list[Command]:
    return [*map(Command.of, in_policy)] or project.setup


def worktree(state: Path, purpose: str = "land") -> Path:
    """Outside the project, whose settings and dependencies a tool would find by looking up."""
    key = hashlib.sha256(os.fsencode(state.resolve())).hexdigest()[:16]
    return places.prepared("lane") / key / purpose


@attrs.define
class _Stamp:
    """The last set-up that passed."""

    commit: str
    setup: list[str]
    made: list[str]
    """The untracked paths that it left."""


class _Worktree:
    """The gate's worktree, and what has been run in it. Each stage returns its problem, or ""."""

    def __init__(
        self,
        root: Path,
        state: Path,
        purpose: str,
        setup: list[Command],
        project: ProjectFile,
        withheld: Sequence[str],
    ) -> None:
        self._root, self._setup, self._copy = root, setup, project.copy
        self._texts = [each.text if each.literal else str(each) for each in setup]
        self._checkout = next(iter(worktrees.listed(root)))
        self.place = worktree(state, purpose)
        self._processes = self.place.with_suffix(".processes")
        self._stamp = self.place.with_suffix(".json")
        # It goes when the worktree is made anew, and a release's worktree has none.
        self._stamped = worktrees.own_directory(self.place) / "stamped"
        self._checks = Checks(
            self.place,
            _TIMEOUT,
            self._processes,
            _LOG_LIMIT,
            pass_variables=project.pass_variables,
            withheld=withheld,
        )
        self._unlogged = 0

    @property
    def log(self) -> bytes:
        return log_of(self._checks.ran[self._unlogged :])

    @property
    def exit_status(self) -> int | None:
        return self._checks.ran[-1].done.code if self._checks.ran else None

    def switch(self, commit: str) -> list[str]:
        """Returns the refs of the work that it kept."""
        place, kept = self.place, []
        released = places.usual("lane") / place.parent.name / place.name
        if released != place and released.exists():
            process_trees.end_recorded(released.with_suffix(".processes"))
            with suppress(ParleyError):  # It is in nobody's way.
                kept = worktrees.remove(self._root, released)
        self._processes.mkdir(parents=True, exist_ok=True)
        process_trees.end_recorded(self._processes)  # A killed lane's gate may still be running.
        stamp = self._read_stamp()
        if stamp and stamp.commit != commit and python_environment.holds_a_copy(place):
            stamp = None  # The gate would test the earlier commit's code.
        # What another set-up left, such as a link to the user's files, could mislead this one.
        if not stamp or stamp.setup != self._texts or not self._stamped.exists():
            self._stamp.unlink(missing_ok=True)
            return kept + worktrees.create(self._root, place, head=commit, tree=commit)
        if self._setup and self._outdated(stamp, commit):
            self._stamp.unlink()
            stamp.made = []
        kept += worktrees.switch(self._root, place, commit, spared=stamp.made)
        if not self._stamped.exists():
            self._stamp.unlink(missing_ok=True)
        return kept

    def _read_stamp(self) -> _Stamp | None:
        try:
            return record_formats.load(self._stamp, _Stamp, repair="")
        except ParleyError as error:
            if error.code == "newer_format":
                raise
            return None

    def _outdated(self, stamp: _Stamp, commit: str) -> bool:
        named = {
            os.path.normpath(os.path.join(each.directory, word))
            for each in self._setup
            for word in each.words or re.split(r"[\s;&|<>()'\"]+", each.text)
        }
        return not merges.exists(self._root, stamp.commit) or any(
            each.path in named
            or _DEPENDENCIES.fullmatch(os.path.basename(each.path))
            or each.new_mode == GITLINK
            for each in changes(self._root, stamp.commit, commit)
        )

    def prepare(self, commit: str) -> str:
        warm = self._stamp.exists()
        try:
            failed = signals.run(
                partial(
                    preparation.prepare,
                    self._checks,
                    checkout=self._checkout,
                    setup=self._setup,
                    copy=self._copy,
                    warm=warm,
                )
            )
        except ParleyError as error:
            self._stamp.unlink(missing_ok=True)
            return unprepared(error)
        if failed:
            return f"setup {failure(failed)}"
        if warm:
            return ""
        if self._setup and (problem := tampering(self.place, commit, "setup")):
            return problem
        made = worktrees.untracked(self.place) if self._setup else []
        stamp = _Stamp(commit, self._texts, made)
        self._stamp.write_bytes(record_formats.encode(attrs.asdict(stamp)))
        self._stamped.touch()
        self._unlogged = len(self._checks.ran)  # A set-up that passed is no part of the evidence.
        return ""

    def gate(self, gate: Sequence[str | Command]) -> str:
        return verify(self._checks, gate, self._checkout)

    def settle(self) -> None:
        worktrees.settle(self.place)


def verify(checks: Checks, commands: Sequence[str | Command], checkout: Path) -> str:
    """Why the first of them to fail did so, or ""."""
    try:
        failed = signals.run(
            partial(checks.verify, commands, checkout=checkout, setup_option="setup")
        )
    except Unsound as error:
        return f"`{error.text}` could not start: {error}"
    return failure(failed) if failed else ""


def tampering(place: Path, commit: str, who: str = "the gate") -> str:
    """A pass says nothing of the commit if other files than its own were tested."""
    if not (place / ".git").is_file():
        return f"{who} removed its worktree's .git"
    options = ("-uno", "--ignore-submodules=untracked")
    head, paths = rescue.status(place, {"GIT_OPTIONAL_LOCKS": "1"}, *options)
    if head != commit:
        return f"{who} moved HEAD"
    edited = named([*map(repr, paths)])
    return edited and f"{who} changed the tree: {edited}"


def unprepared(error: ParleyError) -> str:
    return f"its worktree could not be prepared: {error.message.removesuffix('.')}"


def failure(check: Check) -> str:
    if check.started:
        return check.failure
    return f"`{check.text}` could not start" + (check.obstacle and f": {check.obstacle}")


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


def count_skips(log: str) -> int | None:
    """How many tests the runner's summary says it skipped. None if none that we know reported."""
    text = _COLOUR.sub("", log).replace("\r\n", "\n")
    found = [int(number or 0) for summary in _SUMMARIES for number in summary.findall(text)]
    found += [1] * len(_GO_SKIP.findall(text))
    return sum(found) if found else None
