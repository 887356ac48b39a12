"""Where a run builds: the project's own work tree, or a worktree for each unit.

With worktrees, every agent and every check works in one. The project is then only the *checkout*:
the run's changes are merged into it, and the user may go on saving files there.
"""

from contextlib import suppress
from functools import partial
from pathlib import Path

from parley_client.board import check_records, checkout, outputs, scope
from parley_client.board.artifacts import Artifacts
from parley_client.board.run import Run, Step, blocking
from parley_client.board.runnable import Runnable
from parley_client.errors import Fix, Fixable, ParleyError
from parley_client.repo import clutter, differences, git, patches, places, preparation, worktrees
from parley_client.repo.project_file import FILE
from parley_client.repo.snapshots import Snapshot, WorkTree, require_seal
from parley_client.store.folder import Folder
from parley_client.text.command_lines import Blank
from parley_client.text.lists import named

# The worktrees of the whole tree's gate, and of a reader. No unit's id begins so.
_WHOLE, _READ = "_whole", "_read"
PUT_BACK = "Put that back, or move it out of the project"


def project_tree(artifacts: Artifacts, project: Path) -> WorkTree:
    return WorkTree(project, artifacts.scratch / "project")


def unit_tree(run: Run, unit: str, assignment: int) -> WorkTree:
    """`assignment` is the claim that made the worktree, which needs a new index each time."""
    if not run.settings.worktrees:
        return project_tree(run.artifacts, run.project)
    return WorkTree(unit_path(run.artifacts, unit), run.artifacts.scratch / f"unit-{assignment}")


def unit_path(artifacts: Artifacts, unit: str) -> Path:
    """One that a release made in the usual place is not moved, since builds record their path."""
    released = places.usual("board") / artifacts.run / unit
    return released if released.exists() else places.prepared("board") / artifacts.run / unit


def assigned(run: Run, unit: str) -> tuple[WorkTree, Snapshot]:
    """Where the unit is being built, and its checkpoint."""
    entry = run.state.last("assign", unit=unit)
    assert entry is not None
    place = unit_tree(run, unit, entry.claim)
    if not place.root.exists():  # Nobody could bring it back, so a pause would never end.
        raise ParleyError("changed_since", f"Unit {unit}'s worktree {place.root} was deleted.")
    return place, Snapshot.from_json(run.read(entry)["checkpoint"])


def ref_group(artifacts: Artifacts) -> str:
    return f"board/{artifacts.run}"


async def keep(run: Run, tree: str) -> str:
    await blocking(git.keep, run.project, ref_group(run.artifacts), tree)
    return tree


async def look(place: WorkTree, sealed: Snapshot, *, fresh: bool = False) -> Snapshot:
    return await blocking(place.snapshot, sealed=sealed, fresh=fresh)


async def without_outputs(
    run: Run, step: Step, place: WorkTree, tree: str, before: Snapshot, now: Snapshot
) -> Snapshot:
    """How the place is once its outputs are as in `tree`, and new ignored ones have gone."""
    if not (patterns := outputs.declared(run)):
        return now
    is_output = partial(scope.covers, patterns)
    if not (taken := await blocking(outputs.take_back, place, tree, before, now, is_output)):
        return now
    step.evidence["outputs"] = sorted({*step.evidence.get("outputs", []), *taken})
    return await look(place, before)


