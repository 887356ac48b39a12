"""Calls the agent of a role: what that cost, and what its failure means for the step."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import attrs

from parley_client.agents import calls
from parley_client.agents.choice import Agent
from parley_client.board import location, prompts, verdict
from parley_client.board.ledger import ROLES, Result, Spending
from parley_client.board.run import Run, Step
from parley_client.board.schemas import Invalid
from parley_client.board.settings import READER, WORKER
from parley_client.harnesses.one_shot import Outcome, Question
from parley_client.repo import places

# A harness has already retried a rate limit by the time that it reports one.
_STOPS: dict[str, tuple[Result, str]] = {
    "rate_limit": ("paused", "met a rate limit"),
    "login": ("paused", "is not logged in"),
    "budget": ("fatal", "reached `max_cost`"),
}


async def ask(
    run: Run, step: Step, model: str, prompt: str, schema: Mapping[str, Any], *readable: str
) -> Any:
    """A fresh, read-only agent's answer, not yet validated. Without one, the step ends."""
    latest = next((e for e in reversed(run.state.entries) if e.event == "finish"), None)
    if latest and latest.result == "crash" and (refused := run.read(latest).get("refused")):
        prompt = prompts.again(prompt, refused)
    question = Question(prompt, model, run.project, schema=schema, readable=readable)
    outcome = await _call(run, step, READER, question)
    end_if_failed(step, outcome, "crash")
    return outcome.answer


async def judge(run: Run, step: Step, prompt: str, *readable: str) -> verdict.Verdict:
    answer = await ask(run, step, run.settings.review_model, prompt, verdict.SCHEMA, *readable)
    try:
        judged = verdict.parse(answer)
    except Invalid as invalid:
        refuse(step, invalid)
    step.evidence["verdict"] = attrs.asdict(judged)
    return judged


def refuse(step: Step, invalid: Invalid) -> NoReturn:
    step.evidence["refused"] = invalid.problems
    step.end("crash", "; ".join(invalid.problems))


async def work(run: Run, step: Step, directory: Path, prompt: str) -> Outcome:
    question = Question(
        prompt,
        run.settings.worker_model,
        directory,
        writes=True,
        guarded=[str(location.home()), str(places.chosen("board"))],
        thread=run.state.units[step.unit].thread or None,
    )
    outcome = await _call(run, step, WORKER, question)
    step.entry.thread = outcome.thread or ""
    return outcome


def end_if_failed(step: Step, outcome: Outcome, ordinary: Result) -> None:
    if outcome.failure in _STOPS:
        result, what = _STOPS[outcome.failure]
        step.end(result, f"The {ROLES[step.name]} {what}: {outcome.detail}")
    if outcome.failure:
        step.end(ordinary, outcome.detail)


async def _call(run: Run, step: Step, agent: Agent, question: Question) -> Outcome:
    step.files["prompt.txt"] = question.prompt.encode()
    if run.settings.max_cost is not None:
        question = question._replace(budget=run.settings.max_cost - run.state.cost)
    timeout = run.settings.role_timeout
    call = await calls.ask(agent, question, timeout=timeout, records=run.process_records)
    outcome = call.outcome
    if call.timed_out:
        detail = f"{agent.harness.program} passed `role_timeout` ({timeout} s) and was stopped."
        outcome = outcome._replace(detail=detail)
    seconds = round(call.seconds, 3)
    step.evidence["call"] = {"argv": call.argv, "seconds": seconds, **outcome._asdict()}
    # A resumed thread's counts include its earlier turns.
    earlier = (e.spent for e in run.state.entries if e.spent and e.thread == outcome.thread)
    counted = sum(earlier, Spending())
    step.entry.spent = Spending(
        calls=1,
        input_tokens=max(0, outcome.input_tokens - counted.input_tokens),
        output_tokens=max(0, outcome.output_tokens - counted.output_tokens),
        cost=float(outcome.cost or 0),
        unpriced_calls=1 if outcome.cost is None else 0,
    )
    return outcome
