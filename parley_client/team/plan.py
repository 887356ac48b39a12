"""Who is to be in a team, from parley.toml or from --roles. It starts and changes nothing."""

import os
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import attrs

from parley_client.errors import ParleyError
from parley_client.harnesses.table import BY_NAME, HARNESSES
from parley_client.lane import policy
from parley_client.lane.location import ROLE as LANE
from parley_client.lane.records import Records
from parley_client.repo.git import top_level
from parley_client.repo.project_file import FILE, MAX_BYTES, Saved, TeamRole
from parley_client.repo.toml_lines import Keys
from parley_client.store.home import Store
from parley_client.store.names import MAX_NAME, is_name
from parley_client.store.roster import HUMAN
from parley_client.team import record, workspaces
from parley_client.team.record import Member, Team

# Each is a running program, so more than this is a slip.
MAX_ROLES = 32
_RESERVED = {HUMAN: "the person's", LANE: "the lane's", "parley": "the name of the viewer's window"}
# As for the board, this model stands for the harness's own choice.
_DEFAULT_MODEL = "default"


def make(store: Store, cwd: Path, *, roles: str = "", channel: str = "") -> Team:
    """`roles` is the flag's text. Raises ParleyError `no_team` if nothing names a role."""
    root = _root(store, cwd.resolve())
    saved = Saved(root)
    saved.refuse([*_mistakes(saved)])
    wanted = _from_flag(roles, saved.team.roles) if roles else saved.team.roles
    if not wanted:
        raise _no_team(root)
    channel = channel or saved.team.channel or _channel_for(root)
    team = Team(channel, str(root), [], lane_channel=lane_channel(root))
    if why := _name_problem(channel):
        raise ParleyError("invalid_name", f"The channel {channel!r:.40} {why}.")
    if channel.lower() == team.lane_channel:
        raise ParleyError("invalid_name", f"The channel {channel} is the lane's. Choose another.")
    for role, each in wanted.items():
        # What a lane lands comes from branches. Only a lead, who has others, works in the checkout.
        is_worker = bool(team.members) or len(wanted) == 1
        by_default = bool(roles and team.lane_channel) and is_worker
        worktree = by_default if each.worktree is None else each.worktree
        fields = attrs.asdict(attrs.evolve(each, worktree=worktree))
        team.members.append(member(team, role, **fields))
    return team


def member(
    team: Team,
    role: str,
    agent: str,
    *,
    worktree: bool = False,
    brief: str = "",
    model: str = "",
    args: Sequence[str] = (),
) -> Member:
    """A role that the team has already passes. Raises ParleyError for any other mistake."""
    others = [each.role for each in team.members if each.role != role]
    if why := _role_problem(role, others):
        raise ParleyError("invalid_name", f"The role {role!r:.40} {why}.")
    if len(others) >= MAX_ROLES:
        raise ParleyError("usage", f"A team has at most {MAX_ROLES} roles.")
    if len(os.fsencode(brief)) > MAX_BYTES:
        raise ParleyError("usage", f"A brief has at most {MAX_BYTES // 1024} KiB.")
    if model.startswith("-"):
        raise ParleyError("usage", f"The model of {role} looks like a flag. Flags go in its args.")
    model = "" if model == _DEFAULT_MODEL else model
    found = Member(
        role, _installed(role, agent), brief.strip(), model, [*args], worktree, team.root
    )
    if worktree:
        found.directory, found.branch = workspaces.place_of(team, role)
    return found


def lane_channel(root: Path) -> str:
    """Empty if there is no lane."""
    if workspaces.lane_policy(root):
        return Records(root).channel
    if (root / policy.FILE).exists():  # Or the team would start, and nothing would ever land.
        raise ParleyError(
            "no_policy",
            f"{policy.FILE} is not committed on main, so the team would have no lane. On main, "
            f"run: git add {policy.FILE} && git commit -m 'Add {policy.FILE}' {policy.FILE}",
        )
    return ""


def _root(store: Store, cwd: Path) -> Path:
    """From a member's worktree too, it is the checkout that the team was started in."""
    for team in record.every(store):
        if any(each.worktree and cwd.is_relative_to(each.directory) for each in team.members):
            return Path(team.root)
    try:
        return top_level(cwd)
    except ParleyError:
        return cwd


def _channel_for(root: Path) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", root.name.lower())[:40].strip("-") or "team"


def _from_flag(text: str, in_file: dict[str, TeamRole]) -> dict[str, TeamRole]:
    """A role that the file also has keeps what it has there, but for another agent's settings."""
    found: dict[str, TeamRole] = {}
    for pair in filter(str.strip, text.split(",")):
        role, _, agent = (word.strip() for word in pair.partition("="))
        if not (role and agent):
            raise ParleyError(
                "usage", f"Write each of `roles` as ROLE=AGENT, not {pair!r:.40}: {_example()}"
            )
        if role in found:
            raise ParleyError("usage", f"The role {role:.100} is there twice. Rename one of them.")
        same = in_file.get(role, TeamRole())
        is_same_agent = same.agent == agent.lower()
        found[role] = same if is_same_agent else attrs.evolve(same, agent=agent, model="", args=[])
    if not found:
        raise ParleyError("usage", f"`roles` names no role. Write, for example: {_example()}")
    return found


def _mistakes(saved: Saved) -> Iterator[tuple[Keys, str]]:
    if saved.team.channel and (why := _name_problem(saved.team.channel)):
        yield ("team", "channel"), why
    roles = [*saved.team.roles]
    for number, role in enumerate(roles[: MAX_ROLES + 1]):
        if number == MAX_ROLES:
            yield ("team", "roles", role), f"is one too many: a team has at most {MAX_ROLES} roles"
        elif why := _role_problem(role, roles[:number]):
            yield ("team", "roles", role), why


def _name_problem(name: str) -> str:
    if not is_name(name):
        return f"is no valid name: use 1 to {MAX_NAME} characters of A-Z, a-z, 0-9, _ and -"
    return "would be taken for a flag: begin with a letter" if name.startswith("-") else ""


def _role_problem(role: str, others: Collection[str]) -> str:
    if whose := _RESERVED.get(role.lower()):
        return f"is {whose}: choose another name"
    # On a Mac, they would share a directory and a branch.
    if twin := next((each for each in others if each.lower() == role.lower()), None):
        return f"differs from {twin} only in letter case: choose another name"
    return _name_problem(role)


def _installed(role: str, agent: str) -> str:
    harness = BY_NAME.get(agent.lower())
    if harness is None:
        raise ParleyError(
            "unknown_agent",
            f"{role} is to be {agent!r:.40}, which is no agent. Use {', '.join(sorted(BY_NAME))}.",
        )
    if not shutil.which(harness.program):
        others = f", or use {', '.join(_on_path())}" if _on_path() else ""
        raise ParleyError(
            "missing_program",
            f"{role} needs {harness.title}, but `{harness.program}` is not on PATH. "
            f"Install it{others}.",
        )
    return harness.name


def _on_path() -> list[str]:
    return sorted(each.name for each in HARNESSES if shutil.which(each.program))


def _example() -> str:
    agents = _on_path() or sorted(BY_NAME)
    return f"lead={agents[0]},worker={agents[:2][-1]}"


def _no_team(root: Path) -> ParleyError:
    misnamed = [name for name in os.listdir(root) if name != FILE == name.casefold()]
    fix = f"Rename {misnamed[0]} to {FILE}" if misnamed else "Add a [team.roles.NAME] table there"
    return ParleyError(
        "no_team",
        f"No team is described in {root / FILE}. {fix}, or name the roles: "
        f"parley team up --roles {_example()}",
    )
