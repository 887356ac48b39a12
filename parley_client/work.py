"""The board's runs and the lane's deliveries, as `status` and the viewer list them.

Board and lane are slow to import, so each is loaded only once there is something to show.
"""

import sys
from pathlib import Path
from typing import NamedTuple

from parley_client.board.location import run_names
from parley_client.errors import Fixable, ParleyError
from parley_client.lane import location
from parley_client.text.command_lines import command
from parley_client.text.excerpts import excerpt

BOARD, LANE = "board", "lane"


class Item(NamedTuple):
    """Its texts come from agents and branches, and are not yet escaped."""

    kind: str
    name: str
    state: str
    details: list[str]
    is_over: bool = False


def runs(*, changed_since: float = 0) -> list[Item]:
    """The newest first."""
    if not (names := run_names(changed_since=changed_since)):
        return []
    from parley_client.board import summary
    from parley_client.board.wording import with_flags

    readable, unreadable = summary.runs(names)
    found = []
    for run in reversed(readable):
        units = ", ".join(f"{unit['id']}: {unit['step']}" for unit in run["units"])
        progress = f"{run['run']}: round {run['round']}, step {run['step']}"
        details = [each for each in (progress, units, with_flags(run["reason"])) if each]
        is_stopped = run["state"] in ("paused", "interrupted")
        if is_stopped or run["bound"]:
            details.append("to {to}: {command}".format_map(run["next"][-1]))
        is_over = not is_stopped and run["state"] != "running"
        found.append(Item(BOARD, run["task"], run["state"], details, is_over))
    return found + [Item(BOARD, name, "unreadable", [why]) for name, why in unreadable.items()]


def deliveries(directory: Path) -> list[Item]:
    """Of the lane of the repository that holds `directory`, if any. The newest first."""
    if not (root := _repository_with_lane(directory)):
        return []
    from parley_client.lane import policy, status
    from parley_client.lane.records import Records

    try:
        queue = status.status(Records(root), policy.load(root))
    except Fixable as error:
        fix = f"{error.fix.lead} {command(error.fix.call, **error.fix.arguments)}"
        return [Item(LANE, "queue", "unreadable", [error.cause, fix])]
    except (ParleyError, OSError) as error:
        return [Item(LANE, "queue", "unreadable", [str(error)])]
    found = []
    for each in reversed(queue["deliveries"]):
        details = [f"{each['tip'][:12]}, from {each['producer']}"]
        if each["setback"]:
            details.append(each["setback"]["why"])
        if each["state"] == "rejected" and (review := each["review"]):
            details.append(f"{review['role']} says: {excerpt(review['text'])}")
        if each["pull_request"]:
            details.append(each["pull_request"]["url"])
        if each["waits_for"]:
            details.append(f"waits for {each['waits_for']}")
        found.append(Item(LANE, each["branch"], each["state"], details, not each["waits_for"]))
    return found


def _repository_with_lane(directory: Path) -> Path | None:
    try:
        places = (directory.absolute(), *directory.absolute().parents)
        if sys.platform == "win32" or not any((each / ".git").exists() for each in places):
            return None
        from parley_client.repo.git import common_dir, top_level

        queue = common_dir(directory) / location.DIRECTORY / location.QUEUE
        return top_level(directory) if queue.exists() else None
    except (ParleyError, OSError):
        return None
