"""What the viewer knows of all channels: their teams, and what waits for the person."""

from time import monotonic

from parley_client.operations.attention import needs_person
from parley_client.operations.channels import Summary
from parley_client.operations.status import RoleStatus
from parley_client.store.session_states import GONE
from parley_client.team.whereabouts import Windows
from parley_client.transport.router import AnyRouter
from parley_client.viewer.channel_list import ChannelList, Team
from parley_client.viewer.mail import Mail
from parley_client.viewer.rows import Place
from parley_client.viewer.stuck import Stuck, place_of

# Seconds for which tmux's answer is believed, while the same roles are in trouble.
_WINDOWS_PACE = 5.0


class Overview:
    def __init__(self, router: AnyRouter) -> None:
        self.channel_list = ChannelList(router)
        self.mail = Mail(router)
        self.stuck = Stuck()
        self.teams: dict[str, Team] = {}
        """Those in use, in the order of the list of channels."""
        self.has_looked = False
        self._store = router.store
        self._windows = Windows()
        self._troubled: dict[Place, str] = {}
        self._asked = 0.0

    def look(self) -> dict[str, Summary]:
        """It blocks, and changes nothing that is drawn. Follow it with `take`."""
        found = self.channel_list.look()
        roles = (role for team in self.channel_list.teams.values() for role in team.roles)
        troubled = {place_of(r): r["state"] for r in roles if needs_person(r) or r["state"] == GONE}
        if troubled != self._troubled or monotonic() > self._asked + _WINDOWS_PACE:
            self._windows = Windows(self._store, {place.channel for place in troubled})
            self._troubled, self._asked = troubled, monotonic()
        return found

    def take(self, order: list[str]) -> bool:
        """`order` has the channels in use. Returns whether to ring."""
        self.teams = {name: self.channel_list.teams[name] for name in order}
        mail = {name: team.mail for name, team in self.teams.items() if team.mail}
        has_mail = self.mail.take(mail) and self.has_looked
        self.has_looked = True
        roles = [role for team in self.teams.values() for role in team.roles]
        self.stuck.windows = self._windows
        return self.stuck.take(roles) or has_mail

    def roles(self, channel: str | None) -> list[RoleStatus]:
        return self.teams[channel].roles if channel in self.teams else []

    def count_for_you(self) -> int:
        return self.mail.count() + len(self.stuck.listed())
