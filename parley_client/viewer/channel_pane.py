"""The list of channels. It starts with the latest and adds new ones last, so no row moves."""

from collections.abc import Iterable

from rich.text import Text

from parley_client.lane.location import CHANNEL_PREFIX
from parley_client.operations.channels import Summary
from parley_client.viewer.channel_list import latest_first
from parley_client.viewer.rows import Follower, Line, Place, Rows
from parley_client.viewer.wording import ALERT, number, row


class ChannelPane(Rows):
    def __init__(self, follow: Follower) -> None:
        super().__init__("Channels", "channels", follow, always_lit=True)
        self.summaries: dict[str, Summary] = {}
        self.names: list[str] = []
        self._indexes: dict[str, int] = {}
        self._looked: dict[str, int] | None = None
        """Each channel's last seq when the person last had it on show."""
        self._drawn: object = None

    def take(self, summaries: dict[str, Summary]) -> None:
        if self._looked is None:
            self._looked = {name: each["lastSeq"] for name, each in summaries.items()}
        if summaries is self.summaries:  # Sorting thousands is too much for every look.
            return
        new = {name: each for name, each in summaries.items() if name not in self._indexes}
        # The first is selected at the start, and a team's own channel says more than its lane's.
        added = sorted(latest_first(new), key=lambda name: name.startswith(CHANNEL_PREFIX))
        self.names = [name for name in self.names if name in summaries] + added
        self._indexes = {name: index for index, name in enumerate(self.names)}
        self.summaries, self._drawn = summaries, None

    def in_order(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=self._indexes.__getitem__)

    def beside(self, channel: str | None, step: int) -> str:
        index = self._indexes[channel] + step if channel in self._indexes else 0
        return self.names[index % len(self.names)]

    def draw(self, channel: str | None, is_on_show: bool, with_mail: set[str]) -> None:
        looked = {} if self._looked is None else self._looked
        if is_on_show and channel in self.summaries:
            looked[channel] = self.summaries[channel]["lastSeq"]
        if (channel, is_on_show, with_mail) == self._drawn:
            return
        self._drawn, lines = (channel, is_on_show, with_mail), []
        for name in self.names:
            each = self.summaries[name]
            mark = (
                "◆" if name in with_mail else "•" if each["lastSeq"] > looked.get(name, 0) else " "
            )
            unread = Text(number(sum(each["unread"].values())), f"bold {ALERT}")
            lines.append(Line(Place(name), row((mark, ALERT), " ", name), unread))
        self.show(lines)
        self.point_at(Place(channel) if channel else None)
