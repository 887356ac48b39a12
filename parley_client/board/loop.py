"""The loop: claim each step that the ledger says is due, take it, and record how it ended."""

from collections.abc import Awaitable, Callable

import trio

from parley_client.board import building, gate, planning, reviewing
from parley_client.board.run import Ended, Run, Step
from parley_client.errors import ParleyError
from parley_client.text.command_lines import command

_STEPS: dict[str, Callable[[Run, Step], Awaitable[None]]] = {
    "plan": planning.plan,
    "critique": planning.critique,
    "baseline": gate.of_baseline,
    "assign": building.assign,
    "work": building.work,
    "gate": gate.of_unit,
    "merge": building.merge,
    "integrate": gate.of_whole,
    "review": reviewing.review,
    "triage": reviewing.triage,
}
# After these the run's evidence cannot be trusted. Other errors leave it open to `resume`.
_FATAL = ("tampered", "seal_broken", "patch_failed", "changed_since")
# Mishaps, which pause the run like any other and are no failure of the command.
_MISHAPS = ("imports_main",)
# The progress display counts whole seconds.
_TICK = 1


async def drive(run: Run) -> None:
    """Until the run ends or pauses. A pause lets the steps in hand finish: they are paid for."""
    state = run.state
    finished = trio.Event()
    errors: list[ParleyError] = []

    async def take(step: Step) -> None:
        try:
            await _STEPS[step.name](run, step)
        except Ended:
            pass
        except ParleyError as error:
            step.entry.result = "fatal" if error.code in _FATAL else "paused"
            step.entry.reason = error.message
            if step.entry.result == "paused" and error.code not in _MISHAPS:
                errors.append(error)
        run.finish(step)
        finished.set()

    async with trio.open_nursery() as nursery:
        while not state.ended and (state.claims or state.due()):
            while len(state.claims) < run.settings.workers and (due := state.due()):
                nursery.start_soon(take, run.claim(*due[0]))
            with trio.move_on_after(_TICK):
                await finished.wait()
            finished = trio.Event()
            run.observer.update(state)
        nursery.cancel_scope.cancel()
    if errors and not state.ended:
        advice = f"Once that is fixed: {command('board resume', run.artifacts.run)}"
        raise ParleyError(errors[0].code, f"{errors[0].message} {advice}")
