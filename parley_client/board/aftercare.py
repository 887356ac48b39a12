"""What can be done with a run afterwards: recheck its evidence, or take its changes back."""

import tempfile
from pathlib import Path

from parley_client.board import places
from parley_client.board.artifacts import Artifacts, holding_project
from parley_client.board.ledger import Entry
from parley_client.board.run import Brief
from parley_client.repo import differences, git, patches
from parley_client.repo.snapshots import Snapshot, WorkTree
from parley_client.text.lists import named


def verify(run: str) -> tuple[int, list[str]]:
    """Raises unless every hash holds. Returns their number, and the paths changed since the end."""
    artifacts = Artifacts.existing(run)
    state = artifacts.load()
    artifacts.check(state)
    files = sum(len(entry.evidence) for entry in state.entries)
    project = Path(Brief.of(artifacts, state).project)
    if state.step != "good" or state.undone or not (project / ".git").exists():
        return files, []
    with tempfile.TemporaryDirectory(prefix="parley-") as cache:
        now = WorkTree(project, Path(cache)).snapshot()
    return files, [change.path for change in differences.changes(project, state.tree, now.tree)]


def undo(run: str) -> tuple[list[str], list[str]]:
    """Returns the paths restored, and what still differs from the baseline."""
    artifacts = Artifacts.existing(run)
    with artifacts.holding():
        state = artifacts.load()
        if state.undone:
            return [], []
        project = Path(Brief.of(artifacts, state).project)
        baseline = Snapshot.from_json(
            artifacts.read_json(state.entries[0].evidence, "baseline.json")
        )
        with holding_project(project):
            work = places.project_tree(artifacts, project)
            spare = differences.exposed(project, baseline, state.left)
            restored = patches.restore(work, expected=state.left, wanted=baseline.tree, spare=spare)
            left = places.drift(project, baseline, work.snapshot(), baseline.tree)
            left += places.remove_worktrees(artifacts, project)
            artifacts.record(state, Entry(event="undo", reason=named(restored)))
            git.release(project, places.ref_group(artifacts))
    return restored, left
