"""Takes a run's changes back, and leaves alone whatever has been changed since."""

from pathlib import Path

from parley_client.board import workspaces
from parley_client.board.artifacts import Artifacts, holding_project
from parley_client.board.ledger import Entry
from parley_client.board.run import Brief
from parley_client.repo import differences, git, patches
from parley_client.repo.snapshots import Snapshot
from parley_client.text.lists import named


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
            work = workspaces.project_tree(artifacts, project)
            spare = differences.exposed(project, baseline, state.left)
            restored = patches.restore(work, expected=state.left, wanted=baseline.tree, spare=spare)
            left = workspaces.drift(project, baseline, work.snapshot(), baseline.tree)
            left += workspaces.remove_worktrees(artifacts, project)
            artifacts.record(state, Entry(event="undo", reason=named(restored)))
            git.release(project, workspaces.ref_group(artifacts))
    return restored, left
