"""Starts, resumes or undoes a run under its locks, and sees it to an end or a pause."""

import shutil
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import attrs
import trio

from parley_client.board import (
    loop,
    next_steps,
    planning,
    preflight,
    roles,
    settings,
    workspaces,
)
from parley_client.board.artifacts import Artifacts, encode, holding_project
from parley_client.board.ledger import Entry
from parley_client.board.location import channel_of
from parley_client.board.mirror import Mirror
from parley_client.board.run import Brief, Observer, Run
from parley_client.board.summary import Summary, summarise
from parley_client.board.wording import amendment
from parley_client.errors import ParleyError
from parley_client.record_formats import BOARD_VERSION
from parley_client.repo import differences, git, patches, places, signals
from parley_client.repo.snapshots import Snapshot
from parley_client.text.command_lines import command, flag
from parley_client.text.lists import named


def start(request: preflight.Request, observer: Observer) -> Summary:
    project, artifacts = Path(request.brief.project), Artifacts(request.run)
    preflight.check_project(project)
    preflight.check_machine(request.brief.settings)
    with ExitStack() as held:
        with preflight.naming_sandbox():
            held.enter_context(holding_project(project))
            held.enter_context(artifacts.holding())
            if request.brief.settings.worktrees:
                places.prepared("board")
        preflight.check_unused(request.run)
        try:
            begin = _beginning(request, artifacts)
            mirror = held.enter_context(Mirror(request.run, observer.warn))
            mirror.join()
        except BaseException:
            shutil.rmtree(artifacts.path)
            raise
        git.keep(project, workspaces.ref_group(artifacts), begin.tree)
        return _see_through(Run(artifacts, artifacts.begin(begin), mirror, observer))


def _beginning(request: preflight.Request, artifacts: Artifacts) -> Entry:
    brief, chosen = request.brief, request.brief.settings
    # A start that was killed before it had a ledger may have left these.
    shutil.rmtree(artifacts.scratch)
    for stale in artifacts.path.glob("*.json"):
        stale.unlink(missing_ok=True)  # A `._` file goes with the file that it describes.
    work = workspaces.project_tree(artifacts, Path(brief.project))
    baseline, _ = preflight.baseline(work, chosen)
    evidence = artifacts.write("run.json", encode(attrs.asdict(brief)))
    evidence |= artifacts.write("baseline.json", encode(baseline.to_json()))
    if request.contract:
        evidence |= artifacts.write("contract.json", request.contract.dump())
    terms = settings.terms(chosen, BOARD_VERSION)
    units = planning.graph(request.contract) if request.contract else {}
    return Entry(event="begin", evidence=evidence, tree=baseline.tree, terms=terms, units=units)


def resume(name: str, given: Mapping[str, Any], observer: Observer) -> Summary:
    """`given` holds the settings to change, as `settings.amend` takes them."""
    artifacts = Artifacts.existing(name)
    with ExitStack() as held:
        with preflight.naming_sandbox():
            held.enter_context(artifacts.holding())
        state = artifacts.load()
        held.enter_context(holding_project(Path(Brief.of(artifacts, state).project)))
        artifacts.check(state)
        if state.undone:
            raise ParleyError("run_undone", f"Run {name} was undone. Start a new one.")
        mirror = held.enter_context(Mirror(name, observer.warn))
        run = Run(artifacts, state, mirror, observer)
        amended = settings.amend(run.settings, given)
        resuming = _resuming(run, amended)
        if resuming:
            roles.tidy_after_kill(artifacts, state)
        run.amend(amended)
        if resuming or state.step == "good":  # Or an old GOOD would vouch for files changed since.
            workspaces.check_unchanged(run)
        mirror.join()
        if resuming:
            preflight.check_machine(amended)
            artifacts.record(state, resuming)
        return _see_through(run)


def _resuming(run: Run, amended: settings.Settings) -> Entry | None:
    """The entry that lets the run go on. None if it has ended, and was not asked to change."""
    state, name = run.state, run.artifacts.run
    before, after = attrs.asdict(run.settings), attrs.asdict(amended)
    changed = {key: value for key, value in after.items() if value != before[key]}
    if not changed:
        return None if state.ended else Entry(event="resume")
    advice = next_steps.resume_command(name, state)
    if not advice:
        raise ParleyError(
            "usage", f"Run {name} has ended for good. See: {command('board show', name)}"
        )
    terms = settings.terms(amended, state.terms.version)
    if short := [flag(settings.SETTING_OF[bound]) for bound in state.shortfall(terms)]:
        raise ParleyError(
            "usage", f"Run {name} needs a higher {' and '.join(short)}. To go on: {advice}"
        )
    reason = ", ".join(
        amendment(key, before[key], value)
        for key, value in settings.as_flags(amended).items()
        if key in changed
    )
    return Entry(event="resume", reason=reason, settings=changed, terms=terms)


def undo(name: str) -> tuple[list[str], list[str]]:
    """Leaves later changes alone. Returns the paths restored, and what still differs."""
    artifacts = Artifacts.existing(name)
    with artifacts.holding():
        state = artifacts.load()
        if state.undone:
            return [], []
        project = Path(Brief.of(artifacts, state).project)
        baseline = Snapshot.from_json(
            artifacts.read_json(state.entries[0].evidence, "baseline.json")
        )
        with holding_project(project):
            roles.tidy_after_kill(artifacts, state)
            work = workspaces.project_tree(artifacts, project)
            spare = differences.exposed(project, baseline, state.left)
            restored = patches.restore(work, expected=state.left, wanted=baseline.tree, spare=spare)
            left = workspaces.drift(project, baseline, work.snapshot(), baseline.tree)
            left += workspaces.remove_worktrees(artifacts, project)
            artifacts.record(state, Entry(event="undo", reason=named(restored)))
            git.release(project, workspaces.ref_group(artifacts))
    return restored, left


def _see_through(run: Run) -> Summary:
    artifacts, state = run.artifacts, run.state
    run.observer.opened(artifacts.run, str(artifacts.path), channel_of(artifacts.run))
    if not state.ended:
        run.observer.cast(run.settings)
    try:
        run.publish()
        signals.run(partial(_drive, run))
    except KeyboardInterrupt:
        if not state.ended:
            advice = f"To go on: {command('board resume', artifacts.run)}"
            raise ParleyError("interrupted", f"Interrupted. {advice}") from None
    finally:
        with suppress(OSError):
            run.observer.clear()
    if state.ended and not state.bound:  # With the bound raised, the units go on in them.
        for problem in workspaces.remove_worktrees(artifacts, run.project):
            run.observer.warn(problem)
    return summarise(artifacts, state, live=False)


async def _drive(run: Run) -> None:
    try:
        await loop.drive(run)
    except* trio.Cancelled:  # Noted here, where a second signal still has to wait.
        _note_what_is_left(run)
        raise


def _note_what_is_left(run: Run) -> None:
    """The worker has been stopped, so whatever changes from now on is someone else's."""
    if run.state.ended or run.settings.worktrees or not run.state.writer:
        return
    with suppress(ParleyError):
        work = workspaces.project_tree(run.artifacts, run.project)
        tree = work.snapshot(sealed=run.baseline).tree
        git.keep(run.project, workspaces.ref_group(run.artifacts), tree)
        run.artifacts.record(run.state, Entry(event="pause", reason="Interrupted", left=tree))
