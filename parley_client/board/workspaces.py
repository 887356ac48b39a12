"""Where a run builds: the project's own work tree, or a worktree for each unit."""

import os
from contextlib import suppress
from pathlib import Path

from parley_client.board.artifacts import Artifacts
from parley_client.board.run import Run, Step, blocking
from parley_client.errors import ParleyError
from parley_client.repo import clutter, differences, git, places, worktrees
from parley_client.repo.snapshots import Snapshot, WorkTree
from parley_client.text.lists import named


def project_tree(artifacts: Artifacts, project: Path) -> WorkTree:
    return WorkTree(project, artifacts.scratch / "project")


def unit_tree(run: Run, unit: str, assignment: int) -> WorkTree:
    """`assignment` is the claim that made the worktree, which needs a new index each time."""
    if not run.settings.worktrees:
        return project_tree(run.artifacts, run.project)
    return WorkTree(unit_path(run, unit), run.artifacts.scratch / f"unit-{assignment}")


def unit_path(run: Run, unit: str) -> Path:
    """One that a release made in the usual place is not moved, since builds record their path."""
    released = places.usual("board") / run.artifacts.run / unit
    return released if released.exists() else places.prepared("board") / run.artifacts.run / unit


def assigned(run: Run, unit: str) -> tuple[WorkTree, Snapshot]:
    """Where the unit is being built, and its checkpoint."""
    entry = run.state.last("assign", unit=unit)
    assert entry is not None
    return unit_tree(run, unit, entry.claim), Snapshot.from_json(run.read(entry)["checkpoint"])


def ref_group(artifacts: Artifacts) -> str:
    return f"board/{artifacts.run}"


async def keep(run: Run, tree: str) -> str:
    await blocking(git.keep, run.project, ref_group(run.artifacts), tree)
    return tree


async def require_tree(run: Run, step: Step, tree: str | None, *, fresh: bool = False) -> Snapshot:
    """The project, which must hold `tree`, if given, and otherwise be as at the baseline."""
    work = project_tree(run.artifacts, run.project)
    now = await blocking(work.snapshot, fresh=fresh, sealed=run.baseline)
    if problems := await blocking(drift, run.project, run.baseline, now, tree or now.tree):
        step.evidence["problems"] = problems
        step.end("fatal", f"The project changed outside any unit: {'; '.join(problems)}")
    return now


def drift(project: Path, baseline: Snapshot, now: Snapshot, tree: str) -> list[str]:
    paths = [change.path for change in differences.changes(project, tree, now.tree)]
    violations = differences.between(project, baseline, now).violations
    return [*violations, named(paths)] if paths else violations


def changes_in_words(found: differences.Differences) -> str:
    staged = "git's index" if found.staged else ""
    return "; ".join(filter(None, [*found.violations, named(found.paths), staged]))


def remove_worktrees(artifacts: Artifacts, project: Path) -> list[str]:
    """What they held at their last look is kept as a tree. Returns why any had to stay."""
    problems = []
    for home in dict.fromkeys([places.usual("board"), places.chosen("board")]):
        folder = home / artifacts.run
        for path in filter(os.path.isdir, folder.glob("*")):
            try:
                if home != places.usual("board"):
                    places.prepared("board")  # Refuses a place that is somebody else's.
                _rescue_commit(artifacts, project, path)
                worktrees.remove(project, path)
            except ParleyError as error:
                problems.append(error.message)
        with suppress(OSError):
            clutter.remove_if_empty(folder)
    return problems


def _rescue_commit(artifacts: Artifacts, project: Path, path: Path) -> None:
    """A commit made in a worktree is on no branch, and would be lost with it."""
    if (path / ".git").exists():
        head = git.line(git.git(path, "rev-parse", "-q", "--verify", "HEAD", ok=(0, 1)))
        if head and git.git(project, "rev-list", "-1", head, "--not", "HEAD", "--"):
            git.keep(project, f"rescued/{artifacts.run}", head)
