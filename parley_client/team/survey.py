"""What `up`, `add` or `restart` would start, and every reason to refuse. It changes nothing."""

from pathlib import Path

import attrs

from parley_client.api.session import new_id
from parley_client.errors import Fix, Fixable, ParleyError
from parley_client.lane import gate, policy
from parley_client.lane.policy import Policy
from parley_client.operations.sending import clean_body
from parley_client.repo import project_file
from parley_client.repo.commands import Command
from parley_client.store.home import Store
from parley_client.store.names import check_name
from parley_client.store.roster import Roster
from parley_client.store.session_states import GONE, UNKNOWN
from parley_client.team import plan, record, tmux, windows, workspaces
from parley_client.team.record import Member, Team
from parley_client.team.tmux import LANE, VIEWER, Session
from parley_client.text.command_lines import command
from parley_client.wake.states import session_states


@attrs.define
class Survey:
    team: Team
    """As it is to be saved."""
    session: Session
    members: list[Member]
    """Those to start."""
    setup: list[str]
    """The commands that will run in their new worktrees."""
    lane: Policy | None = None
    """If its window is to start. Its set-up is the one that the lane will really run."""
    has_viewer: bool = False
    """Whether that is to start."""
    note: str = ""
    """For a restart, the hand-over's note."""

    @property
    def windows(self) -> list[str]:
        roles = [each.role for each in self.members]
        return [*[VIEWER] * self.has_viewer, *roles, *[LANE] * bool(self.lane)]

    @property
    def runs_anything(self) -> bool:
        return bool(self.members or self.lane)

    def covers(self, later: "Survey") -> bool:
        """Whether one who agreed to this has agreed to that."""
        agreed = [attrs.evolve(each, sid="") for each in self.members]
        return (
            all(attrs.evolve(each, sid="") in agreed for each in later.members)
            and {*later.setup} <= {*self.setup}
            and later.lane in (None, self.lane)
        )


def find(store: Store, directory: Path, channel: str | None) -> Team:
    """The team that is named, or else the one that works in this directory."""
    if channel is not None:
        return record.require(store, check_name("channel", channel))
    teams = record.every(store)

    def depth(team: Team) -> int:
        places = map(Path, filter(None, [team.root, *(each.directory for each in team.members)]))
        return max(
            (len(each.parts) for each in places if directory.is_relative_to(each)), default=0
        )

    deepest = max(map(depth, teams), default=0)
    here = [each for each in teams if deepest and depth(each) == deepest]
    if len(here) > 1:
        here = [each for each in here if is_up(store, each)] or here
    if len(here) == 1:
        return here[0]
    if not teams:
        raise ParleyError("no_team", "There is no team. Start one: parley team up")
    names = ", ".join(each.channel for each in here or teams)
    fix = f"Name one with `channel`: {names}."
    if here:
        raise ParleyError("which_team", f"Several teams work in this directory. {fix}")
    raise ParleyError("no_team", f"No team works in this directory. {fix}")


def is_up(store: Store, team: Team) -> bool:
    names = [LANE, *(each.role for each in team.members)]
    return any(windows.is_running(store, team.channel, each) for each in names)


def is_running(store: Store, session: Session, window: str) -> bool:
    """tmux knows of one that is just starting, and the lock of one that runs outside tmux."""
    return session.is_running(window) or windows.is_running(store, session.channel, window)


def wanted(store: Store, directory: Path, roles: str, channel: str | None) -> Team:
    """From --roles, or parley.toml, or else as it was last started."""
    try:
        team = plan.make(store, directory, roles=roles, channel=channel or "")
    except ParleyError as error:
        if error.code != "no_team" or not record.every(store):
            raise
        try:
            team = find(store, directory, channel)
        except ParleyError as other:
            raise other if other.code != "no_team" else error from None
        if not team.active:
            raise
        return attrs.evolve(team, members=[], lane_channel=plan.lane_channel(Path(team.root)))
    for each in team.members:
        each.planned = each.agent
    return team


def up(store: Store, planned: Team, goal: str | None) -> Survey:
    """A `planned` team with no members stands for the stored one."""
    session, stored = _look(store, planned.channel)
    if stored and stored.root != planned.root:
        has_work = any(m.worktree and Path(m.directory).exists() for m in stored.members)
        if is_up(store, stored) or (has_work and Path(stored.root).exists()):
            raise ParleyError(
                "team_elsewhere",
                f"The team {stored.channel} is at work in {stored.root}. Give this one another "
                f"`channel`, or end that one: {command('team down', channel=stored.channel)}",
            )
        stored = None
    team = attrs.evolve(stored or planned, lane_channel=planned.lane_channel)
    if stored and planned.members:
        team.members = _merged(store, session, stored, planned)
    # After a prune, the same words are a new goal.
    is_known = any(store.fingerprint(team.channel))
    if goal is not None and (clean_body(goal) != team.goal or not is_known):
        team.goal, team.goal_id, team.goal_seq = clean_body(goal), f"goal-{new_id()}", 0
    missing = [each for each in team.active if not is_running(store, session, each.role)]
    survey = _checked(store, session, stored, team, missing)
    if team.lane_channel and not is_running(store, session, LANE):
        survey.lane = _lane(Path(team.root))
    survey.has_viewer = tmux.is_installed() and not session.is_running(VIEWER)
    return survey


