"""What the user can do with a run that is not at work. Each command must run as it is printed."""

import shlex
from collections.abc import Iterator
from itertools import takewhile
from typing import TypedDict

from parley_client.board import settings
from parley_client.board.artifacts import Artifacts
from parley_client.board.ledger import State
from parley_client.board.location import channel_of
from parley_client.board.mirror import advising
from parley_client.board.run import Brief
from parley_client.board.wording import AGENTS_AND_MODELS
from parley_client.board.workspaces import ref_group
from parley_client.repo import patterns
from parley_client.text.command_lines import Blank, command, flags

# The settings that a new run should have too, where they are not the defaults.
_CARRIED = ("worktrees", "worktree_setup", "max_cost", "max_tokens", *settings.BOUNDS)
# More than these are better served by a pattern.
_MOST_OUTPUTS = 10


class NextStep(TypedDict):
    to: str
    """It completes "To"."""
    command: str


def of(artifacts: Artifacts, state: State, brief: Brief) -> list[NextStep]:
    """The likeliest comes last, where the eye ends."""
    return [NextStep(to=to, command=line) for to, line in _choices(artifacts, state, brief)]


def resume_command(run: str, state: State) -> str | None:
    """None if the run cannot go on."""
    wanted = settings.raised(state) if state.ended else {}
    return None if wanted is None else command("board resume", run, **wanted)


def _choices(artifacts: Artifacts, state: State, brief: Brief) -> Iterator[tuple[str, str]]:
    run = artifacts.run
    if state.undone:
        return
    if state.ended:
        yield "take the changes back", command("board undo", run)
    if state.step == "good":
        yield "commit them to a new branch", command("board deliver", run, branch=Blank("NAME"))
    elif not (resume := resume_command(run, state)):
        yield from _starting_again(artifacts, state, brief)
    else:
        latest = list(takewhile(lambda entry: entry.event != "resume", reversed(state.entries)))
        if any(entry.said for entry in latest):
            yield "advise the worker", " && ".join(advising(channel_of(run), "worker"))
        if outputs := sorted({path for entry in latest for path in entry.outputs}):
            if len(outputs) > _MOST_OUTPUTS or not all(map(_names_itself, outputs)):
                outputs = [Blank("PATTERN")]
            yield "let the checks write that, and go on", f"{resume} {_declaring(outputs)}"
        yield "raise the bound and go on" if state.bound else "go on", resume


def _starting_again(artifacts: Artifacts, state: State, brief: Brief) -> Iterator[tuple[str, str]]:
    chosen = brief.settings
    carried = {
        name: getattr(chosen, name)
        for name in _CARRIED
        if getattr(chosen, name) != getattr(settings.DEFAULTS, name)
    }
    carried |= {
        name: getattr(chosen, name) for name in AGENTS_AND_MODELS if name not in chosen.unchosen
    }

    def starting(*task: str, **more: object) -> str:
        options = {"project": brief.project, "trusted_task": True, **more, **carried}
        return f"{command('board run', *task, **options)} {_declaring(chosen.outputs)}".rstrip()

    if not state.last("critique"):  # Nothing was built, and no plan is worth keeping.
        dirty = {"allow_dirty": chosen.allow_dirty}
        if state.ready_made:
            yield "start again, with a mended contract", starting(contract=Blank("FILE"), **dirty)
        else:
            yield "start again", starting(Blank("'TASK'"), **dirty)
        return
    git = shlex.join(["git", "-C", brief.project])
    for unit, base, built in _unmerged(state):
        ref = f"refs/parley/{ref_group(artifacts)}/{built}"
        bring = f"{git} diff-tree -p --binary {base} {ref} | {git} apply"
        yield f"bring the unmerged work of unit {unit} into the project", bring
    planned = state.last("plan") or state.entries[0]
    sealed = next(name for name in planned.evidence if name.endswith("contract.json"))
    yield "check what is there, which a new run takes on trust", f"{git} status"
    yield "start again from it", starting(contract=artifacts.path / sealed, allow_dirty=True)


def _unmerged(state: State) -> Iterator[tuple[str, str, str]]:
    """Each unit with work that is only in its worktree: its first tree there, and its last."""
    for unit in state.units if state.terms.worktrees else ():
        steps = [entry for entry in state.entries if entry.unit == unit and entry.tree]
        if assigned := state.last("assign", unit=unit):
            since = {entry.step: entry.tree for entry in steps if entry.claim > assigned.claim}
            if "merge" not in since and since.get("work", assigned.tree) != assigned.tree:
                yield unit, assigned.tree, since["work"]


def _names_itself(path: str) -> bool:
    """A check chooses its file's name, which as a pattern could cover much more."""
    return not (patterns.problem(path) or {"*", "?"} & set(path))


def _declaring(outputs: list[str]) -> str:
    return " ".join(flags(output=pattern) for pattern in outputs)
