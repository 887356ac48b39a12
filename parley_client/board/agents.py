"""One call of an agent: what it cost, and what its failure means for the step."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn

import attrs

from parley_client.board import artifacts, prompts, verdict
from parley_client.board.ledger import ROLES, Result, Spending
from parley_client.board.run import Run, Step
from parley_client.board.shapes import Invalid
from parley_client.harnesses.claude import one_shot as claude
from parley_client.harnesses.codex import one_shot as codex
from parley_client.harnesses.outcome import Outcome
from parley_client.repo import environments
from parley_client.store.home import Store

PROGRAMS = (claude.PROGRAM, codex.PROGRAM)
# An answer is one line of output, and a worker's events quote the commands that it ran.
_OUTPUT_LIMIT = 16 * 1024 * 1024
# Both programs have already retried a rate limit by the time that they report it.
_STOPS: dict[str, tuple[Result, str]] = {
    "rate_limit": ("paused", "met a rate limit"),
    "login": ("paused", "is not logged in"),
    "budget": ("fatal", "reached --max-cost"),
}


async def ask(
    run: Run, step: Step, model: str, prompt: str, schema: Mapping[str, Any], *readable: str
) -> Any:
    """A fresh, read-only Claude's answer, not yet validated. Without one, the step ends."""
    latest = next((e for e in reversed(run.state.entries) if e.event == "finish"), None)
    if latest and latest.result == "crash" and (refused := run.read(latest).get("refused")):
        prompt = prompts.again(prompt, refused)
    limit = run.settings.max_cost
    budget = None if limit is None else limit - run.state.cost
    argv = claude.arguments(model, schema, budget=budget, readable=readable)
    outcome = await _call(run, step, argv, run.project, prompt, claude.outcome)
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
    argv = codex.arguments(
        run.settings.worker_model,
        str(directory),
        thread=run.state.units[step.unit].thread or None,
        guarded=[Store().path, str(artifacts.home())],
    )
    outcome = await _call(run, step, argv, directory, prompt, codex.outcome)
    step.entry.thread = outcome.thread or ""
    return outcome


def end_if_failed(step: Step, outcome: Outcome, ordinary: Result) -> None:
    if outcome.failure in _STOPS:
        result, what = _STOPS[outcome.failure]
        step.end(result, f"The {ROLES[step.name]} {what}: {outcome.detail}")
    if outcome.failure:
        step.end(ordinary, outcome.detail)


async def _call(
    run: Run,
    step: Step,
    argv: list[str],
    directory: Path,
    prompt: str,
    read: Callable[[int | None, bytes, bytes], Outcome],
) -> Outcome:
    step.files["prompt.txt"] = stdin = prompt.encode()
    timeout, env = run.settings.role_timeout, environments.for_agent()
    done = await run.execute(argv, directory, env, timeout, stdin=stdin, limit=_OUTPUT_LIMIT)
    outcome = read(done.code, done.stdout, done.stderr)
    if done.timed_out:
        detail = f"{argv[0]} passed --role-timeout ({timeout} s) and was stopped."
        outcome = outcome._replace(failure="crash", answer=None, detail=detail)
    step.evidence["call"] = {"argv": argv, "seconds": round(done.seconds, 3), **outcome._asdict()}
    # A resumed thread's counts include its earlier turns.
    earlier = (e.spent for e in run.state.entries if e.spent and e.thread == outcome.thread)
    counted = sum(earlier, Spending())
    step.entry.spent = Spending(
        calls=1,
        input_tokens=max(0, outcome.input_tokens - counted.input_tokens),
        output_tokens=max(0, outcome.output_tokens - counted.output_tokens),
        cost=float(outcome.cost or 0),
        unpriced_calls=int(outcome.cost is None),
    )
    return outcome