def _lane(root: Path) -> Policy:
    rules = policy.load(root)
    project = project_file.read(root, rules.ref)

    def in_full(command: str | Command) -> Command:
        passed = gate.passed_to([command], project)
        return attrs.evolve(Command.of(command), pass_variables=passed)

    setup = gate.set_up_of(rules.setup, project)
    return attrs.evolve(rules, setup=[*map(in_full, setup)], gate=[*map(in_full, rules.gate)])


def _merged(store: Store, session: Session, stored: Team, planned: Team) -> list[Member]:
    """What runs stays as it is. What does not follows the plan, and keeps its session if it can."""
    members = []
    for new in planned.members:
        old = stored.member(new.role)
        if old is None:
            members.append(new)
        elif is_running(store, session, old.role):
            members.append(old)
        else:
            if old.planned == new.agent != old.agent and not old.is_retired:  # By a restart.
                new = attrs.evolve(new, agent=old.agent, model=old.model, args=old.args)
            if old.worktree and new.worktree:
                new = attrs.evolve(new, directory=old.directory, branch=old.branch)
            elif old.worktree and Path(old.directory).exists():  # Or nothing would know of it.
                raise ParleyError(
                    "worktree_kept",
                    f"{old.role} is to have no worktree, but still has {old.directory}. Land its "
                    f"work, then run: {command('team down', old.role, channel=stored.channel)}",
                )
            is_same = (old.agent, old.directory) == (new.agent, new.directory)
            members.append(attrs.evolve(new, sid=old.sid if is_same else ""))
    for old in stored.members:
        if not planned.member(old.role):
            is_dropped = bool(old.planned) and not is_running(store, session, old.role)
            members.append(attrs.evolve(old, is_retired=old.is_retired or is_dropped))
    return members


def has_changed(running: Member, planned: Member) -> bool:
    names = ["planned", "brief", "worktree", *["model", "args"] * (running.agent == planned.agent)]
    return any(getattr(running, each) != getattr(planned, each) for each in names)


def add(store: Store, channel: str, member: Member) -> Survey:
    session, stored = _look(store, channel)
    assert stored
    old = stored.member(member.role)
    if old and not old.is_retired:
        raise ParleyError(
            "role_taken",
            f"The team {channel} has a role {member.role} already. Choose another name, or replace "
            f"its session: {command('team restart', member.role, channel=channel)}",
        )
    if old and old.worktree:  # It has work that has not landed.
        member = attrs.evolve(member, worktree=True, directory=old.directory, branch=old.branch)
    members = [*(each for each in stored.members if each is not old), member]
    return _checked(store, session, stored, attrs.evolve(stored, members=members), [member])


def restart(
    store: Store, channel: str, role: str, agent: str | None, model: str | None, note: str
) -> Survey:
    session, stored = _look(store, channel)
    assert stored
    old = stored.require(role)
    new = attrs.evolve(old, sid="", is_retired=False)
    if agent is not None and (agent := plan.member(stored, role, agent).agent) != old.agent:
        new = attrs.evolve(new, agent=agent, model="", args=[])  # They were another program's.
    if model is not None:
        new.model = plan.member(stored, role, new.agent, model=model).model
    members = [new if each is old else each for each in stored.members]
    survey = _checked(store, session, stored, attrs.evolve(stored, members=members), [new])
    survey.note = clean_body(note)
    return survey


def _look(store: Store, channel: str) -> tuple[Session, Team | None]:
    if tmux.is_installed():
        tmux.check_version()
    return Session(store, channel), record.read(store, channel)


def _checked(
    store: Store, session: Session, stored: Team | None, team: Team, members: list[Member]
) -> Survey:
    if not Path(team.root).is_dir():
        raise ParleyError(
            "no_team",
            f"The team {team.channel} worked in {team.root}, which is gone. "
            "Start it anew in its new place: parley team up",
        )
    for each in members:
        plan.member(team, each.role, each.agent, model=each.model)
        if not is_running(store, session, each.role):
            _refuse_if_taken(store, team, each.role, stored.member(each.role) if stored else None)
    workspaces.check(team, members, [each.role for each in stored.members] if stored else [])
    return Survey(team, session, members, workspaces.commands(team, members))


def _refuse_if_taken(store: Store, team: Team, role: str, former: Member | None) -> None:
    for channel in filter(None, [team.channel, team.lane_channel]):
        holder = Roster(store, channel).members.get(role)
        if holder is None or (former and holder.sid == former.sid):
            continue
        state = session_states(store, [holder])[0].state
        # Our own session may have changed its id before it was killed.
        if state == GONE or (state == UNKNOWN and former and holder.wake == former.agent):
            continue
        raise Fixable(
            "role_taken",
            f"{role} on {channel} is held by a session that this team did not start "
            f"({holder.sid}, {state}). Choose another role or channel.",
            Fix(
                "Only if that session is done with it:",
                {"channel": channel, "role": role, "sid": holder.sid},
                "leave",
            ),
        )
