"""Rechecks a run's hashes, for `board verify` and for whoever takes its result further."""

import tempfile
from pathlib import Path
from typing import Any, TypedDict

from parley_client.board.artifacts import Artifacts
from parley_client.errors import ParleyError
from parley_client.repo import differences
from parley_client.repo.snapshots import WorkTree
from parley_client.text.command_lines import command


class Approved(TypedDict):
    project: str
    task: str
    head: str | None
    baseline_tree: str
    tree: str
    review: dict[str, Any]


def verify(run: str) -> tuple[int, list[str]]:
    """Raises unless every hash holds. Returns their number, and the paths changed since the end."""
    artifacts = Artifacts.existing(run)
    state = artifacts.load()
    artifacts.check(state)
    files = sum(len(entry.evidence) for entry in state.entries)
    project = Path(artifacts.read_json(state.entries[0].evidence, "run.json")["project"])
    if state.step != "good" or state.undone or not (project / ".git").exists():
        return files, []
    with tempfile.TemporaryDirectory(prefix="parley-") as cache:
        now = WorkTree(project, Path(cache)).snapshot()
    return files, [change.path for change in differences.changes(project, state.tree, now.tree)]


def approved(run: str) -> Approved:
    """A GOOD run's exact tree and its review, once every hash has been checked."""
    artifacts = Artifacts.existing(run)
    state = artifacts.load()
    artifacts.check(state)
    review = state.last("review")
    if review is None or state.step != "good" or state.undone:
        raise ParleyError("not_good", f"Run {run} is not GOOD. See: {command('board show', run)}")
    begin = state.entries[0]
    brief = artifacts.read_json(begin.evidence, "run.json")
    return Approved(
        project=brief["project"],
        task=brief["task"],
        head=artifacts.read_json(begin.evidence, "baseline.json")["head"],
        baseline_tree=begin.tree,
        tree=review.tree,
        review=artifacts.read_json(review.evidence)["verdict"],
    )
