"""What is remembered of a team: who is in it, and where and as which session each one runs.

It names commands to run, so it lies in the user's state directory. Sandboxed agents can write the
store, and can only read this.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import attrs
import platformdirs

from parley_client import record_formats
from parley_client.errors import ParleyError
from parley_client.store.folder import Folder
from parley_client.store.home import Store
from parley_client.store.lock import Lock

# An edit is one read and one write.
_TIMEOUT = 10.0


@attrs.define
class Member:
    role: str
    agent: str
    """A harness's name."""
    brief: str = ""
    model: str = ""
    args: list[str] = attrs.Factory(list)
    worktree: bool = False
    directory: str = ""
    """Where it works: its worktree, or else the team's root."""
    branch: str = ""
    """The one that its worktree was made on."""
    sid: str = ""
    """Its latest session, which `team up` resumes."""
    planned: str = ""
    """The agent that the file or --roles named for it. Empty for one that was added later."""
    is_retired: bool = False
    """It is not started again, and is remembered only while it has a worktree."""
    redoes: str = ""
    """The branch whose respin it was started for."""


@attrs.define
class Team:
    channel: str
    root: str
    """The checkout that it was started in."""
    members: list[Member]
    """The first gets the goal."""
    goal: str = ""
    lane_channel: str = ""
    """Empty if the repository has no lane."""
    goal_id: str = ""
    goal_seq: int = 0
    """Zero until the goal is known to be stored."""
    setup: list[str] = attrs.Factory(list)
    """The set-up commands that the person last agreed to."""
    respun_until: str = ""
    """The lane's respins up to this time have been dealt with."""

    def member(self, role: str) -> Member | None:
        return next((each for each in self.members if each.role == role), None)

    def require(self, role: str) -> Member:
        if member := self.member(role):
            return member
        roles = ", ".join(each.role for each in self.members)
        raise ParleyError(
            "no_such_member", f"The team {self.channel} has no role {role:.100}. It has: {roles}."
        )

    def take_over(self, other: "Team") -> None:
        for name, value in attrs.asdict(other, recurse=False).items():
            setattr(self, name, value)

    @property
    def active(self) -> list[Member]:
        return [each for each in self.members if not each.is_retired]


def folder(store: Store) -> Folder:
    """A channel's name means something only in its store."""
    digest = hashlib.sha256(os.fsencode(os.path.realpath(store.path))).hexdigest()[:12]
    return Folder(str(platformdirs.user_state_path("parley", False) / "teams" / digest))


def run_folder(store: Store, channel: str) -> Folder:
    """Says which processes, and which tmux server, are the team's."""
    return Folder(os.path.join(folder(store).path, f"{channel}.run"))


def read(store: Store, channel: str) -> Team | None:
    file = Path(folder(store).path, f"{channel}.json")
    return record_formats.load(file, Team, repair="Move it away, and run: parley team up")


def require(store: Store, channel: str) -> Team:
    if team := read(store, channel):
        return team
    raise ParleyError("no_team", f"There is no team {channel}. Start one: parley team up")


def every(store: Store) -> list[Team]:
    files = sorted(Path(folder(store).path).glob("*.json"))
    return [team for file in files if (team := read(store, file.stem))]


def save(store: Store, team: Team) -> None:
    data = record_formats.encode(attrs.asdict(team))
    folder(store).replace(f"{team.channel}.json", data, durably=True)


@contextmanager
def editing(store: Store, channel: str) -> Iterator[Team]:
    """The team under its lock, saved unless the block raises."""
    lock = Lock(folder(store), f"{channel}.lock")
    if not lock.acquire(_TIMEOUT):
        raise ParleyError("busy", f"The record of the team {channel} stays locked. Try again.")
    try:
        team = require(store, channel)
        yield team
        save(store, team)
    finally:
        lock.release()