async def new_worktree(
    run: Run, step: Step, name: str, tree: str, *, prepared: bool = True
) -> tuple[WorkTree, Snapshot]:
    """It holds `tree`, and takes the place of any earlier one with that name."""
    await blocking(require_seal, run.project, run.baseline)  # Or a planted filter would run.
    if (earlier := unit_path(run.artifacts, name)).exists():
        await discard(run, step, earlier)
    path = unit_path(run.artifacts, name)  # With that one gone, it may be elsewhere.
    Folder(str(path.parent)).create()
    # If the work so far has broken the set-up, a unit gets the baseline's, and can then repair it.
    first = run.baseline.tree if step.unit and _has_failed_set_up(run, tree) else tree
    kept = await blocking(worktrees.create, run.project, path, head=run.baseline.head, tree=first)
    _name_refs(step, kept)
    if prepared:
        await _prepare(run, step, path, first)
    # A worktree may have settings of its own, so it is the project's that are compared.
    await blocking(require_seal, run.project, run.baseline)
    place = unit_tree(run, name, step.claim)
    if first != tree:
        await blocking(patches.restore, place, expected=first, wanted=tree)
    now = await blocking(place.snapshot)
    now = await without_outputs(run, step, place, tree, now, now)
    if changes := await blocking(differences.changes, run.project, tree, now.tree):
        worktrees.settle(path)
        step.entry.outputs = paths = [change.path for change in changes]
        step.end(
            "paused",
            f"Setting up the worktree may change only ignored files, not {named(paths)}. "
            "If that does no harm, declare it with --output PATH",
        )
    return place, now


async def _prepare(run: Run, step: Step, path: Path, tree: str) -> None:
    checks, project_file = run.checks(path), run.brief.project_file
    setup = Runnable.of(run.project, project_file, run.settings).setup
    try:
        failed = await preparation.prepare(
            checks, checkout=run.project, setup=setup, copy=project_file.copy
        )
    except ParleyError as error:
        worktrees.settle(path)
        step.end("paused", error.message)
    if checks.ran:
        step.evidence["setup"] = record = check_records.of(checks.ran[-1])
    if not failed:
        return
    worktrees.settle(path)
    whose = "`worktree_setup`" if run.settings.worktree_setup else f"The set-up in {FILE}"
    problem = f"{whose} failed: {failed.failure}"
    # A first failure may be the network's. On the finished tree, a second is the work's.
    if step.name == "integrate" and _has_failed_set_up(run, tree):
        step.entry.tree = tree
        step.evidence |= {"problems": [problem], "commands": [record]}
        step.end("bad", problem)
    step.evidence["setUpFailedOn"] = tree
    step.end("paused", problem + check_records.ending(record))


def _has_failed_set_up(run: Run, tree: str) -> bool:
    pauses = (entry for entry in run.state.entries if entry.result == "paused")
    return any(run.read(entry).get("setUpFailedOn") == tree for entry in pauses)


async def discard(run: Run, step: Step, path: Path, *known: str) -> None:
    """Work in it is kept, unless it makes up one of the trees `known`."""
    _name_refs(step, await blocking(worktrees.remove, run.project, path, known=known))


def _name_refs(step: Step, kept: list[str]) -> None:
    if kept:
        step.entry.notes.append(worktrees.kept_in_words(kept))


async def for_checks(run: Run, step: Step) -> tuple[WorkTree, Snapshot]:
    """A place that holds the run's tree and nothing else, ready for its commands."""
    place = project_tree(run.artifacts, run.project)
    if not run.settings.worktrees:
        return place, await require_tree(run, step, run.state.tree, fresh=True)
    await blocking(checkout.account_for, run, step, await look(place, run.baseline))
    step.evidence["worktree"] = True
    return await new_worktree(run, step, _WHOLE, run.state.tree)


async def for_reading(run: Run, step: Step) -> tuple[WorkTree, Snapshot]:
    """A place that holds the run's tree. The reviewer's is just as the last gate left it."""
    green = run.state.last("integrate") if step.name == "review" else None
    if run.settings.worktrees and not green:
        return await new_worktree(run, step, _READ, run.state.tree, prepared=False)
    if not (green and run.read(green).get("worktree")):  # A release gated in the project too.
        now = await require_tree(run, step, run.state.tree)
        return project_tree(run.artifacts, run.project), now
    await blocking(require_seal, run.project, run.baseline)
    place = unit_tree(run, _WHOLE, green.claim)
    if place.root.exists():
        now = await blocking(place.snapshot)
        if now.digest == run.read(green)["stateSha256"]:
            return place, now
    return await new_worktree(run, step, _WHOLE, run.state.tree)  # A pause left time to alter it.


