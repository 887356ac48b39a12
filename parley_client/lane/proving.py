"""Runs a producer's checks on its exact tip, in a worktree of their own.

A check comes only from the command line of whoever submits. Nothing runs one that it finds in the
records.
"""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from parley_client.errors import ParleyError
from parley_client.lane import gate, unread
from parley_client.lane.policy import Policy
from parley_client.lane.queue import Proof
from parley_client.lane.records import Records
from parley_client.repo import project_file, worktrees
from parley_client.repo.checks import Checks
from parley_client.repo.commands import Command
from parley_client.store.lock import Lock


def run(
    records: Records,
    policy: Policy,
    tip: str,
    commands: Sequence[str],
    on_kept: Callable[[list[str]], None],
) -> list[Proof]:
    """One that fails does not stop the others. No lock on the records is held meanwhile."""
    project = project_file.read(records.root, policy.ref)
    with _free_name(records) as name, unread.workplace(records, name, tip, on_kept) as place:
        checks = unread.checks_in(place, policy, project)
        checkout = next(iter(worktrees.listed(records.root)))
        unfit = _prepare(checks, checkout, gate.set_up_of(policy.setup, project), tip)
        found = []
        for command in commands:
            began, problem, status = time.monotonic(), unfit, None
            if not unfit:
                checks.ran.clear()
                try:
                    problem = gate.verify(checks, [command], checkout)
                finally:
                    worktrees.settle(checks.directory)
                unfit = gate.tampering(checks.directory, tip, f"`{command}`")
                problem = problem or unfit
                status = checks.ran[-1].done.code if checks.ran else None
            output = gate.log_of(checks.ran)
            proof = Proof(
                command=command,
                tip=tip,
                passed=not problem,
                exit_status=status,
                skips=None if unfit else gate.count_skips(output.decode(errors="replace")),
                seconds=round(time.monotonic() - began, 3),
                log=str(gate.store_log(records.directory, output)),
                problem=problem,
            )
            found.append(proof)
    return found


@contextmanager
def _free_name(records: Records) -> Iterator[str]:
    """The lowest, so that what a killed `submit` left is soon cleared up."""
    for number in itertools.count(1):
        lock = Lock(records.folder, f"check-{number}.lock")
        if lock.acquire(0):
            break
    try:
        yield f"check-{number}"
    finally:
        lock.release()


def _prepare(checks: Checks, checkout: Path, setup: list[Command], tip: str) -> str:
    """Why no check can run, or ""."""
    try:
        failed = unread.set_up(checks, checkout, setup)
    except ParleyError as error:
        return gate.unprepared(error)
    if failed:
        return f"setup {gate.failure(failed)}"
    return gate.tampering(checks.directory, tip, "setup") if setup else ""
