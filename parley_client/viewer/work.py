"""The board's runs, and the lane of the repository that the viewer was started in."""

from pathlib import Path

from rich.text import Text

from parley_client import work
from parley_client.viewer.wording import ALERT, BAD, GOOD, QUIET, excerpt, inert, row

_COLOURS = {
    **dict.fromkeys(("running", "queued", "landing", "paused"), ALERT),
    **dict.fromkeys(("GOOD", "landed"), GOOD),
    **dict.fromkeys(("BLOCKED", "interrupted", "rewoken", "rejected", "unreadable"), BAD),
}


class Item(work.Item):
    def row(self, width: int) -> Text:
        name, room = Text(excerpt(self.name)), width - len(self.state) - 1
        if self.kind == work.LANE and "/" in self.name and name.cell_len > room:
            name = Text("…/" + excerpt(self.name.rpartition("/")[2]))  # A team's all begin alike.
        name.truncate(room, overflow="ellipsis", pad=True)
        return row(name, (f" {self.state}", _COLOURS.get(self.state, QUIET)))


def items(directory: Path) -> list[Item]:
    """Those under way first, then the newest."""
    found = [Item(*each) for each in (*work.runs(), *work.deliveries(directory))]
    return sorted(found, key=lambda item: _COLOURS.get(item.state) != ALERT)


def details(found: list[Item]) -> Text:
    text = Text()
    for item in found:
        text += Text.assemble(
            (f"{item.kind} ", QUIET),
            (f"{item.state} ", f"bold {_COLOURS.get(item.state, QUIET)}"),
            (excerpt(item.name), "bold"),
            *(f"\n  {inert(line)}" for line in item.details),
            "\n\n",
        )
    return text or Text("There is no board run, and no delivery to a lane in this directory.")
