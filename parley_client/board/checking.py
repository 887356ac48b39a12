"""Runs a contract's commands for a gate, and tells a mishap of theirs from a fault in the work.

A command that writes a file or cannot start is a mishap: a person must mend it, so the run pauses.
"""

import posixpath
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NoReturn

from parley_client.board import check_records, contract, outputs, scope, workspaces
from parley_client.board.run import Run, Step, blocking
from parley_client.repo import differences, ignored_files, worktrees
from parley_client.repo.checks import Check
from parley_client.repo.patterns import overlap
from parley_client.repo.project_file import FILE
from parley_client.repo.runner import NOT_FOUND, NOT_RUNNABLE
from parley_client.repo.snapshots import Snapshot, WorkTree
from parley_client.text.lists import named

# Of a command's own words on why it could not start: the line that names the program.
_CAUSE_LENGTH = 300


async def run_all(
    run: Run, step: Step, root: Path, texts: Iterable[str], *, despite_failure: bool = False
) -> list[Check]:
    """Returns those that failed."""
    checks, failed = run.checks(root), []
    commands = list(dict.fromkeys(contract.command(text, run.brief.project_file) for text in texts))
    try:
        for batch in [[each] for each in commands] if despite_failure else [commands]:
            if red := await checks.verify(
                batch, checkout=run.project, setup_option="worktree_setup"
            ):
                failed.append(red)
    finally:
        step.evidence["commands"] = [check_records.of(check) for check in checks.ran]
        step.evidence["removedVariables"] = sorted({n for c in checks.ran for n in c.removed})
        if run.settings.worktrees and not step.unit:  # No worker has been there.
            worktrees.settle(root)
    return failed


async def require_untouched(run: Run, step: Step, place: WorkTree, before: Snapshot) -> Snapshot:
    """The commands have run. Returns how the tree is, once their outputs are taken back."""
    after = await workspaces.look(place, before, fresh=not step.unit)
    after = await workspaces.without_outputs(run, step, place, before.tree, before, after)
    found = outputs.apart(run, await blocking(differences.between, place.root, before, after))
    if found:
        if place.root == run.project:
            step.entry.left = await workspaces.keep(run, after.tree)
        _end_for_writing(run, step, place.root, before, found)
    return after


def _end_for_writing(
    run: Run, step: Step, root: Path, before: Snapshot, found: differences.Differences
) -> NoReturn:
    """A commit, or a secret that was overwritten, is no mishap."""
    lost = [path for path in found.protected if path in before.protected]
    if found.head_moved or found.staged or not all(map(ignored_files.is_database, lost)):
        problem = f"Verification changed the tree: {workspaces.changes_in_words(found)}"
        step.evidence.setdefault("problems", []).append(problem)
        step.end("fatal", problem)
    written = {*found.paths, *found.protected, *found.hidden, *found.nested, *found.escaping}
    pause_for_files(run, step, root, "A check", sorted(written))


def pause_for_files(run: Run, step: Step, root: Path, who: str, paths: list[str]) -> NoReturn:
    step.entry.outputs = paths
    where, restore = ("", " and restore it") if root == run.project else (f" in {root}", "")
    step.end(
        "paused",
        f"{who} wrote {named(paths)}{where}. If checks may write it, declare it with --output "
        f"PATH, and for later runs under outputs in {FILE}. If not, remove the cause{restore}",
    )


def written_before(run: Run, step: Step, since: int) -> set[str]:
    """The files for which this step has paused, after the entry `since`."""
    earlier = (e for e in run.state.entries[since:] if (e.step, e.unit) == (step.name, step.unit))
    return {path for entry in earlier for path in entry.outputs}


async def require_started(
    run: Run, step: Step, root: Path, failed: Sequence[Check], patterns: Sequence[str]
) -> None:
    """Pauses for a command that could not start, unless it is for work in `patterns` to mend."""
    stuck = [
        check
        for check in failed
        if not check.started and not await blocking(_is_for_a_worker, run, root, check, patterns)
    ]
    if stuck:
        step.evidence["notStarted"] = [check.text for check in stuck]
        causes = "; ".join(f"`{check.text}` could not start: {_cause(check)}" for check in stuck)
        setup = f", or have it installed by setup in {FILE}" if run.settings.worktrees else ""
        step.end("paused", f"{causes}. Install that program or put it on PATH{setup}")


def _is_for_a_worker(run: Run, root: Path, check: Check, patterns: Sequence[str]) -> bool:
    if not (root / check.directory).is_dir():
        return bool(overlap([f"{check.directory}/**"], patterns))
    if not check.done.seconds:  # The program itself did not start.
        return "/" in check.argv[0] and _is_buildable(run, check, check.argv[:1], patterns)
    # It is a script or a shell that did not find something, and a worker may have edited either.
    if _is_buildable(run, check, _files_named(check), patterns):
        return True
    baseline = run.state.last("baseline")
    for earlier in run.read(baseline)["commands"] if baseline else []:
        if earlier["command"] == check.text and earlier["exitCode"] not in (
            NOT_FOUND,
            NOT_RUNNABLE,
        ):
            return True
    # The user was told, and resumed with nothing changed. A second pause could never be left.
    paused = (entry for entry in run.state.entries if entry.result == "paused")
    return any(check.text in run.read(entry).get("notStarted", []) for entry in paused)


def _files_named(check: Check) -> list[str]:
    """The words of the command that look like paths, and that its complaint repeats."""
    words = [word for argument in check.argv for word in argument.split()]
    said = check.done.stderr.decode(errors="replace")
    return [word for word in words if {"/", "."} & set(word) and word in said]


def _is_buildable(run: Run, check: Check, words: list[str], patterns: Sequence[str]) -> bool:
    """Whether a word is a path that a worker may write. What git ignores, none can hand in."""
    paths = {posixpath.normpath(posixpath.join(check.directory, word)) for word in words}
    inside = {path for path in paths if not path.startswith(("/", "../")) and path != ".."}
    covered = {path for path in inside if scope.covers(patterns, path)}
    return bool(covered - differences.ignored_at(run.project, run.baseline, covered))


def _cause(check: Check) -> str:
    lines = (check.done.stderr or check.done.stdout).decode(errors="replace").strip().splitlines()
    telling = [line for line in lines if "not found" in line or "denied" in line]
    cause = (telling or lines or [f"it exited with {check.done.code}"])[-1]
    return cause.strip()[:_CAUSE_LENGTH].removeprefix("Could not start ")
