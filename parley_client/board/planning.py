"""The steps before any work: the coordinator plans, and a fresh critic judges the plan."""

import json

from parley_client.board import contract, prompts, roles, scope
from parley_client.board.run import Run, Step
from parley_client.board.runnable import Runnable
from parley_client.board.schemas import Invalid


async def plan(run: Run, step: Step) -> None:
    previous, problems = None, []
    if rejected := run.state.last("plan", "critique", result="bad"):
        evidence = run.read(rejected)
        previous, problems = json.dumps(evidence["plan"], indent=2), evidence["problems"]
    prompt = prompts.plan(
        run.brief.task,
        max_units=run.settings.max_units,
        runnable=_runnable(run),
        previous=previous,
        problems=problems,
        advice=run.advice(step),
    )
    answer = await roles.ask(run, step, "orch", prompt, contract.SCHEMA)
    step.evidence["plan"] = answer
    try:
        planned = contract.parse(
            answer,
            task=run.brief.task,
            max_units=run.settings.max_units,
            project=run.project,
            runnable=_runnable(run),
        )
        if futile := scope.left_out(planned.scope):
            raise Invalid("contract", futile)
    except Invalid as invalid:
        step.evidence["problems"] = invalid.problems
        step.end("bad", "; ".join(invalid.problems))
    step.files["contract.json"] = planned.dump()
    step.entry.units = graph(planned)
    step.end("ok", ", ".join(planned.ids))


async def critique(run: Run, step: Step) -> None:
    planned = run.contract
    step.evidence["plan"] = json.loads(planned.dump())
    judged = await roles.judge(run, step, prompts.critic(planned, _runnable(run)))
    step.evidence["problems"] = problems = prompts.describe(judged.blockers)
    step.end("ok" if judged.good else "bad", "; ".join(problems))


def _runnable(run: Run) -> Runnable:
    return Runnable.of(run.project, run.brief.project_file, run.settings)


def graph(planned: contract.Contract) -> dict[str, list[str]]:
    return {unit.id: sorted(planned.before(unit.id)) for unit in planned.units}
