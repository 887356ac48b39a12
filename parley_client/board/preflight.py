"""Everything that can refuse a run before an agent is paid for."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import trio

from parley_client.agents import choice
from parley_client.board import artifacts, contract, location, scope, settings
from parley_client.board.run import Brief
from parley_client.board.runnable import CHECK, Runnable
from parley_client.errors import Fix, Fixable, ParleyError
from parley_client.repo import commands, differences, git, places, project_file
from parley_client.repo.project_file import ProjectFile
from parley_client.repo.snapshots import Snapshot, WorkTree
from parley_client.store.home import Store
from parley_client.text.command_lines import Blank, command
from parley_client.text.lists import named


class Request(NamedTuple):
    run: str
    brief: Brief
    contract: contract.Contract | None
    notes: list[tuple[str, str]]
    """What the user should hear at once: each a code and a text."""


def request(
    task: str | None,
    project: str,
    file: str | None,
    label: str | None,
    given: Mapping[str, Any],
) -> Request:
    """`given` holds the flags, as for `settings.resolve`."""
    root, known, notes = _directory(project), ProjectFile(), []
    if top := _as_top(root):
        root, known = top, project_file.read(top)
        if unused := project_file.unused_edit(root):
            notes.append(("uncommitted_project_file", unused))
    chosen = _settings(given, root, known)
    if chosen.worktree_setup is not None:
        commands.split(chosen.worktree_setup)
    runnable = Runnable.of(root, known, chosen)
    ready = None
    if file is not None:
        ready = contract.parse(
            contract.read(file),
            task=task,
            max_units=chosen.max_units,
            project=root,
            runnable=runnable,
        )
        task = ready.task
        notes += [("scope_left_out", f"{why}.") for why in scope.left_out(ready.scope)]
    if task is None:
        fix = Fix("Give one, or a contract that holds one:", {"contract": Blank("FILE")})
        raise Fixable("usage", "There is no task.", fix)
    problems = (runnable.problem(CHECK + name) for name in known.checks)
    notes += [("check_cannot_start", f"No plan can use {why}.") for why in problems if why]
    if label is None:
        label = f"{datetime.now():%m%d-%H%M}-{os.urandom(2).hex()}"
    brief = Brief(settings.check_task(task), str(root), chosen, known)
    check_unused(settings.check_run_id(label))
    return Request(label, brief, ready, notes)


def repository(project: str) -> Path:
    """The top of the work tree that holds this directory."""
    return _top_above(_directory(project))


def _directory(project: str) -> Path:
    if not project or not (root := Path(project).resolve()).is_dir():
        raise ParleyError("usage", f"`project` {project!r} is not a directory.")
    return root


def _top_above(directory: Path) -> Path:
    try:
        return git.top_level(directory)
    except ParleyError as error:
        raise ParleyError("not_git", f"A run needs a git work tree. {error}") from error


def _as_top(root: Path) -> Path | None:
    """As the disk spells it, where letter case is ignored. `check_project` explains a None."""
    with suppress(ParleyError, OSError):
        if (top := git.top_level(root)).samefile(root):
            return top
    return None


def _settings(given: Mapping[str, Any], root: Path, known: ProjectFile) -> settings.Settings:
    """A model that the file's own agent cannot run is a mistake in the file, with a line."""
    for seat, role in known.roles.items():
        if role.model and (role.agent or given.get(f"{seat}_agent") is None):
            try:
                choice.for_role(writes=settings.SEATS[seat].writes, configured=role)
            except ParleyError as error:
                keys = ("board", seat, "model")
                raise project_file.mistake(root, keys, f"is refused. {error}") from error
    return settings.resolve(given, os.environ, known)


def check_unused(run: str) -> None:
    if taken := artifacts.spelling_of(run):
        advice = f"Choose another `run_id`, or: {command('board resume', taken)}"
        raise ParleyError("run_exists", f"There is already a run {taken}. {advice}")


def check_project(project: Path) -> None:
    top = _top_above(project)
    git.check_version(project)
    if top != project:
        fix = Fix("Give the top of the repository:", {"project": str(top)})
        raise Fixable("usage", f"{project} is a subdirectory.", fix)
    for place, variable in (
        (location.home(), "XDG_STATE_HOME"),
        (places.chosen("board"), "XDG_STATE_HOME"),
        (Store().path, "PARLEY_HOME"),
    ):
        if Path(place).resolve().is_relative_to(project):
            raise ParleyError(
                "inside_project",
                f"{place} is inside the project, where workers write. Set {variable} to a "
                "directory outside it.",
            )


def check_machine(chosen: settings.Settings) -> None:
    settings.check_installed(chosen)
    # The usual worker's sandbox has no network. Another may, and shows at the first write.
    if os.environ.get(choice.usual(writes=True).harness.sandbox_marker):
        raise _sandboxed("reach the network")
    try:
        trio.run(trio.lowlevel.checkpoint)
    except PermissionError as error:
        raise _sandboxed("supervise processes") from error


@contextmanager
def naming_sandbox() -> Iterator[None]:
    """Around a run's first writes."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EROFS, errno.EPERM):  # How the sandboxes refuse.
            raise
        raise _sandboxed(f"write to {location.home()}") from error


def _sandboxed(need: str) -> ParleyError:
    return ParleyError(
        "sandboxed",
        f"The board cannot {need}: it seems to be in a sandbox. Run it outside the sandbox; "
        "its workers get their own.",
    )


def baseline(work: WorkTree, chosen: settings.Settings) -> tuple[Snapshot, list[str]]:
    """The snapshot, and the paths that make it dirty."""
    snapshot = work.snapshot()
    dirty = differences.uncommitted(work.root, snapshot)
    if dirty and not chosen.allow_dirty:
        raise ParleyError(
            "dirty_tree",
            f"The project has uncommitted changes: {named(dirty)}. Commit them, or add "
            "`allow_dirty` to build on them.",
        )
    if chosen.worktrees and snapshot.head is None:
        raise ParleyError("usage", "`worktrees` needs a repository with a commit.")
    return snapshot, dirty


def preview(asked: Request, *, allow_non_git: bool) -> dict[str, Any]:
    project, chosen = Path(asked.brief.project), asked.brief.settings
    head, dirty = None, list[str]()
    try:
        check_project(project)
    except ParleyError as error:
        if error.code != "not_git" or not allow_non_git:
            raise
    else:
        with tempfile.TemporaryDirectory(prefix="parley-") as cache:
            snapshot, dirty = baseline(WorkTree(project, Path(cache)), chosen)
        head = snapshot.head or "no commit yet"
    return {
        "dryRun": True,
        "task": asked.brief.task,
        "project": asked.brief.project,
        "settings": settings.as_flags(chosen),
        "cast": settings.cast(chosen),
        "checks": {name: str(it) for name, it in asked.brief.project_file.checks.items()},
        "setup": list(map(str, Runnable.of(project, asked.brief.project_file, chosen).setup)),
        "head": head,
        "dirty": dirty,
        "units": asked.contract.ids if asked.contract else [],
        "programs": {program: shutil.which(program) for program in settings.programs(chosen)},
    }
