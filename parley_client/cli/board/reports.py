"""Runs as text: the list, one run's history, and how it ended."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from parley_client.board import wording
from parley_client.board.ledger import State
from parley_client.board.summary import Summary
from parley_client.board.wording import AGENTS_AND_MODELS, with_flags
from parley_client.text.command_lines import flag
from parley_client.text.escaping import field

Reported = TypeVar("Reported", Summary, dict[str, Any])

# Enough to tell one task from another in a list.
_TASK_WIDTH = 50
_SHOWN_APART = ("outputs", "worktree_setup", *AGENTS_AND_MODELS)


def worded(data: Reported) -> Reported:
    """A run or one of its steps, with flags for the settings that its reason and notes name."""
    shown = data.copy()
    if "reason" in shown:
        shown["reason"] = with_flags(shown["reason"])
    if "notes" in shown:
        shown["notes"] = [with_flags(note) for note in shown["notes"]]
    return shown


def status_text(runs: Sequence[Summary]) -> str:
    rows = [
        [
            run["run"],
            f"{run['state']} by {flag(run['bound'])}" if run["bound"] else run["state"],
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
            first, *more = map(field, wording.lines(entry))
            lines += [f"{entry.at[11:19]}Z  {first}{files}", *(" " * 11 + line for line in more)]
    return "\n".join([*lines, ending_text(run)])


def ending_text(run: Summary) -> str:
    lines = [""]
    if run["spent"]:
        rows = [
            [role, str(s["calls"]), f"{s['inputTokens']:,}", f"{s['outputTokens']:,}", _cost(s)]
            for role, s in run["spent"].items()
        ]
        lines += [_table([["ROLE", "CALLS", "TOKENS IN", "TOKENS OUT", "COST"], *rows]), ""]
    for title, remarks in (("Notes", run["notes"]), ("The reviewers suggest", run["suggestions"])):
        if remarks:
            lines += [f"{title}:", *(f"  - {field(remark)}" for remark in remarks), ""]
    word = "BLOCKED for now" if run["state"] == "paused" else run["state"]
    lines.append(field(": ".join(filter(None, [word, run["reason"]]))))
    lines += [f"Evidence: {field(run['artifacts'])}", f"Channel: {run['channel']}"]
    lines += [field("To {to}: {command}".format_map(step)) for step in run["next"]]
    return "\n".join(lines)


def cast_text(roles: Sequence[Mapping[str, str]]) -> str:
    unconfined = "NOTHING: it can do whatever you can"
    rows = [[r["role"], r["title"], r["model"], r["confinement"] or unconfined] for r in roles]
    return _table([["ROLE", "AGENT", "MODEL", "CONFINED BY"], *rows])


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
        if value is not None and value is not False and name not in _SHOWN_APART
    ]
    rows += [["--output", pattern] for pattern in preview["settings"]["outputs"]]
    rows += [[f"check:{name}", text] for name, text in preview["checks"].items()]
    rows += [["worktree set-up", text] for text in preview["setup"]]
    ending = "Dry run: no agent was started, and nothing was kept."
    return "\n\n".join([_table(rows), cast_text(preview["cast"]), ending])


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
