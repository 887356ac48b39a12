"""A list that holds still: its cursor and its view stay on their rows, whatever else changes."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.strip import Strip
from textual.widget import Widget

from parley_client.viewer.wording import QUIET, SELECTED, row


class Place(NamedTuple):
    """What a row leads to."""

    channel: str
    seq: int | None = None
    role: str | None = None


class Line(NamedTuple):
    place: Place | None
    """The lines of one row share it. A heading has none, and cannot be selected."""
    text: Text
    end: str | Text = ""
    """Kept whole, at the right edge."""


# Told at once of each row that the person selects. A message could be overtaken by the next key.
Follower = Callable[["Rows", Place], None]


class Rows(Widget, can_focus=True):
    ALLOW_SELECT = False  # Textual cannot copy from lines that a widget draws itself.
    # With priority, like the viewer's: or `r` could overtake the key that selects its row.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "step(-1)", show=False, priority=True),
        Binding("down,j", "step(1)", show=False, priority=True),
        Binding("pageup", "page(-1)", show=False, priority=True),
        Binding("pagedown", "page(1)", show=False, priority=True),
        Binding("enter", "app.enter", "open", priority=True),
    ]

    def __init__(self, title: str, id: str, follow: Follower, *, always_lit: bool = False) -> None:
        super().__init__(id=id)
        self.border_title = title
        self._title = Text(title)
        self.cursor: Place | None = None
        self.neighbours: dict[int, Rows] = {}
        """Where a step leads from the first row (-1) or the last (1)."""
        self._follow, self._always_lit = follow, always_lit
        self._lines: list[Line] = []
        self._places: list[Place] = []
        self._top = 0

    def show(self, lines: list[Line]) -> None:
        if lines == self._lines:
            return
        places = list(dict.fromkeys(line.place for line in lines if line.place))
        if self.cursor not in places and not self._always_lit:
            was = self._places.index(self.cursor) if self.cursor in self._places else 0
            self.cursor = places[min(was, len(places) - 1)] if places else None
        before, is_resized = self._span(), len(lines) != len(self._lines)
        self._lines, self._places = lines, places
        if self._top and before and (after := self._span()):
            self._top += after.start - before.start
        self._reveal()
        self.refresh(layout=is_resized)

    def entitle(self, title: Text) -> None:
        if title != self._title:  # Setting one repaints the pane.
            self.border_title = self._title = title

    def point_at(self, place: Place | None) -> None:
        if place != self.cursor:
            self.cursor = place
            self._reveal()

    def select(self, index: int) -> None:
        if self._places:
            place = self._places[max(0, min(index, len(self._places) - 1))]
            self.point_at(place)
            self._follow(self, place)

    def select_end(self, direction: int) -> None:
        self.select(0 if direction < 0 else len(self._places))

    def action_step(self, direction: int) -> None:
        index, neighbour = self._index() + direction, self.neighbours.get(direction)
        if neighbour and neighbour.display and not 0 <= index < len(self._places):
            self.screen.set_focus(neighbour)
            neighbour.select_end(-direction)
        else:
            self.select(index)

    def action_page(self, direction: int) -> None:
        self.select(self._index() + direction * max(1, len(self._in_view(self.size.height)) - 1))

    def on_mouse_scroll_up(self) -> None:
        self.select(self._index() - 1)

    def on_mouse_scroll_down(self) -> None:
        self.select(self._index() + 1)

    async def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or self._top + offset.y >= len(self._lines):
            return
        if place := self._lines[self._top + offset.y].place:
            self.select(self._places.index(place))
            if event.chain > 1 or self._always_lit:
                await self.run_action("app.enter")

    def on_resize(self) -> None:
        self._reveal()

    def _index(self) -> int:
        return self._places.index(self.cursor) if self.cursor in self._places else -1

    def _in_view(self, height: int) -> set[Place | None]:
        return {line.place for line in self._lines[self._top : self._top + height]}

    def _span(self) -> range:
        lit = [n for n, line in enumerate(self._lines) if line.place and line.place == self.cursor]
        return range(lit[0], lit[-1] + 1) if lit else range(0)

    def _reveal(self) -> None:
        height = self.size.height or len(self._lines)
        if span := self._span():
            is_headed = span.start > 0 and self._lines[span.start - 1].place is None
            start = span.start - 1 if is_headed and height > len(span) else span.start
            self._top = min(max(self._top, span.stop - height), start)
        self._top = max(0, min(self._top, len(self._lines) - height))
        hidden = set(self._places) - self._in_view(height)
        self.border_subtitle = f"{len(hidden):,} more" if hidden else ""
        self.refresh()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines)

    def render_line(self, y: int) -> Strip:
        style, width = self.rich_style, self.size.width
        if self._top + y >= len(self._lines):
            return Strip.blank(width, style)
        place, text, end = self._lines[self._top + y]
        text, end = row(text), row(end)
        text.truncate(max(1, width - 1 - end.cell_len), overflow="ellipsis", pad=True)
        is_lit = place is not None and place == self.cursor and (self.has_focus or self._always_lit)
        gutter = Segment("▌" if is_lit else " ", Style(color=QUIET))
        strip = Strip([gutter, *row(text, end).render(self.app.console)])
        return strip.adjust_cell_length(width).apply_style(style + SELECTED if is_lit else style)
