"""Calls the agent of a role: what that cost, and what its failure means for the step."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import attrs

from parley_client.agents import calls
from parley_client.agents.choice import Choice
from parley_client.board import contract, location, prompts, settings, verdict, workspaces
from parley_client.board.artifacts import Artifacts
from parley_client.board.ledger import ROLES, Result, Spending, State
from parley_client.board.run import Brief, Run, Step, blocking
from parley_client.board.schemas import Invalid
from parley_client.errors import ParleyError
from parley_client.harnesses.one_shot import OWN_CHOICE, Capability, Outcome, Question
from parley_client.repo import differences, places, preparation
from parley_client.repo.snapshots import Snapshot, WorkTree

# What happened, and what to do. A harness has already retried by the time that it reports one.
_MISHAPS = {
    "rate_limit": ("met a rate limit", "Wait for it to pass, or give another {agent}"),
    "outage": ("could not reach its provider", "Check the network, or give another {agent}"),
    "billing": ("met a billing limit", "Add credit or raise that limit, or give another {agent}"),
    "model": ("was refused its model", "Give another {model}, such as default, or {agent}"),
    "unavailable": ("could not start", "Mend that, or give another {agent}"),
    "login": ("is not logged in", "Log in to {title}, or give another {agent}"),
    "budget": ("reached `max_cost`", "Raise it"),
}
# The ledger is rewritten at every step, and the evidence has them all.
_MOST_SUGGESTIONS, _SUGGESTION_LENGTH = 20, 1000


async def ask(
    run: Run, step: Step, seat: str, prompt: str, schema: Mapping[str, Any], *readable: str
) -> Any:
    """A fresh, read-only agent's answer, not yet validated. Without one, the step ends."""
    latest = next((e for e in reversed(run.state.entries) if e.event == "finish"), None)
    if latest and latest.result == "crash" and (refused := run.read(latest).get("refused")):
        prompt = prompts.again(prompt, refused)
    place, before = await workspaces.for_reading(run, step)
    question = Question(prompt, "", place.root, schema=schema, readable=readable)
    outcome = await _call(run, step, seat, question)
    await _require_unchanged(run, step, place, before)
    if outcome.failure == "no_answer":
        step.evidence["refused"] = [outcome.detail]
    end_if_failed(step, outcome, "crash")
    return outcome.answer


async def _require_unchanged(run: Run, step: Step, place: WorkTree, before: Snapshot) -> None:
    """In the project the change may be the user's own. In a worktree it is the reader's breach."""
    void = f"The {ROLES[step.name]}'s answer is void, as its tree changed meanwhile"
    try:
        # Rereading every file takes long, so it is kept for the look that GOOD rests on.
        now = await workspaces.look(place, before, fresh=step.name == "review")
    except ParleyError as error:
        if error.code != "seal_broken":
            raise
        step.end("fatal", f"{void}: {error.message}")
    if found := await blocking(differences.between, place.root, before, now):
        problem = f"{void}: {workspaces.changes_in_words(found)}"
        if place.root == run.project:
            step.end("paused", f"{problem}. {workspaces.PUT_BACK}")
        step.end("fatal", problem)


async def judge(run: Run, step: Step, prompt: str, *readable: str) -> verdict.Verdict:
    answer = await ask(run, step, "review", prompt, verdict.SCHEMA, *readable)
    try:
        judged = verdict.parse(answer)
    except Invalid as invalid:
        refuse(step, invalid)
    step.evidence["verdict"] = attrs.asdict(judged)
    said = filter(str.strip, judged.suggestions[:_MOST_SUGGESTIONS])
    step.entry.suggestions = [each[:_SUGGESTION_LENGTH] for each in said]
    return judged


def refuse(step: Step, invalid: Invalid) -> NoReturn:
    step.evidence["refused"] = invalid.problems
    step.end("crash", "; ".join(invalid.problems))


async def work(run: Run, step: Step, directory: Path, prompt: str) -> Outcome:
    question = Question(
        prompt,
        "",
        directory,
        writes=True,
        guarded=[str(location.home()), str(places.chosen("board"))],
        thread=run.state.units[step.unit].thread or None,
    )
    outcome = await _call(run, step, "worker", question)
    step.entry.thread = outcome.thread or ""
    return outcome


def tidy_after_kill(artifacts: Artifacts, state: State) -> None:
    """Or a harness's own leftovers would pass for its worker's changes."""
    brief = Brief.of(artifacts, state)
    for unit, claim in state.claims.items():
        if state.entries[claim].step == "work":
            root = workspaces.unit_path(artifacts, unit) if state.terms.worktrees else brief.project
            agent = settings.seated(brief.settings, "worker").agent
            calls.tidy(agent, Question("", "", Path(root), writes=True))


