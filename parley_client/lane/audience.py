"""Whom the lane's news goes to while a team uses the lane.

News is for everyone on the lane's channel. But each wake costs a model's turn, so a team's member
gets only what it must act on: a submission goes to its reviewer, and a landing to its producer.
The team keeps its roles in `team-CHANNEL.json`, beside the lane's records.
"""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import attrs

from parley_client import record_formats
from parley_client.errors import ParleyError
from parley_client.store.folder import Folder
from parley_client.store.roster import HUMAN
from parley_client.text.command_lines import Blank, command


@attrs.frozen
class Crew:
    channel: str
    roles: list[str]


def save(folder: Folder, crew: Crew) -> None:
    """With no roles, the team has ended."""
    name = f"team-{crew.channel}.json"
    if crew.roles:
        folder.replace(name, record_formats.encode(attrs.asdict(crew)))
    elif folder.has(name):
        folder.remove(name)


def crews(folder: Folder) -> list[Crew]:
    found = []
    for file in sorted(Path(folder.path).glob("team-*.json")):
        with suppress(ParleyError):  # Its members then get all the news, as anyone does.
            found.append(record_formats.load(file, Crew, repair=""))
    return [each for each in found if each and each.roles]


def reviewer(roles: Sequence[str], producers: Collection[str]) -> str:
    """A role whose name says so, or else the first. With neither, it is up to the person."""
    others = [each for each in roles if each not in producers]
    named = [each for each in others if each.lower().startswith("review")]
    return [*named, *others, HUMAN][0]


def recipients(
    teams: Sequence[Crew], members: Iterable[str], concerns: str, review_of: Sequence[str]
) -> list[str]:
    """Of one piece of news. `members` are the channel's. For the rest, see `Announcement`."""
    in_a_team = {role for each in teams for role in each.roles}
    found = [each for each in members if each != HUMAN and each not in in_a_team]
    if concerns in in_a_team:
        found.append(concerns)
    if review_of:
        own = next((each for each in teams if review_of[-1] in each.roles), teams[0])
        found.append(reviewer(own.roles, review_of))
    return found


def after_landing(teams: Sequence[Crew], producer: str) -> list[str]:
    """What a member does next. Its task is on another channel than this news."""
    return [
        "If that finishes your task, run: "
        + command("send", each.channel, role=producer, done=Blank("SEQ"), text=Blank("'RESULT'"))
        + f"\nSEQ is the task's number on {each.channel}, not the number of this message."
        for each in teams
        if producer in each.roles
    ]


def after_rewake(teams: Sequence[Crew], producer: str) -> str:
    """A member in a sandbox can neither rebase nor run `lane submit`."""
    if not any(producer in each.roles for each in teams):
        return ""
    return "If you have the lane_ tools, use those instead: lane_update, lane_commit, lane_submit."
