"""The user's checkout during a run with worktrees: which changes there concern the run.

No change there is gated, reviewed or delivered. But the board cannot tell the user's from those of
a worker that left its worktree. So a new file is named, and an edit to an old one pauses, once.
"""

from parley_client.board import outputs
from parley_client.board.run import Run, Step
from parley_client.repo import differences
from parley_client.repo.snapshots import Snapshot
from parley_client.text.lists import named

_EDITED = "editedInCheckout"


def collisions(run: Run, now: Snapshot, *, merging: bool = False) -> list[str]:
    """What must be put back. While `merging`, the files may hold part of a patch."""
    baseline, tree = run.baseline, run.state.tree
    problems = []
    if (now.head, now.branch) != (baseline.head, baseline.branch):
        problems.append("HEAD moved")
    ours = set() if merging else set(outputs.changed(run, baseline.tree, tree))
    if paths := [path for path in outputs.changed(run, tree, now.tree) if path in ours]:
        problems.append(f"{named(paths)} changed after the run wrote it")
    return problems


def require_no_collision(run: Run, step: Step, now: Snapshot, *, merging: bool = False) -> None:
    if problems := collisions(run, now, merging=merging):
        said = "; ".join(problems)
        step.end("paused", f"The checkout collides with the run: {said}. Put that back")


def account_for(run: Run, step: Step, now: Snapshot) -> None:
    """Tells the user of all that the checkout holds beside the run's tree."""
    require_no_collision(run, step, now)
    baseline = run.baseline
    found = outputs.apart(run, differences.between(run.project, baseline, now))
    changes = differences.changes(run.project, run.state.tree, now.tree)
    unseen = [*found.protected, *found.nested]
    edited = outputs.others(run, (change.path for change in changes if change.status != "A"))
    edited += [path for path in unseen if path in baseline.protected or path in baseline.nested]
    known = _known_edits(run)
    step.evidence[_EDITED] = new = [path for path in edited if path not in known]
    if step.name == "baseline":  # No worker has begun.
        return
    if new:
        step.end(
            "paused",
            f"{named(new)} changed in the checkout, and that change is no part of the run. If it "
            "is not yours, a worker left its worktree. Keep it or take it back",
        )
    theirs = outputs.others(run, (change.path for change in changes))
    if theirs := sorted({*theirs, *unseen, *found.hidden}):
        step.entry.notes.append(f"In the checkout, but not gated or reviewed: {named(theirs)}")


def _known_edits(run: Run) -> set[str]:
    looks = (e for e in run.state.entries if e.result and e.step in ("baseline", "integrate"))
    return {path for entry in looks for path in run.read(entry).get(_EDITED, [])}