def end_if_failed(step: Step, outcome: Outcome, ordinary: Result) -> None:
    if outcome.failure:
        step.end("paused" if outcome.failure in _MISHAPS else ordinary, outcome.detail)


async def _call(run: Run, step: Step, seat: str, question: Question) -> Outcome:
    """With the role's agent and model, and what is left of the budget."""
    step.files["prompt.txt"] = question.prompt.encode()
    chosen, limit = settings.seated(run.settings, seat), run.settings.max_cost
    name = chosen.agent.harness.name
    earlier = _earlier_calls(run, name)
    is_refused = any(call.get("refusedModel") == chosen.model for call in earlier)
    model = OWN_CHOICE if is_refused and not chosen.chose_model else chosen.model
    # Only its own agent can continue a thread, and a thread remembers its model.
    threads = {call["thread"] for call in earlier if call.get("model", model) == model}
    question = question._replace(
        model=model,
        thread=question.thread if question.thread in threads else None,
        budget=None if limit is None else limit - run.state.cost,
    )
    call = await calls.ask(
        chosen.agent,
        question,
        timeout=run.settings.role_timeout,
        records=run.process_records,
        variables=await _variables(run, step, question.directory),
        falling_back=None if chosen.chose_model else step.entry.notes.append,
    )
    step.evidence["call"] = {
        "agent": name,
        "model": model,
        **({"model": OWN_CHOICE, "refusedModel": model} if call.refused else {}),
        "argv": call.argv,
        "timedOut": call.timed_out,
        "seconds": round(call.seconds, 3),
        **call.outcome._asdict(),
    }
    step.entry.spent = _spent(call.outcome, earlier)
    if call.refused:
        step.entry.spent += _spent(call.refused, earlier)
    if limit is not None and run.settings.max_tokens is None:
        _note_if_unpriced(run, step, chosen, call.outcome)
    return call.outcome._replace(detail=_explained(run, step, seat, chosen, call))


async def _variables(run: Run, step: Step, directory: Path) -> dict[str, str]:
    """With these, a check that the agent runs sees the same code as at the gate."""
    if step.name not in ("work", "review"):
        try:
            return await preparation.variables(run.project, directory)
        except ParleyError as error:
            if error.code != "imports_main":
                raise
            return {}  # Their worktrees are not set up, and a set-up may yet mend that.
    checks = (contract.command(text, run.brief.project_file) for text in run.contract.commands)
    return await preparation.variables(run.project, directory, [each.argv[0] for each in checks])


def _note_if_unpriced(run: Run, step: Step, chosen: Choice, outcome: Outcome) -> None:
    """Of an agent that never reports a cost, the run has warned at its start."""
    if outcome.cost is None and outcome.input_tokens and chosen.agent.can(Capability.COST):
        note = (
            f"{chosen.agent.harness.title} reported no cost for the model {chosen.model}, so "
            "`max_cost` does not count it. Give `max_tokens` to bound it."
        )
        if not any(note in entry.notes for entry in run.state.entries):
            step.entry.notes.append(note)


def _earlier_calls(run: Run, agent: str) -> list[dict[str, Any]]:
    found = []
    for entry in run.state.entries:
        if entry.spent and (call := run.read(entry).get("call")):
            released = settings.WORKER if entry.unit else settings.READER  # It named no agent.
            if call.get("agent", released.harness.name) == agent:
                found.append(call)
    return found


def _spent(outcome: Outcome, earlier: list[dict[str, Any]]) -> Spending:
    """Most harnesses count a whole thread, its earlier turns included."""
    is_running_total = outcome.thread and not outcome.this_run_only
    turns = [call for call in earlier if is_running_total and call["thread"] == outcome.thread]

    def added(count: str) -> Any:
        before = max((turn[count] or 0 for turn in turns), default=0)
        return max(0, (getattr(outcome, count) or 0) - before)

    return Spending(
        calls=1,
        input_tokens=added("input_tokens"),
        output_tokens=added("output_tokens"),
        cost=float(added("cost")),
        unpriced_calls=1 if outcome.cost is None else 0,
    )


def _explained(run: Run, step: Step, seat: str, chosen: Choice, call: calls.Call) -> str:
    """Why the call failed, and for a mishap what to do."""
    harness, outcome = chosen.agent.harness, call.outcome
    if call.timed_out and outcome.failure not in _MISHAPS:
        timeout = run.settings.role_timeout
        return f"{harness.program} passed `role_timeout` ({timeout} s) and was stopped."
    if outcome.failure not in _MISHAPS:
        return outcome.detail
    what, advice = _MISHAPS[outcome.failure]
    advice = advice.format(agent=f"`{seat}_agent`", model=f"`{seat}_model`", title=harness.title)
    return f'The {ROLES[step.name]} {what}. {harness.title} said "{outcome.detail}". {advice}'
