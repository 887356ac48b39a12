"""The gate: compares the tree with the scope, then runs the commands. No model has a say.

It takes a snapshot, and checks what changed since the unit's checkpoint. Only a tree that kept to
its scope gets its commands run, and a second snapshot then shows that they changed nothing. A fault
that the worker could mend ends the step as `bad`, one that the user could as `paused`, and one that
nobody can take back as `fatal`.
"""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import attrs

from parley_client.board import check_records, checking, hidden_files, outputs, scope, workspaces
from parley_client.board.artifacts import encode, kept_clutter, sha256
from parley_client.board.ledger import Entry
from parley_client.board.run import Run, Step, blocking
from parley_client.repo import clutter, differences, git, ignored_files, patches
from parley_client.repo.snapshots import Snapshot, WorkTree
from parley_client.text.lists import named

_SHOWN = ("problems", "head", "tree", "changed", "diffSha256", "commands", "removedVariables")


async def of_baseline(run: Run, step: Step) -> None:
    """Shows what is red before any work, and meets a check's mishaps before a worker is paid."""
    step.evidence["anchors"] = run.anchors()
    place, now = await workspaces.for_checks(run, step)
    _mark(run, step, place, now)
    texts = run.contract.verify
    failed = await checking.run_all(run, step, place.root, texts, despite_failure=True)
    await checking.require_untouched(run, step, place, now)
    await checking.require_started(run, step, place.root, failed, run.contract.scope)
    if run.settings.worktrees:
        await workspaces.discard(run, step, place.root)
    step.evidence["problems"] = problems = [check.failure for check in failed]
    step.end("ok", f"Red before any work: {'; '.join(problems)}" if problems else "Green")


async def of_unit(run: Run, step: Step) -> None:
    unit = run.contract.unit(step.unit)
    place, checkpoint = workspaces.assigned(run, unit.id)
    step.evidence["anchors"] = run.anchors(run.state.last("assign", unit=unit.id))
    built = run.state.last("work", unit=unit.id)
    assert built is not None
    now = await _as_built(run, step, place, checkpoint, built)
    _mark(run, step, place, now)
    delta = outputs.apart(run, await blocking(differences.between, place.root, checkpoint, now))
    step.evidence["delta"] = delta.paths
    # A worker may run the checks too, and what those write is no breach of its own.
    written = checking.written_before(run, step, built.claim)
    is_breach = any(p not in written and not ignored_files.is_database(p) for p in delta.protected)
    if delta.head_moved or is_breach:  # Nothing that we hold could put these back.
        step.end("fatal", f"Unit {unit.id}: {'; '.join(delta.violations)}")
    if strays := scope.outside(unit.scope, delta.paths):
        exposed = await blocking(differences.exposed, place.root, checkpoint, now.tree)
        if theirs := sorted(exposed.intersection(strays)):  # A retry would delete them.
            step.end("fatal", f"Unit {unit.id} stopped ignoring {named(theirs)}")
    if delta.protected:
        who = f"Unit {unit.id}'s worker or a check"
        checking.pause_for_files(run, step, place.root, who, delta.protected)
    hidden = await blocking(hidden_files.of_unit, run, unit.id, place.root, checkpoint, now.tree)
    problems = delta.violations + _outside(unit.scope, delta.paths, "unit")
    await _judge(run, step, place, now, problems, unit.verify, hidden)
    hidden = step.evidence["hidden"]
    if step.evidence["problems"]:
        _note_if_idle(run, step, built, checkpoint)
        _end_red(step)
    if run.settings.worktrees:
        step.files["patch"] = await blocking(patches.make, run.project, checkpoint.tree, now.tree)
    if hidden:
        step.entry.notes.append(hidden_files.in_words(hidden))
        if run.settings.worktrees:
            folder = await blocking(hidden_files.save, run, place.root, hidden)
            step.entry.notes[-1] += f". There is a copy in {folder}"
    step.end("ok")


async def _as_built(
    run: Run, step: Step, place: WorkTree, checkpoint: Snapshot, built: Entry
) -> Snapshot:
    """The unit's tree as its worker left it, but for outputs."""
    now = await workspaces.look(place, checkpoint)
    claims = (e for e in run.state.entries[built.claim : step.claim] if e.event == "claim")
    if run.settings.worktrees and ("gate", step.unit) in ((e.step, e.unit) for e in claims):
        # Its checks have run here before. The worktree is ours, so we are the ones to restore it.
        written = checking.written_before(run, step, built.claim)
        written.update(await blocking(outputs.changed, run, built.tree, now.tree))
        await workspaces.keep(run, now.tree)
        await blocking(outputs.take_back, place, built.tree, checkpoint, now, written.__contains__)
        now = await workspaces.look(place, checkpoint)
    if await blocking(outputs.changed, run, built.tree, now.tree):
        step.end("fatal", f"The tree changed between unit {step.unit}'s worker and its gate")
    return await workspaces.without_outputs(run, step, place, checkpoint.tree, checkpoint, now)


def _note_if_idle(run: Run, step: Step, built: Entry, checkpoint: Snapshot) -> None:
    """A worker that changed nothing would do the same again, so its words are for the user."""
    red = last_red(run, step.unit)
    before = (red.tree, run.read(red).get("hidden", [])) if red else (checkpoint.tree, [])
    if before == (step.entry.tree, step.evidence["hidden"]):
        step.evidence["idle"] = True
        step.entry.said = run.read(built).get("words", "")


