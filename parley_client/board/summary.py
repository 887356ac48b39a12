"""Runs as plain data, for `board status` and the viewer.

Nothing here writes, so it is safe beside a live run.
"""

from collections.abc import Iterable
from typing import Any, TypedDict

from parley_client.board import next_steps, settings
from parley_client.board.artifacts import Artifacts, plain
from parley_client.board.ledger import Spending, State
from parley_client.board.location import channel_of, run_names
from parley_client.board.run import Brief
from parley_client.errors import ParleyError


class UnitSummary(TypedDict):
    id: str
    step: str
    """`assign` while it waits; then `work`, `gate`, `merge` and `done`."""
    active: bool
    failures: int


class Summary(TypedDict):
    run: str
    state: str
    """running, interrupted, paused, GOOD, BLOCKED or undone."""
    step: str
    reason: str
    task: str
    project: str
    started: str
    updated: str
    round: int
    units: list[UnitSummary]
    spent: dict[str, dict[str, Any]]
    tree: str | None
    """Of a GOOD run: the git tree that was gated and reviewed."""
    artifacts: str
    channel: str
    bound: str | None
    """Of a run that a bound has BLOCKED: that setting's name."""
    notes: list[str]
    suggestions: list[str]
    """The reviewers'."""
    next: list[next_steps.NextStep]


def summarise(artifacts: Artifacts, state: State, *, live: bool) -> Summary:
    brief = Brief.of(artifacts, state)
    reviews = [entry for entry in state.entries if entry.step == "review"]
    word = _word(state, live)
    return Summary(
        run=artifacts.run,
        state=word,
        step=state.step,
        reason=state.reason,
        task=brief.task,
        project=brief.project,
        started=state.entries[0].at,
        updated=state.entries[-1].at,
        round=state.round,
        units=[
            UnitSummary(id=n, step=u.step, active=live and n in state.claims, failures=u.failures)
            for n, u in state.units.items()
        ],
        spent={role: _spending(spending) for role, spending in state.spent.items()},
        tree=state.tree if word == "GOOD" else None,
        artifacts=str(artifacts.path),
        channel=channel_of(artifacts.run),
        bound=settings.SETTING_OF[state.bound] if state.bound else None,
        notes=list(dict.fromkeys(note for entry in state.entries for note in entry.notes)),
        suggestions=list(dict.fromkeys(each for entry in reviews for each in entry.suggestions)),
        next=[] if word == "running" else next_steps.of(artifacts, state, brief),
    )


def _word(state: State, live: bool) -> str:
    if state.ended:
        return "undone" if state.undone else state.step.upper()
    if live:
        return "running"
    return "paused" if state.paused else "interrupted"


def _spending(spending: Spending) -> dict[str, Any]:
    unknown = spending.unpriced_calls == spending.calls
    return {
        "calls": spending.calls,
        "inputTokens": spending.input_tokens,
        "outputTokens": spending.output_tokens,
        "cost": None if unknown else round(spending.cost, 6),
        "unpricedCalls": spending.unpriced_calls,
    }


def look(run: str) -> tuple[Summary, State]:
    artifacts = Artifacts.existing(run)
    live = artifacts.is_held()  # Before the ledger, or a run that ends now would seem interrupted.
    state = artifacts.load()
    return summarise(artifacts, state, live=live), state


def runs(names: Iterable[str] | None = None) -> tuple[list[Summary], dict[str, str]]:
    """All runs or those named, oldest first; and the unreadable ones, each with the reason."""
    found, unreadable = [], {}
    for name in run_names() if names is None else names:
        try:
            found.append(look(name)[0])
        except (ParleyError, OSError) as error:
            unreadable[name] = str(error)
    return sorted(found, key=lambda summary: summary["started"]), unreadable


def steps(state: State) -> list[dict[str, Any]]:
    shown: tuple[str, ...] = ("at", "event", "step", "unit", "result", "reason", "tree", "evidence")
    shown += ("settings", "said", "suggestions", "notes")
    entries = map(plain, state.entries)
    return [{key: entry[key] for key in shown if key in entry} for entry in entries]
