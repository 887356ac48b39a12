"""The board's runs, and the lane of the repository that the viewer was started in."""

import sys
from pathlib import Path
from typing import NamedTuple

from rich.text import Text

from parley_client.board import summary
from parley_client.board.wording import with_flags
from parley_client.errors import Fixable, ParleyError
from parley_client.lane import policy, status
from parley_client.lane.records import Records
from parley_client.repo.git import top_level
from parley_client.text.command_lines import command
from parley_client.viewer.wording import ALERT, BAD, GOOD, QUIET, excerpt, inert, row

_COLOURS = {
    **dict.fromkeys(("running", "queued", "landing", "paused"), ALERT),
    **dict.fromkeys(("GOOD", "landed"), GOOD),
    **dict.fromkeys(("BLOCKED", "interrupted", "rewoken", "rejected", "unreadable"), BAD),
}


class Item(NamedTuple):
    kind: str
    name: str
    state: str
    details: list[str]

    def row(self, width: int) -> Text:
        name = Text(excerpt(self.name))
        name.truncate(width - len(self.state) - 1, overflow="ellipsis", pad=True)
        return row(name, (f" {self.state}", _COLOURS.get(self.state, QUIET)))


def items(directory: Path) -> list[Item]:
    """Those under way first, then the newest."""
    found = [*_runs(), *_deliveries(directory)]
    return sorted(found, key=lambda item: _COLOURS.get(item.state) != ALERT)


def details(found: list[Item]) -> Text:
    text = Text()
    for item in found:
        text += Text.assemble(
            (f"{item.kind} ", QUIET),
            (f"{item.state} ", f"bold {_COLOURS.get(item.state, QUIET)}"),
            (excerpt(item.name), "bold"),
            *(f"\n  {inert(line)}" for line in item.details if line),
            "\n\n",
        )
    return text or Text("There is no board run, and no delivery to a lane in this directory.")


def _runs() -> list[Item]:
    runs, unreadable = summary.runs()
    found = []
    for run in reversed(runs):
        units = ", ".join(f"{unit['id']}: {unit['step']}" for unit in run["units"])
        progress = f"{run['run']}: round {run['round']}, step {run['step']}"
        lines = [progress, units, with_flags(run["reason"])]
        found.append(Item("board", run["task"], run["state"], lines))
    return found + [Item("board", name, "unreadable", [why]) for name, why in unreadable.items()]


def _deliveries(directory: Path) -> list[Item]:
    if sys.platform == "win32":
        return []
    try:
        records = Records(top_level(directory))
    except (ParleyError, OSError):
        return []  # No repository, so no lane.
    if not records.file.exists():
        return []
    try:
        queue = status.status(records, policy.load(records.root))
    except Fixable as error:
        fix = f"{error.fix.lead} {command(error.fix.call, **error.fix.arguments)}"
        return [Item("lane", "queue", "unreadable", [error.cause, fix])]
    except (ParleyError, OSError) as error:
        return [Item("lane", "queue", "unreadable", [str(error)])]
    return [
        Item(
            "lane",
            each["branch"],
            each["state"],
            [
                f"{each['tip'][:12]}, from {each['producer']}",
                each["setback"] and each["setback"]["why"],
                each["waits_for"] and f"waits for {each['waits_for']}",
            ],
        )
        for each in reversed(queue["deliveries"])
    ]
