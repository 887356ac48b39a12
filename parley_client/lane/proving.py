"""Runs a producer's checks on its exact tip, in a new worktree that is prepared like the gate's.

A check comes only from the command line of whoever submits, and its variables from that same
environment. Nothing runs one that it finds in the records.
"""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from parley_client.errors import ParleyError
from parley_client.lane import gate, workplaces
from parley_client.lane.gate import logs
from parley_client.lane.gate.worktree import failure, tampering, unprepared, verify
from parley_client.lane.policy import Policy
from parley_client.lane.queue import Proof
from parley_client.lane.records import Records
from parley_client.repo import environments, preparation, project_file, signals, worktrees
from parley_client.repo.checks import Checks
from parley_client.repo.commands import Command
from parley_client.store.lock import Lock


def run(
    records: Records,
    policy: Policy,
    tip: str,
    texts: Sequence[str],
    on_kept: Callable[[list[str]], None],
) -> list[Proof]:
    """One that fails does not stop the others. No lock on the records is held meanwhile."""
    project = project_file.read(records.root, policy.ref)
    secret = gate.passed_to(policy.commands, project)
    checkout = next(iter(worktrees.listed(records.root)))
    of_gate = {each.text: each for each in map(Command.of, [*policy.release_gate, *policy.gate])}
    with _free_name(records) as name, workplaces.made(records, name, tip, on_kept) as place:
        checks = Checks(
            place / "tree",
            workplaces.TIMEOUT,
            place / "processes",
            scratch=place,
            pass_variables=gate.passed_to(policy.gate, project),
            withheld=environments.forge_tokens(),
        )
        unfit = _prepare(checks, checkout, gate.set_up_of(policy.setup, project), project.copy, tip)
        found = []
        for text in texts:
            began, problem, status = time.monotonic(), "", None
            if unfit:
                problem = f"`{text}` did not run, since {unfit}"
            else:
                checks.ran.clear()
                try:
                    problem = verify(checks, [of_gate.get(text, text)], checkout)
                finally:
                    worktrees.settle(checks.directory)
                unfit = tampering(checks.directory, tip, f"`{text}`")
                problem = problem or unfit
                status = checks.ran[-1].done.code if checks.ran else None
            output = logs.of(checks.ran)
            proof = Proof(
                command=environments.masked_text(text, secret),
                tip=tip,
                passed=not problem,
                exit_status=status,
                skips=None if unfit else logs.count_skips(output.decode(errors="replace")),
                seconds=round(time.monotonic() - began, 3),
                log=str(logs.store(records.directory, environments.masked(output, secret))),
                problem=environments.masked_text(problem, secret),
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


def _prepare(
    checks: Checks, checkout: Path, setup: list[Command], copy: list[str], tip: str
) -> str:
    """Why no check can run, or ""."""
    prepare = partial(preparation.prepare, checks, checkout=checkout, setup=setup, copy=copy)
    try:
        failed = signals.run(prepare)
    except ParleyError as error:
        return unprepared(error)
    finally:
        worktrees.settle(checks.directory)
    if failed:
        return f"setup {failure(failed)}"
    return tampering(checks.directory, tip, "setup") if setup else ""
