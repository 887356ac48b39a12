"""Which member is calling, and a place for git to run in that no sandbox can write."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from parley_client.errors import ParleyError
from parley_client.harnesses import identity
from parley_client.harnesses.table import Harness
from parley_client.repo import borrowing, worktrees
from parley_client.repo.git import common_dir, git, names
from parley_client.store.home import Store
from parley_client.store.lock import Lock
from parley_client.team import record, windows
from parley_client.team.record import Member, Team

# CHANNEL/ROLE. The team sets it for a harness, which hands it on to its MCP server.
VARIABLE = "PARLEY_MEMBER"
# Outlasts a commit of large files, which the same member's next call waits for.
_TIMEOUT = 300.0


class Errand(NamedTuple):
    team: Team
    member: Member
    common: Path
    """The repository's common git directory."""
    root: Path
    """An empty work tree of that repository. A program that git starts there finds no file of a
    member's, so a relative path in the user's settings cannot lead to one."""


@contextmanager
def errand(store: Store | None) -> Iterator[Errand]:
    """One at a time for each member."""
    if not store or not (found := _calling(record.every(store))):
        raise ParleyError(
            "not_a_member",
            "This session was not started by `parley team`, so use git and `parley lane`. If it "
            "took a member's place, the person can run: parley team restart ROLE",
        )
    team, member = found
    places = [Path(each.directory).resolve() for each in team.members]
    _seclude(store, places)
    lock = Lock(record.folder(store), f"{team.channel}.{member.role}.errand")
    if not lock.acquire(_TIMEOUT):
        raise ParleyError("busy", "An earlier call of yours is still running. Try again.")
    try:
        with tempfile.TemporaryDirectory() as directory:
            root, common = Path(directory, "root"), _repository(Path(team.root))
            root.mkdir()
            borrowing.point(root, common)
            _check_settings(root, common, places)
            yield Errand(team, member, common, root)
    finally:
        lock.release()


def _calling(teams: list[Team]) -> tuple[Team, Member] | None:
    """By what the harness tells its server. The roster has no say: any member can write that."""
    harness = next(iter(identity.present()), None)
    members = [
        (team, each)
        for team in teams
        for each in team.members
        if not harness or each.agent == harness.name
    ]
    session = _session(harness) if harness else None
    by_session = (found for found in members if session and found[1].sid == session)
    by_launch = (
        (team, each)
        for team, each in members
        if os.environ.get(VARIABLE) == f"{team.channel}/{each.role}"
        and Path.cwd().is_relative_to(Path(each.directory).resolve())
    )
    return next(by_launch, None) or next(by_session, None)


def _session(harness: Harness) -> str | None:
    # An id that can change may be followed through the store, so only the first one counts.
    return identity.session_of(harness, os.environ if harness.pid_variable else None)


def _seclude(store: Store, places: list[Path]) -> None:
    """For the rest of this process, keep git from temporary files and programs of a member's."""
    os.environ["TMPDIR"] = windows.keep_scratch_private(store)
    theirs = [*places, *map(worktrees.own_directory, places)]
    os.environ["PATH"] = os.pathsep.join(
        each for each in os.get_exec_path() if os.path.isabs(each) and not _within(each, theirs)
    )


def _repository(checkout: Path) -> Path:
    # With this file, git would take its settings from elsewhere. It never makes one here itself.
    if (planted := checkout / ".git/commondir").exists():
        raise ParleyError(
            "unsafe_settings",
            f"{planted} redirects git's settings, so this tool does not run git. Ask the person "
            "to see who wrote that file, and to delete it.",
        )
    return common_dir(checkout)


def _check_settings(root: Path, common: Path, places: list[Path]) -> None:
    """Some projects have git include a file of their tree."""
    origins = names(git(root, "config", "--list", "--show-origin", "--name-only", "-z"))[::2]
    for file in {root / each.removeprefix("file:") for each in origins if each.startswith("file:")}:
        if _within(file, places) and not _within(file, [common]):
            raise ParleyError(
                "unsafe_settings",
                f"git reads settings from {file.resolve()}, which a member can edit, so this tool "
                "does not run git. Ask the person to give every role a worktree, or to copy those "
                "settings into git's own configuration.",
            )


def _within(path: str | Path, places: list[Path]) -> bool:
    return any(map(Path(path).resolve().is_relative_to, places))
