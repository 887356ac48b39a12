"""Makes a worktree of ours ready, so that checks and agents in it run its code and no other.

The board and the lane use the same steps: `worktrees.create` or `switch`, then `prepare`, then
`Checks.verify` or an agent with `variables`, and at last `worktrees.remove`.
"""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import attrs
import trio

from parley_client.errors import ParleyError
from parley_client.repo import (
    borrowing,
    copies,
    environments,
    links,
    python_environment,
    python_imports,
    worktrees,
)
from parley_client.repo.checks import Check, Checks
from parley_client.repo.commands import Command


async def prepare(
    checks: Checks,
    *,
    checkout: Path,
    setup: Sequence[str | Command] = (),
    copy: Sequence[str] = (),
    unread: bool = False,
    warm: bool = False,
) -> Check | None:
    """Prepare `checks.directory`. Returns the command of the set-up that failed, if any.

    An `unread` tree gets no copies and no credentials. A `warm` one has had this set-up already.
    Raises ParleyError `copy_failed`, `missing_submodule` or `links_to_checkout`.
    """
    checkout, worktree = checkout.resolve(), checks.directory.resolve()
    if not unread:
        record = worktrees.copies_record(worktree)
        await trio.to_thread.run_sync(copies.give, checkout, worktree, copy, record)
    if setup and not warm and (failed := await _set_up(checks, checkout, worktree, setup, unread)):
        return failed
    # Only now, since a set-up may fetch them.
    if missing := await trio.to_thread.run_sync(worktrees.missing_submodules, checkout, worktree):
        raise ParleyError("missing_submodule", missing[0])
    if setup or copy:
        theirs = await trio.to_thread.run_sync(worktrees.checkouts, checkout)
        await trio.to_thread.run_sync(links.refuse_those_into, theirs, worktree)
    return None


async def variables(
    checkout: Path, worktree: Path, programs: Iterable[str] = (), withheld: Iterable[str] = ()
) -> dict[str, str]:
    """What to lay over an agent's environment, so that it sees the code that the gate will.

    `programs` are those that its checks start. The variables `withheld` are emptied. Raises as
    `python_imports.confined` does.
    """
    if checkout.resolve() == worktree.resolve():
        return {}
    # As for a check, since the Python that is asked may run what the set-up installed.
    emptied = {name: "" for name in withheld if name in os.environ}
    plain = environments.for_command(worktrees.own_directory(worktree), os.environ | emptied)
    # One in the tree would be the tree's own code, run outside the agent's sandbox.
    others = [each for each in programs if "/" not in each or os.path.isabs(each)]
    env = await python_imports.confined(
        ["python3"], plain, main=checkout, worktree=worktree, setup_option="setup", others=others
    )
    without = {"PYTHONPATH": ""} if "PYTHONPATH" in os.environ else {}
    return emptied | without | dict(env.items() - plain.items())


async def _set_up(
    checks: Checks, checkout: Path, worktree: Path, setup: Sequence[str | Command], unread: bool
) -> Check | None:
    python = python_environment.ForSetUp(checkout, worktree)
    await python.make(checks.records)
    with borrowing.stand_in(worktree) as for_git:
        guarded = attrs.evolve(checks, adapt=lambda env: python.adapt(checks.adapt(env)) | for_git)
        if failed := await guarded.set_up(setup, with_credentials=not unread):
            return failed
    python.finish()
    return None
