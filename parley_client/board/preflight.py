"""Everything that can refuse a run before an agent is paid for."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import trio

from parley_client.board import artifacts, contract, location, settings
from parley_client.board.run import Brief
from parley_client.errors import Fix, Fixable, ParleyError
from parley_client.repo import commands, differences, git, places
from parley_client.repo.snapshots import Snapshot, WorkTree
from parley_client.store.home import Store
from parley_client.text.command_lines import Blank, command
from parley_client.text.lists import named

_PROGRAMS = [agent.harness.program for agent in settings.AGENTS]


class Request(NamedTuple):
    run: str
    brief: Brief
    contract: contract.Contract | None


def request(
    task: str | None, project: str, file: str | None, label: str | None, chosen: settings.Settings
) -> Request:
    root = Path(project).resolve()
    if not project or not root.is_dir():
        raise ParleyError("usage", f"`project` {project!r} is not a directory.")
    with suppress(ParleyError, OSError):  # `check_project` reports it.
        if (top := git.top_level(root)).samefile(root):
            root = top  # As the disk spells it, where letter case is ignored.
    ready = None
    if file is not None:
        document = contract.read(file)
        ready = contract.parse(document, task=task, max_units=chosen.max_units, project=root)
        task = ready.task
    if task is None:
        fix = Fix("Give one, or a contract that holds one:", {"contract": Blank("FILE")})
        raise Fixable("usage", "There is no task.", fix)
    if chosen.worktree_setup is not None:
        commands.split(chosen.worktree_setup)
    if label is None:
        label = f"{datetime.now():%m%d-%H%M}-{os.urandom(2).hex()}"
    brief = Brief(settings.check_task(task), str(root), chosen)
    check_unused(settings.check_run_id(label))
    return Request(label, brief, ready)


def check_unused(run: str) -> None:
    if taken := artifacts.spelling_of(run):
        advice = f"Choose another `run_id`, or: {command('board resume', taken)}"
        raise ParleyError("run_exists", f"There is already a run {taken}. {advice}")


def check_project(project: Path) -> None:
    try:
        top = git.top_level(project)
    except ParleyError as error:
        raise ParleyError("not_git", f"A run needs a git work tree. {error}") from error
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


def check_machine() -> None:
    for program in _PROGRAMS:
        if not shutil.which(program):
            raise ParleyError("missing_program", f"A run needs `{program}` on PATH.")
    # The sandbox that confines workers has no network. Another may, and shows at the first write.
    if os.environ.get(settings.WORKER.harness.sandbox_marker):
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
    project, head, dirty = Path(asked.brief.project), None, list[str]()
    try:
        check_project(project)
    except ParleyError as error:
        if error.code != "not_git" or not allow_non_git:
            raise
    else:
        with tempfile.TemporaryDirectory(prefix="parley-") as cache:
            snapshot, dirty = baseline(WorkTree(project, Path(cache)), asked.brief.settings)
        head = snapshot.head or "no commit yet"
    return {
        "dryRun": True,
        **attrs.asdict(asked.brief),
        "head": head,
        "dirty": dirty,
        "units": asked.contract.ids if asked.contract else [],
        "programs": {program: shutil.which(program) for program in _PROGRAMS},
    }
