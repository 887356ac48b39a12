"""Runs as text: the list, one run's history, and how it ended."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from parley_client.board.ledger import State
from parley_client.board.summary import Summary
from parley_client.board.wording import describe, with_flags
from parley_client.text.command_lines import command, flag
from parley_client.text.escaping import field

Reported = TypeVar("Reported", Summary, dict[str, Any])

# Enough to tell one task from another in a list.
_TASK_WIDTH = 50


def worded(data: Reported) -> Reported:
    """A run or one of its steps, with flags for the settings that its reason names."""
    shown = data.copy()
    if "reason" in shown:
        shown["reason"] = with_flags(shown["reason"])
    return shown


def status_text(runs: Sequence[Summary]) -> str:
    rows = [
        [
            run["run"],
            run["state"],
            f"{sum(unit['step'] == 'done' for unit in run['units'])}/{len(run['units'])}",
            run["project"],
            _shortened(run["task"]),
        ]
        for run in runs
    ]
    return _table([["RUN", "STATE", "UNITS", "PROJECT", "TASK"], *rows]) if rows else "No runs."


def show_text(run: Summary, state: State) -> str:
    lines = [f"Task: {field(run['task'])}", f"Project: {field(run['project'])}", ""]
    for place, entry in enumerate(state.entries):
        if entry.event != "claim" or place in state.claims.values():
            files = f"  [{', '.join(entry.evidence)}]" if entry.evidence else ""
            lines.append(f"{entry.at[11:19]}Z  {field(describe(entry))}{files}")
    return "\n".join([*lines, ending_text(run)])


def ending_text(run: Summary) -> str:
    lines = [""]
    if run["spent"]:
        rows = [
            [role, str(s["calls"]), f"{s['inputTokens']:,}", f"{s['outputTokens']:,}", _cost(s)]
            for role, s in run["spent"].items()
        ]
        lines += [_table([["ROLE", "CALLS", "TOKENS IN", "TOKENS OUT", "COST"], *rows]), ""]
    word = "BLOCKED for now" if run["state"] == "paused" else run["state"]
    lines.append(field(": ".join(filter(None, [word, run["reason"]]))))
    lines += [f"Evidence: {field(run['artifacts'])}", f"Channel: {run['channel']}"]
    if run["state"] in ("paused", "interrupted"):
        lines.append(f"To go on: {command('board resume', run['run'])}")
    elif run["state"] in ("GOOD", "BLOCKED"):
        lines.append(f"To take the changes back: {command('board undo', run['run'])}")
    return "\n".join(lines)


def preview_text(preview: Mapping[str, Any]) -> str:
    rows = [[key, str(preview[key])] for key in ("task", "project")]
    rows.append(["baseline", preview["head"] or "no git repository"])
    if preview["dirty"]:
        rows.append(["uncommitted", ", ".join(preview["dirty"])])
    rows.append(["units", ", ".join(preview["units"]) or "the coordinator will plan them"])
    rows += [[name, path or "not on PATH"] for name, path in preview["programs"].items()]
    rows += [
        [flag(name), "on" if value is True else str(value)]
        for name, value in preview["settings"].items()
        if value is not None and value is not False
    ]
    return _table(rows) + "\n\nDry run: no agent was started, and nothing was kept."


def _shortened(task: str) -> str:
    return task if len(task) <= _TASK_WIDTH else f"{task[:_TASK_WIDTH]}…"


def _cost(spent: Mapping[str, Any]) -> str:
    if spent["cost"] is None:
        return "not reported"
    cost = f"${spent['cost']:.2f}"
    return f"{cost} or more" if spent["unpricedCalls"] else cost


def _table(rows: list[list[str]]) -> str:
    cells = [[field(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
