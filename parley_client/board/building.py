"""A unit's steps but the gate: its checkpoint, its worker, and the way back from a worktree."""

from contextlib import suppress
from pathlib import Path

import trio

from parley_client.board import gate, prompts, roles, workspaces
from parley_client.board.run import Run, Step, blocking
from parley_client.board.verdict import Blocker, Repair
from parley_client.errors import ParleyError
from parley_client.repo import differences, patches, worktrees
from parley_client.repo.snapshots import Snapshot
from parley_client.store.folder import Folder
from parley_client.text.lists import named


async def assign(run: Run, step: Step) -> None:
    if run.settings.worktrees:
        checkpoint = await _new_worktree(run, step)
    else:
        checkpoint = await workspaces.require_tree(run, step, run.state.tree)
    step.entry.tree = checkpoint.tree
    step.evidence |= {"anchors": run.anchors(), "checkpoint": checkpoint.to_json()}
    faults = prompts.describe([repair.blocker for repair in _repairs(run, step.unit)])
    step.end("ok", "; ".join(faults) or run.contract.unit(step.unit).goal)


async def _new_worktree(run: Run, step: Step) -> Snapshot:
    tree = run.state.units[step.unit].base
    if (earlier := workspaces.unit_path(run, step.unit)).exists():
        await blocking(worktrees.remove, run.project, earlier)
    path = workspaces.unit_path(run, step.unit)  # With that one gone, it may be elsewhere.
    Folder(str(path.parent)).create()
    await blocking(worktrees.create, run.project, path, head=run.baseline.head, tree=tree)
    if run.settings.worktree_setup:
        await _set_up(run, step, path, run.settings.worktree_setup)
    checkpoint = await blocking(workspaces.unit_tree(run, step.unit, step.claim).snapshot)
    if changes := await blocking(differences.changes, run.project, tree, checkpoint.tree):
        paths = named([change.path for change in changes])
        step.end("fatal", f"Setting up the worktree may change only ignored files, not {paths}")
    return checkpoint


async def _set_up(run: Run, step: Step, path: Path, command: str) -> None:
    checks = run.checks(path)
    failed = await checks.set_up([command], with_credentials=True)  # It is the operator's own.
    step.evidence["setup"] = gate.record(checks.ran[0])
    if failed:
        step.end("paused", f"`worktree_setup` failed: {failed.failure}")


async def work(run: Run, step: Step) -> None:
    place, checkpoint = workspaces.assigned(run, step.unit)
    contract = run.contract
    red = run.state.last("gate", unit=step.unit, result="bad")
    assignment = run.state.last("assign", unit=step.unit)
    is_retry = red and assignment and red.claim > assignment.claim
    prompt = prompts.worker(
        contract,
        contract.unit(step.unit),
        repairs=_repairs(run, step.unit),
        gate=gate.for_prompt(run.read(red)) if is_retry else "",
    )
    outcome = await roles.work(run, step, place.root, prompt)
    # Even after a failure, so that `undo` knows what the worker left.
    now = await blocking(place.snapshot, sealed=checkpoint)
    step.entry.tree = await workspaces.keep(run, now.tree)
    step.entry.left = "" if run.settings.worktrees else now.tree
    if (now.head, now.branch) != (checkpoint.head, checkpoint.branch):
        step.end("fatal", f"HEAD moved while unit {step.unit} was built, to {now.head}")
    roles.end_if_failed(step, outcome, "bad")
    step.end("ok")


async def merge(run: Run, step: Step) -> None:
    green = run.state.last("gate", unit=step.unit)
    assert green is not None
    patch = run.artifacts.read(green.evidence, ".patch")
    project = workspaces.project_tree(run.artifacts, run.project)
    step.evidence |= {"anchors": run.anchors(green), "onto": run.state.tree}
    # The files may hold part of this very patch, if a merge was cut short.
    await workspaces.require_tree(run, step, None)
    # Once a file is written the ledger must hear of it, even if another unit has ended the run.
    with trio.CancelScope(shield=True):
        merged = await blocking(patches.apply, project, patch, run.state.tree)
        kept = await workspaces.keep(run, merged)
        step.entry.tree = step.entry.left = step.evidence["tree"] = kept
        await workspaces.require_tree(run, step, merged)
        with suppress(ParleyError):  # The end of the run tries again, and reports it.
            await blocking(worktrees.remove, run.project, workspaces.unit_path(run, step.unit))
    step.end("ok")


def _repairs(run: Run, unit: str) -> list[Repair]:
    triage = run.state.last("triage")
    return [
        Repair(unit, Blocker(**repair["blocker"]), repair["advice"])
        for repair in (run.read(triage)["repairs"] if triage else [])
        if repair["unit"] == unit
    ]
