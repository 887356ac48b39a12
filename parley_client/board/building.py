"""A unit's steps but the gate: its checkpoint, its worker, and the way back from a worktree."""

from contextlib import suppress

import trio

from parley_client.board import checkout, gate, hidden_files, prompts, roles, workspaces
from parley_client.board.ledger import Entry
from parley_client.board.run import Run, Step, blocking
from parley_client.board.verdict import Blocker, Repair
from parley_client.errors import ParleyError
from parley_client.repo import patches


async def assign(run: Run, step: Step) -> None:
    if run.settings.worktrees:
        base = run.state.units[step.unit].base
        place, checkpoint = await workspaces.new_worktree(run, step, step.unit, base)
    else:
        place = workspaces.project_tree(run.artifacts, run.project)
        checkpoint = await workspaces.require_tree(run, step, run.state.tree)
    step.entry.tree = checkpoint.tree
    step.evidence |= {"anchors": run.anchors(), "checkpoint": checkpoint.to_json()}
    patterns = run.contract.unit(step.unit).scope
    step.evidence["ignored"] = await blocking(
        hidden_files.candidates, place.root, patterns, checkpoint.tree
    )
    faults = prompts.describe([repair.blocker for repair in _repairs(run, step.unit)])
    step.end("ok", "; ".join(faults) or run.contract.unit(step.unit).goal)


async def work(run: Run, step: Step) -> None:
    place, checkpoint = workspaces.assigned(run, step.unit)
    contract = run.contract
    red = gate.last_red(run, step.unit)
    if red and run.read(red).get("idle") and not _is_resumed_since(run, red):
        words = red.said or "It said nothing."
        step.stop(f"{words}\n(It changed nothing, and the gate is red: {red.reason})")
    prompt = prompts.worker(
        contract,
        contract.unit(step.unit),
        repairs=_repairs(run, step.unit),
        gate=gate.for_prompt(run.read(red)) if red else "",
        already_red=gate.already_red(run),
        project_file=run.brief.project_file,
        advice=run.advice(step),
    )
    outcome = await roles.work(run, step, place.root, prompt)
    step.evidence["words"] = outcome.answer if isinstance(outcome.answer, str) else ""
    # Even after a failure, so that `undo` knows what the worker left.
    now = await workspaces.look(place, checkpoint)
    step.entry.tree = await workspaces.keep(run, now.tree)
    step.entry.left = "" if run.settings.worktrees else now.tree
    if (now.head, now.branch) != (checkpoint.head, checkpoint.branch):
        step.end("fatal", f"HEAD moved while unit {step.unit} was built, to {now.head}")
    # Not every agent says that it waits for its provider, but one that waits changes nothing.
    is_overdue = outcome.failure == "crash" and step.evidence["call"]["timedOut"]
    if is_overdue and now.tree == _latest_tree(run, step.unit):
        advice = "It changed nothing. Check that its provider answers, or raise that limit"
        step.end("paused", f"{outcome.detail} {advice}")
    roles.end_if_failed(step, outcome, "bad")
    if words := prompts.stop_reason(outcome.answer):
        step.stop(words)
    step.end("ok")


def _latest_tree(run: Run, unit: str) -> str:
    return next(e.tree for e in reversed(run.state.entries) if e.unit == unit and e.tree)


def _is_resumed_since(run: Run, entry: Entry) -> bool:
    return any(later.event == "resume" for later in run.state.entries[entry.claim :])


async def merge(run: Run, step: Step) -> None:
    green = run.state.last("gate", unit=step.unit)
    assert green is not None
    patch = run.artifacts.read(green.evidence, ".patch")
    project = workspaces.project_tree(run.artifacts, run.project)
    step.evidence |= {"anchors": run.anchors(green), "onto": run.state.tree}
    now = await workspaces.look(project, run.baseline)
    await blocking(checkout.require_no_collision, run, step, now, merging=True)
    # Once a file is written the ledger must hear of it, even if another unit has ended the run.
    with trio.CancelScope(shield=True):
        try:
            merged = await blocking(patches.apply, project, patch, run.state.tree)
        except ParleyError as error:
            if error.code != "changed_since":
                raise
            step.end("paused", f"Unit {step.unit} collides with the checkout. {error.message}")
        kept = await workspaces.keep(run, merged)
        step.entry.tree = step.entry.left = step.evidence["tree"] = kept
        with suppress(ParleyError):  # The end of the run tries again, and reports it.
            path = workspaces.unit_path(run.artifacts, step.unit)
            await workspaces.discard(run, step, path, green.tree)
    step.end("ok")


def _repairs(run: Run, unit: str) -> list[Repair]:
    triage = run.state.last("triage")
    return [
        Repair(unit, Blocker(**repair["blocker"]), repair["advice"])
        for repair in (run.read(triage)["repairs"] if triage else [])
        if repair["unit"] == unit
    ]
