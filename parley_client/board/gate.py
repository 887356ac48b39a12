"""The gate: compares the tree with the scope, then runs the commands. No model has a say.

It takes a snapshot, and checks what changed since the unit's checkpoint. Only a tree that kept to
its scope gets its commands run, and a second snapshot then shows that they changed nothing. A fault
that the worker could mend ends the step as `bad`, and one that nobody can take back as `fatal`.
"""

import json
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import attrs

from parley_client.board import scope, workspaces
from parley_client.board.artifacts import encode, kept_clutter, sha256
from parley_client.board.run import Run, Step, blocking
from parley_client.repo import clutter, differences, git, patches
from parley_client.repo.checks import Check
from parley_client.repo.snapshots import Snapshot, WorkTree
from parley_client.text.lists import named

# Of each stream, in a prompt: the first error and the summary of a test run.
_QUOTED = 8000
_SHOWN = ("problems", "head", "tree", "changed", "diffSha256", "commands")


async def of_unit(run: Run, step: Step) -> None:
    unit = run.contract.unit(step.unit)
    place, checkpoint = workspaces.assigned(run, unit.id)
    step.evidence["anchors"] = run.anchors(run.state.last("assign", unit=unit.id))
    now = await blocking(place.snapshot, sealed=checkpoint)
    built = run.state.last("work", unit=unit.id)
    if built is None or built.tree != now.tree:
        step.end("fatal", f"The tree changed between unit {unit.id}'s worker and its gate")
    delta = await blocking(differences.between, place.root, checkpoint, now)
    step.evidence["delta"] = delta.paths
    if delta.head_moved or delta.protected:  # Nothing that we hold could put these back.
        step.end("fatal", f"Unit {unit.id}: {'; '.join(delta.violations)}")
    if strays := scope.outside(unit.scope, delta.paths):
        exposed = await blocking(differences.exposed, place.root, checkpoint, now.tree)
        if theirs := sorted(exposed.intersection(strays)):  # A retry would delete them.
            step.end("fatal", f"Unit {unit.id} stopped ignoring {named(theirs)}")
    problems = delta.violations + _outside(unit.scope, delta.paths, "unit")
    await _judge(run, step, place, now, problems, unit.verify)
    if run.settings.worktrees:
        step.files["patch"] = await blocking(patches.make, run.project, checkpoint.tree, now.tree)
    step.end("ok")


async def of_whole(run: Run, step: Step) -> None:
    """Every unit's commands again, since a later unit can break an earlier one."""
    contract = run.contract
    step.evidence["anchors"] = run.anchors()
    now = await workspaces.require_tree(run, step, run.state.tree, fresh=True)
    texts = [*(text for unit in contract.ordered() for text in unit.verify), *contract.verify]
    await _judge(run, step, workspaces.project_tree(run.artifacts, run.project), now, [], texts)
    step.end("ok")


async def _judge(
    run: Run, step: Step, place: WorkTree, now: Snapshot, problems: list[str], texts: Iterable[str]
) -> None:
    """Returns only if the tree is green."""
    step.entry.tree = now.tree
    changed = await _describe(run, step, place.root, now)
    problems = problems or _outside(run.contract.scope, changed, "contract")
    step.evidence |= {"problems": problems, "commands": []}
    if not problems:  # Or the commands themselves may have been tampered with.
        with _without_new_clutter(run, step, place.root, now):
            problems += await _verify(run, step, place.root, texts)
        after = await blocking(place.snapshot, sealed=now, fresh=not step.unit)
        if mutated := await blocking(differences.between, place.root, now, after):
            if place.root == run.project:
                step.entry.left = await workspaces.keep(run, after.tree)
            problems.append(
                f"Verification changed the tree: {workspaces.changes_in_words(mutated)}"
            )
            step.end("fatal", problems[-1])
    run.artifacts.check(run.state)
    if problems:
        # Not the output, whose times and addresses differ from one run to the next.
        step.entry.failure = sha256(encode(problems))
        step.end("bad", "; ".join(problems))


def _without_new_clutter(
    run: Run, step: Step, root: Path, now: Snapshot
) -> AbstractContextManager[None]:
    """No tree holds it, so no pass may rest on it."""
    new = [path for path, _ in now.clutter.items() - run.baseline.clutter.items()]
    of_worktree = run.artifacts.scratch / f"clutter-{step.claim}"
    return clutter.set_aside(root, new, kept_clutter(root) if root == run.project else of_worktree)


async def _describe(run: Run, step: Step, root: Path, now: Snapshot) -> list[str]:
    """Put the tree's state in the evidence. Returns the paths changed since the baseline."""
    changes = await blocking(differences.changes, root, run.baseline.tree, now.tree)
    diff = await blocking(differences.text_diff, root, run.baseline.tree, now.tree)
    untracked = await blocking(git.git, root, "ls-files", "-z", "--others", "--exclude-standard")
    step.files["diff"] = diff.encode()
    step.evidence |= {
        "head": now.head,
        "tree": now.tree,
        "stateSha256": now.digest,
        "diffSha256": sha256(step.files["diff"]),
        "changed": [change.path for change in changes],
        "untracked": [path for path in git.names(untracked) if path not in now.clutter],
        "fingerprints": [attrs.asdict(change) for change in changes],
    }
    return [change.path for change in changes]


async def _verify(run: Run, step: Step, root: Path, texts: Iterable[str]) -> list[str]:
    checks = run.checks(root)
    try:
        failed = await checks.verify(
            dict.fromkeys(texts), checkout=run.project, setup_option="worktree_setup"
        )
    finally:
        step.evidence["commands"] = [record(check) for check in checks.ran]
    return [failed.failure] if failed else []


def _outside(patterns: Iterable[str], paths: list[str], whose: str) -> list[str]:
    strays = scope.outside(list(patterns), paths)
    return [f"changed outside the {whose}'s scope: {named(strays)}"] if strays else []


def record(check: Check) -> dict[str, Any]:
    done = check.done
    return {
        "command": check.text,
        "argv": check.argv,
        "exitCode": done.code,
        "timedOut": done.timed_out,
        "truncated": done.truncated,
        "seconds": round(done.seconds, 3),
        "stdout": done.stdout.decode(errors="backslashreplace"),
        "stderr": done.stderr.decode(errors="backslashreplace"),
    }


def for_prompt(evidence: dict[str, Any]) -> str:
    shown = {key: evidence[key] for key in _SHOWN}
    shown["commands"] = [
        command | {stream: _clipped(command[stream]) for stream in ("stdout", "stderr")}
        for command in evidence["commands"]
    ]
    return json.dumps(shown, indent=1, ensure_ascii=False)


def _clipped(text: str) -> str:
    half = _QUOTED // 2
    return text if len(text) <= _QUOTED else f"{text[:half]}\n[…]\n{text[-half:]}"
