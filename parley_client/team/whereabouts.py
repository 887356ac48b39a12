"""Which roles are a team's, and how the person gets to each one's window."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from parley_client.errors import ParleyError
from parley_client.lane.location import CHANNEL_PREFIX
from parley_client.operations import attention
from parley_client.operations.status import RoleStatus
from parley_client.store.channel import perform
from parley_client.store.home import Store
from parley_client.store.roster import Roster
from parley_client.store.session_states import GONE
from parley_client.text.command_lines import command

if TYPE_CHECKING:
    from parley_client.team.record import Team


class Window(NamedTuple):
    channel: str
    """The team's own."""
    role: str
    key: str
    """What leads there within tmux. Empty if the role has no window at present."""
    attach: str
    """The command that does from any terminal."""
    has_exited: bool

    @property
    def is_running(self) -> bool:
        """Then `team up` would leave it alone."""
        return bool(self.key) and not self.has_exited

    @property
    def way(self) -> str:
        """From anywhere."""
        if self.key == self.attach:
            return self.attach
        return f"{self.key} in the team's tmux session, or {self.attach}"

    @property
    def restart(self) -> str:
        return command("team restart", self.role, channel=self.channel)

    @property
    def resume(self) -> str:
        return command("team up", channel=self.channel)


def in_question(roles: Iterable[RoleStatus]) -> set[str]:
    """The channels that would be shown differently if they were a team's."""
    return {
        role["channel"]
        for role in roles
        if attention.needs_person(role)
        or role["state"] == GONE
        or role["channel"].startswith(CHANNEL_PREFIX)
    }


def members_on_lane(store: Store, channel: str) -> set[tuple[str, str]]:
    """If it is a lane's channel, each role and session on the channels of that lane's teams."""
    if not channel.startswith(CHANNEL_PREFIX):
        return set()
    from parley_client.team import record

    with suppress(ParleyError, OSError):  # A damaged record is for `team` to report.
        teams = [team for team in record.every(store) if team.lane_channel == channel]
        rosters = [perform(Roster, store, {"channel": team.channel}) for team in teams]
        return {(each.role, each.sid) for roster in rosters for each in roster.members.values()}
    return set()


class Windows:
    """As they were when this was made. A member is found by its role on the lane's channel too."""

    def __init__(self, store: Store | None = None, channels: Collection[str] = ()) -> None:
        self._windows: dict[tuple[str, str], Window] = {}
        self._on_lanes: set[tuple[str, str]] = set()
        if not (store and channels):
            return
        from parley_client.team import record  # Late: `status` mostly does without.

        with suppress(ParleyError, OSError):  # A damaged record is for `team` to report.
            for team in record.every(store):
                if team.channel in channels or team.lane_channel in channels:
                    self._add(store, team)

    def _add(self, store: Store, team: "Team") -> None:
        from parley_client.team import tmux

        session = tmux.Session(store, team.channel)
        for role in (each.role for each in team.members if not each.is_retired):
            pane = session.panes.get(role)
            key = session.key(role) if pane else ""
            attach = tmux.show_command(team.channel, role)
            window = Window(team.channel, role, key, attach, bool(pane and pane.is_dead))
            self._windows[team.channel, role] = window
            self._on_lanes.add((team.lane_channel, role))
            if pane:  # Teams of one repository share its lane, but do not run one role at once.
                self._windows[team.lane_channel, role] = window

    def at(self, channel: str, role: str) -> Window | None:
        return self._windows.get((channel, role))

    def of(self, role: RoleStatus) -> Window | None:
        return self.at(role["channel"], role["role"])

    def is_repeat(self, role: RoleStatus) -> bool:
        """A member also holds its role on the lane's channel. Listing that would say all twice."""
        is_member = (role["channel"], role["role"]) in self._on_lanes
        return is_member and not role["tasks"] and (role["state"] == GONE or bool(self.of(role)))

    def needs_person(self, role: RoleStatus) -> bool:
        """A member also does if its harness has exited."""
        window = self.of(role)
        has_exited = bool(window and window.has_exited) and role["state"] == GONE
        return has_exited or attention.needs_person(role)