async def require_tree(run: Run, step: Step, tree: str, *, fresh: bool = False) -> Snapshot:
    """The project, which must hold `tree`, and otherwise be as at the baseline."""
    place = project_tree(run.artifacts, run.project)
    now = await look(place, run.baseline, fresh=fresh)
    now = await without_outputs(run, step, place, tree, run.baseline, now)
    if problems := await blocking(_drift, run, now, tree):
        step.evidence["problems"] = problems
        said = "; ".join(problems)
        step.end("paused", f"The project changed outside any unit: {said}. {PUT_BACK}")
    return now


def drift(project: Path, baseline: Snapshot, now: Snapshot, tree: str) -> list[str]:
    paths = [change.path for change in differences.changes(project, tree, now.tree)]
    violations = differences.between(project, baseline, now).violations
    return [*violations, named(paths)] if paths else violations


def _drift(run: Run, now: Snapshot, tree: str) -> list[str]:
    """As `drift`, but for outputs."""
    found = outputs.apart(run, differences.between(run.project, run.baseline, now))
    paths = outputs.changed(run, tree, now.tree)
    return [*found.violations, named(paths)] if paths else found.violations


def check_unchanged(run: Run) -> None:
    """For `resume`. A refusal, unlike BLOCKED, lets the user put things back and try again."""
    state = run.state
    if state.writer and run.settings.worktrees:  # Its merge will judge what the files hold.
        return
    now = project_tree(run.artifacts, run.project).snapshot(sealed=run.baseline)
    if run.settings.worktrees:
        problems = checkout.collisions(run, now)
    elif state.writer:
        problems = _strays(run, now)
    else:
        last = next((entry for entry in reversed(state.entries) if entry.left), None)
        is_by_a_check = last is not None and bool(last.outputs)
        problems = _drift(run, now, last.tree if last and is_by_a_check else state.left)
        # A worker's own faults are for its gate, which lets it try again.
        awaits_gate = now.tree == state.left != state.tree and now.head == run.baseline.head
        if awaits_gate and not is_by_a_check:
            return
    if problems:
        declare = "If a check wrote a file, the run can delete or restore it. Resume with:"
        raise Fixable(
            "changed_since",
            f"The project has changed since run {run.artifacts.run} stopped: "
            f"{'; '.join(problems)}. Put that back and resume, or start a new run.",
            Fix(declare, {"output": Blank("PATH")}),
        )


def _strays(run: Run, now: Snapshot) -> list[str]:
    """They may be the user's, made since the crash, and a retry would tell the worker to revert."""
    state = run.state
    unrecorded, unpassed = (
        set(outputs.changed(run, tree, now.tree)) for tree in (state.left, state.tree)
    )
    strays = scope.outside(run.contract.unit(state.writer).scope, sorted(unrecorded & unpassed))
    whose = f"outside the scope of unit {state.writer}, whose worker may have written it"
    return [f"{named(strays)}, {whose}"] if strays else []


def changes_in_words(found: differences.Differences) -> str:
    staged = "git's index" if found.staged else ""
    return "; ".join(filter(None, [*found.violations, named(found.paths), staged]))


def remove_worktrees(artifacts: Artifacts, project: Path) -> list[str]:
    """Returns what the user must hear: the refs that keep work, and why a worktree stayed."""
    news = []
    for home in dict.fromkeys([places.usual("board"), places.chosen("board")]):
        folder = home / artifacts.run
        for path in worktrees.within(folder):
            try:
                if home != places.usual("board"):
                    places.prepared("board")  # Refuses a place that is somebody else's.
                if kept := worktrees.remove(project, path):
                    news.append(worktrees.kept_in_words(kept))
            except ParleyError as error:
                news.append(error.message)
        with suppress(OSError):
            clutter.remove_if_empty(folder)
    return news
