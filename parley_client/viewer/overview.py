"""What the viewer knows of all channels: their teams, and what waits for the person."""

from time import monotonic

from parley_client.operations.channels import Summary
from parley_client.operations.status import RoleStatus
from parley_client.store.roster import NEVER
from parley_client.team.whereabouts import Windows, in_question
from parley_client.transport.router import AnyRouter
from parley_client.viewer.channel_list import ChannelList, Team
from parley_client.viewer.mail import Mail
from parley_client.viewer.rows import Place
from parley_client.viewer.stuck import Stuck, place_of

# Seconds for which tmux's answer is believed, while no state changes.
_WINDOWS_PACE = 5.0


class Overview:
    def __init__(self, router: AnyRouter) -> None:
        self.channel_list = ChannelList(router)
        self.mail = Mail(router)
        self.stuck = Stuck()
        self.teams: dict[str, Team] = {}
        """Those in use, in the order of the list of channels."""
        self.has_looked = False
        self._whole: dict[str, Team] = {}
        """The same, with the members' roles on a lane's channel."""
        self._store = router.store
        self._windows = Windows()
        self._states: dict[Place, str] = {}
        self._asked = 0.0

    def look(self) -> dict[str, Summary]:
        """It blocks, and changes nothing that is drawn. Follow it with `take`."""
        found = self.channel_list.look()
        roles = [role for team in self.channel_list.teams.values() for role in team.roles]
        channels = in_question(roles)
        states = {place_of(each): each["state"] for each in roles if each["channel"] in channels}
        if states != self._states or monotonic() > self._asked + _WINDOWS_PACE:
            self._windows = Windows(self._store, channels)
            self._states, self._asked = states, monotonic()
        return found

    def take(self, order: list[str]) -> bool:
        """`order` has the channels in use. Returns whether to ring."""
        self._whole = {name: self.channel_list.teams[name] for name in order}
        self.teams = {}
        for name, team in self._whole.items():
            own = [each for each in team.roles if not self._windows.is_repeat(each)]
            # A lane's channel with only members and the lane itself adds nothing.
            is_repeat = own != team.roles and all(each["wake"] == NEVER for each in own)
            if team.mail or team.tasks or not is_repeat:
                self.teams[name] = team._replace(roles=own)
        mail = {name: team.mail for name, team in self.teams.items() if team.mail}
        has_mail = self.mail.take(mail) and self.has_looked
        self.has_looked = True
        roles = [role for team in self.teams.values() for role in team.roles]
        self.stuck.windows = self._windows
        return self.stuck.take(roles) or has_mail

    def roles(self, channel: str | None) -> list[RoleStatus]:
        team = self._whole.get(channel or "")
        return team.roles if team else []

    def count_for_you(self) -> int:
        return self.mail.count() + len(self.stuck.listed())
