"""One call of an agent: it gets a question, runs unattended within bounds, and answers once."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from parley_client.agents.choice import Agent
from parley_client.harnesses.one_shot import Outcome, Question
from parley_client.repo import environments, runner
from parley_client.store.home import Store

# An agent's events quote the commands that it ran, and its answer comes last.
_OUTPUT_LIMIT = 16 * 1024 * 1024


class Call(NamedTuple):
    argv: list[str]
    seconds: float
    timed_out: bool
    """Then the outcome is a crash, whatever the agent had printed."""
    outcome: Outcome


async def ask(
    agent: Agent,
    question: Question,
    *,
    timeout: int,
    records: Path,
    variables: Mapping[str, str] | None = None,
) -> Call:
    """The store is always guarded. `records` is as for `runner.run`."""
    # A harness would ignore what it cannot do, and run with more freedom than was meant.
    if not agent.can(*question.needs):
        raise ValueError(f"{agent.harness.title} cannot take this question")
    argv = agent.one_shot.arguments(question._replace(guarded=[Store().path, *question.guarded]))
    done = await runner.run(
        argv,
        cwd=question.directory,
        env=environments.for_agent() | dict(variables or {}),
        timeout=timeout,
        stdin=question.prompt.encode(),
        limit=_OUTPUT_LIMIT,
        records=records,
    )
    outcome = agent.one_shot.outcome(done.code, done.stdout, done.stderr)
    if done.timed_out:
        detail = f"it took more than {timeout} s."
        outcome = outcome._replace(failure="crash", answer=None, detail=detail)
    return Call(argv, done.seconds, done.timed_out, outcome)
