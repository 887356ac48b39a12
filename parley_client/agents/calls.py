"""One call of an agent: it gets a question, runs unattended within bounds, and answers once."""

import json
import tempfile
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from parley_client.agents import answers
from parley_client.agents.choice import Agent
from parley_client.harnesses.one_shot import OWN_CHOICE, Capability, Outcome, Question, in_words
from parley_client.last_will import if_killed
from parley_client.repo import environments, runner
from parley_client.store.home import Store

# An agent's events quote the commands that it ran, and its answer comes last.
_OUTPUT_LIMIT = 16 * 1024 * 1024


class Call(NamedTuple):
    argv: list[str]
    seconds: float
    timed_out: bool
    """Then it failed: by a crash, unless it had told of trouble with its provider."""
    outcome: Outcome
    refused: Outcome | None = None
    """The first try's, if the call fell back to the harness's own choice of model."""


async def ask(
    agent: Agent,
    question: Question,
    *,
    timeout: int,
    records: Path,
    variables: Mapping[str, str] | None = None,
    falling_back: Callable[[str], None] | None = None,
) -> Call:
    """The store is always guarded. `records` is as for `runner.run`.

    Give `falling_back` if nobody chose the model. If the provider refuses it, that gets a note, and
    the question is asked anew of the harness's own choice.
    """
    # A harness would ignore what it cannot do, and run with more freedom than was meant.
    if not agent.can_take(writes=question.writes):
        raise ValueError(f"{agent.harness.title} cannot take this question")
    env = environments.for_agent() | dict(variables or {})
    first = await _once(agent, question, timeout, records, env)
    if not falling_back or first.outcome.failure != "model" or question.model == OWN_CHOICE:
        return first
    falling_back(
        f"{agent.harness.title} could not use the model {question.model}, so it uses its own "
        f"choice. It said: {first.outcome.detail}"
    )
    anew = question._replace(model=OWN_CHOICE, thread=None)  # A thread remembers its model.
    second = await _once(agent, anew, timeout, records, env)
    return second._replace(seconds=first.seconds + second.seconds, refused=first.outcome)


async def _once(
    agent: Agent, question: Question, timeout: int, records: Path, env: dict[str, str]
) -> Call:
    schema = question.schema
    if schema is not None and not agent.can(Capability.SCHEMA):
        prompt = answers.asking_for(schema, question.prompt)
        question = question._replace(prompt=prompt, schema=None)
    escaped = getattr(agent.one_shot, "escaped", str)
    copies_login = getattr(agent.one_shot, "COPIES_LOGIN", False)
    with (
        tempfile.TemporaryDirectory(prefix="parley-", ignore_cleanup_errors=True) as scratch,
        if_killed(["/bin/rm", "-rf", scratch]) if copies_login else nullcontext(),
    ):
        guarded = [Store().path, *question.guarded]
        question = question._replace(guarded=guarded, scratch=Path(scratch))
        argv = agent.one_shot.arguments(question)
        try:
            done = await runner.run(
                argv,
                cwd=question.directory,
                env=env | agent.one_shot.variables(question),
                timeout=timeout,
                stdin=escaped(question.prompt).encode(),
                limit=_OUTPUT_LIMIT,
                records=records,
            )
        finally:
            tidy(agent, question)
    outcome = agent.one_shot.outcome(done.code, done.stdout, done.stderr)
    if outcome.failure:  # Also a program that dies without a result may print a provider's body.
        outcome = outcome._replace(detail=in_words(outcome.detail))
    if done.timed_out and outcome.failure not in ("outage", "rate_limit"):
        detail = f"it took more than {timeout} s."
        outcome = outcome._replace(failure="crash", answer=None, detail=detail)
    elif outcome.failure == "crash" and done.code in (runner.NOT_FOUND, runner.NOT_RUNNABLE):
        outcome = outcome._replace(failure="unavailable")
    elif not outcome.failure:
        outcome = _shaped(agent, outcome, schema)
    return Call(argv, done.seconds, done.timed_out, outcome)


def tidy(agent: Agent, question: Question) -> None:
    """Once the agent has ended: removes what its harness left in the directory for its own use."""
    if remove := getattr(agent.one_shot, "tidy", None):
        remove(question)


def _shaped(agent: Agent, outcome: Outcome, schema: Mapping[str, Any] | None) -> Outcome:
    """With an object if there is a schema, and otherwise with text."""
    answer = outcome.answer
    if isinstance(answer, dict):
        return outcome._replace(answer=json.dumps(answer)) if schema is None else outcome
    text = str(answer or "")
    if schema is None:
        return outcome._replace(answer=text)
    if (found := answers.found_in(text, schema)) is not None:
        return outcome._replace(answer=found)
    detail = f"{agent.harness.title} did not answer with one JSON object of the schema."
    return outcome._replace(failure="no_answer", answer=None, detail=detail)