def last_red(run: Run, unit: str) -> Entry | None:
    """The unit's latest red gate since it was assigned."""
    red, assignment = (
        run.state.last("gate", unit=unit, result="bad"),
        run.state.last("assign", unit=unit),
    )
    return red if red and assignment and red.claim > assignment.claim else None


async def of_whole(run: Run, step: Step) -> None:
    """Every unit's commands again, since a later unit can break an earlier one."""
    contract = run.contract
    step.evidence["anchors"] = run.anchors()
    place, now = await workspaces.for_checks(run, step)
    _mark(run, step, place, now)
    texts = [*(text for unit in contract.ordered() for text in unit.verify), *contract.verify]
    hidden = await blocking(hidden_files.of_whole, run, place.root, now.tree)
    await _judge(run, step, place, now, [], texts, hidden)
    if run.settings.worktrees:  # They never came back from their units' worktrees.
        step.evidence["hidden"] = hidden_files.so_far(run)
    if step.evidence["problems"]:
        _end_red(step)
    step.end("ok")


def _mark(run: Run, step: Step, place: WorkTree, now: Snapshot) -> None:
    step.entry.tree = now.tree
    if place.root == run.project:
        step.entry.left = now.tree


async def _judge(
    run: Run,
    step: Step,
    place: WorkTree,
    now: Snapshot,
    problems: list[str],
    texts: Iterable[str],
    hidden: Sequence[str],
) -> None:
    """Leaves `problems` and `hidden` in the evidence."""
    root = place.root
    changed = await _describe(run, step, root, now)
    problems = problems or _outside(run.contract.scope, changed, "contract")
    step.evidence |= {"problems": problems, "commands": [], "hidden": hidden}
    if not problems:  # Or the commands themselves may have been tampered with.
        # No tree holds these, so no pass may rest on them.
        aside = [*(path for path, _ in now.clutter.items() - run.baseline.clutter.items()), *hidden]
        of_worktree = run.artifacts.scratch / f"clutter-{step.unit}"
        with clutter.set_aside(
            root, aside, kept_clutter(root) if root == run.project else of_worktree
        ):
            failed = await checking.run_all(run, step, root, texts)
            step.evidence["hidden"] = [path for path in hidden if not (root / path).exists()]
        problems += [check.failure for check in failed]
        after = await checking.require_untouched(run, step, place, now)
        step.evidence["stateSha256"] = after.digest
        patterns = run.contract.unit(step.unit).scope if step.unit else run.contract.scope
        await checking.require_started(run, step, root, failed, patterns)
    run.artifacts.check(run.state)


def _end_red(step: Step) -> None:
    problems = step.evidence["problems"]
    if step.evidence["hidden"]:
        problems.append(hidden_files.in_words(step.evidence["hidden"]))
    # Not the output, whose times and addresses differ from one run to the next.
    step.entry.failure = sha256(encode(problems))
    step.end("bad", "; ".join(problems))


async def _describe(run: Run, step: Step, root: Path, now: Snapshot) -> list[str]:
    """Put the tree's state in the evidence. Returns the paths changed since the baseline."""
    changes = await blocking(differences.changes, root, run.baseline.tree, now.tree)
    diff = await blocking(differences.text_diff, root, run.baseline.tree, now.tree)
    step.files["diff"] = diff.encode()
    step.evidence |= {
        "head": now.head,
        "tree": now.tree,
        "stateSha256": now.digest,
        "diffSha256": sha256(step.files["diff"]),
        "changed": [change.path for change in changes],
        "untracked": await blocking(_untracked, root, now),
        "fingerprints": [attrs.asdict(change) for change in changes],
    }
    return [change.path for change in changes]


def _untracked(root: Path, now: Snapshot) -> list[str]:
    """Those that HEAD lacks. The index would not do, since a worktree's holds its whole tree."""
    head = now.head or git.line(git.git(root, "mktree"))
    return [each.path for each in differences.changes(root, head, now.tree) if each.status == "A"]


def _outside(patterns: Iterable[str], paths: list[str], whose: str) -> list[str]:
    strays = scope.outside(list(patterns), paths)
    return [f"changed outside the {whose}'s scope: {named(strays)}"] if strays else []


def for_prompt(evidence: dict[str, Any]) -> str:
    shown = {key: evidence[key] for key in _SHOWN if key in evidence}
    shown["commands"] = list(map(check_records.clipped, evidence["commands"]))
    if warning := caveat(evidence):
        shown["hiddenFiles"] = f"{warning}. If the change needs such a file, it is incomplete."
    if taken := evidence.get("outputs"):
        shown["outputs"] = f"Declared as outputs of checks, so changes are dropped: {named(taken)}"
    return json.dumps(shown, indent=1, ensure_ascii=False)


def in_words(evidence: dict[str, Any]) -> str:
    """Why a gate is red, with the end of what the failed command printed."""
    endings = [
        check_records.ending(each) for each in evidence["commands"] if check_records.is_red(each)
    ]
    return "".join(["; ".join(evidence["problems"]), *endings])


def already_red(run: Run) -> list[str]:
    """Each command that failed on the baseline. A release's run did not look."""
    if not (baseline := run.state.last("baseline")):
        return []
    evidence = run.read(baseline)
    red = filter(check_records.is_red, evidence["commands"])
    return [
        f"{how}{check_records.ending(each)}"
        for how, each in zip(evidence["problems"], red, strict=True)
    ]


def caveat(evidence: dict[str, Any]) -> str:
    """What a green gate does not cover. Usually nothing."""
    return hidden_files.in_words(evidence["hidden"]) if evidence.get("hidden") else ""
