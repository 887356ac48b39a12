"""Puts a GOOD run's tree on a new branch, as one commit."""

import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path

from parley_client.board import workspaces
from parley_client.board.artifacts import Artifacts, holding_project, process_records
from parley_client.board.integrity import Approved
from parley_client.board.run import Brief
from parley_client.errors import ParleyError
from parley_client.repo import (
    commits,
    differences,
    environments,
    places,
    preparation,
    project_file,
    runner,
    signals,
    worktrees,
)
from parley_client.repo.checks import Checks
from parley_client.repo.git import common_dir, git, line, names, users_setting
from parley_client.text.lists import named

# What git's own tools expect of a subject.
_SUBJECT = 72
# The end of what a hook printed, where it says what is wrong.
_QUOTED = 3000


def message_for(task: str) -> str:
    subject = textwrap.shorten(task, _SUBJECT, placeholder="...")
    return subject if subject == task.strip() else f"{subject}\n\n{task.strip()}"


def uncommitted_before(good: Approved) -> str:
    """The paths in which the run's baseline differed from HEAD, in words."""
    root = Path(good["project"])
    head = good["head"] or line(git(root, "mktree"))
    return named([each.path for each in differences.changes(root, head, good["baseline_tree"])])


def to_branch(
    root: Path, branch: str, tree: str, head: str | None, make: Callable[[list[str]], str]
) -> str:
    """`make` gives the commit, from its parents. Safe to repeat; other work is never replaced."""
    ref, parents = commits.new_branch_ref(root, branch), [head] if head else []
    if tip := line(git(root, "rev-parse", "-q", "--verify", f"{ref}^{{commit}}", ok=(0, 1))):
        if commits.holds(root, tip, tree, parents):
            return tip
        raise ParleyError("branch_exists", f"There is already a branch {branch}. Name a new one.")
    tip = make(parents)
    git(root, "update-ref", ref, tip, "")
    return tip


def through_hooks(run: str, tree: str, text: str, parents: list[str]) -> str:
    """A real `git commit`, in a worktree, so that a hook which edits files harms no checkout."""
    if not parents:
        raise ParleyError("usage", "`hooks` needs a repository with a commit.")
    artifacts = Artifacts.existing(run)
    brief = Brief.of(artifacts, artifacts.load())
    root, place = Path(brief.project), places.prepared("board") / run / "_deliver"
    with artifacts.holding(), holding_project(root):
        place.parent.mkdir(exist_ok=True)
        worktrees.create(root, place, head=parents[0], tree=tree, known=[tree])
        try:
            signals.run(partial(_commit, brief, place, text, tree, parents))
            return line(git(place, "rev-parse", "HEAD"))
        finally:
            git(place, "update-ref", "--no-deref", "HEAD", parents[0])  # Nothing here is work.
            worktrees.settle(place)
            workspaces.remove_worktrees(artifacts, root)


async def _commit(brief: Brief, place: Path, text: str, tree: str, parents: list[str]) -> None:
    root, timeout = Path(brief.project), brief.settings.command_timeout
    records, known = process_records(root), project_file.read(root)
    setup = [flag] if (flag := brief.settings.worktree_setup) else known.setup
    checks = Checks(place, timeout, records)
    if failed := await preparation.prepare(checks, checkout=root, setup=setup, copy=known.copy):
        raise _refusal("setup_failed", f"The set-up failed: {failed.failure}", failed.done)
    # The checkout's hooks, since a hook manager makes them in an ignored directory.
    hooks = root / (users_setting(root, "core.hooksPath", "path") or common_dir(root) / "hooks")
    settings = ("-c", f"core.hooksPath={hooks}", *commits.UTF8)
    done = await runner.run(
        ["git", *settings, "commit", "--quiet", "--allow-empty", "--file=-"],
        cwd=place,
        env=environments.for_agent() | await preparation.variables(root, place),
        timeout=timeout,
        stdin=text.encode(),
        records=records,
    )
    # A file that a hook leaves untracked is in no commit, and does not count.
    staged = names(git(place, "diff-index", "--cached", "--name-only", "-z", tree))
    if edited := {*staged, *names(git(place, "diff", "--name-only", "-z", tree))}:
        what = f"A hook changed {named(sorted(edited))}, and nobody has gated or reviewed that"
        raise _refusal("hooks_changed_tree", what, done)
    if not done.ok:
        how = "took too long" if done.timed_out else "refused the commit"
        raise _refusal("hook_failed", f"git or one of its hooks {how}", done)
    if not commits.holds(place, "HEAD", tree, parents):
        raise _refusal("hooks_changed_tree", "A hook made or moved commits", done)


def _refusal(code: str, what: str, done: runner.Finished) -> ParleyError:
    said = (done.stdout + done.stderr).decode(errors="replace").strip()[-_QUOTED:]
    advice = (
        "No branch was made. Deliver without `hooks` and mend it on the branch. If a tool is "
        f"missing, give {project_file.FILE} a set-up that installs it."
    )
    return ParleyError(code, f"{what}. {advice}" + (f" It said:\n{said}" if said else ""))
