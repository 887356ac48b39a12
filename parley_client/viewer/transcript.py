"""The transcript: a window of messages, one of them selected, drawn a line at a time."""

import textwrap
from itertools import islice
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events, message
from textual.binding import Binding, BindingType
from textual.strip import Strip
from textual.widget import Widget

from parley_client.store.records import Message
from parley_client.viewer import bodies
from parley_client.viewer.reading import Window, said
from parley_client.viewer.wording import (
    ALERT,
    GOOD,
    QUIET,
    SELECTED,
    Palette,
    excerpt,
    heading,
    row,
)

# With its heading and its ties, a message then fits a terminal of 24 rows.
_BODY_LINES = 12
_TALL_BODY_LINES = 24  # Once the pane has room for half as many again.
# The window is moved this many messages before its edge, so that a held key never meets it.
_MARGIN = 25
_GUTTER = 2


class Transcript(Widget, can_focus=True):
    ALLOW_SELECT = False  # Textual cannot copy from lines that a widget draws itself.
    # With priority, like the viewer's: or `r` could overtake the key that selects its message.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "step(-1)", show=False, priority=True),
        Binding("down,j", "step(1)", show=False, priority=True),
        Binding("pageup", "page(-1)", show=False, priority=True),
        Binding("pagedown,space", "page(1)", show=False, priority=True),
        Binding("enter", "app.open", "open", priority=True),
    ]

    class Moved(message.Message):
        pass

    def __init__(self) -> None:
        super().__init__()
        self.window = Window()
        self.palette = Palette()
        self.placeholder = ""
        self.cursor: int | None = None
        """The selected seq. None follows the newest message."""
        self.centre: int | None = None
        """The seq that the window is to be read around."""
        self._unread: set[int] = set()
        self._lines: list[tuple[int, Strip]] = []
        self._spans: dict[int, range] = {}
        self._top = 0
        self._lit = range(0)

    @property
    def selected(self) -> Message | None:
        return self.window.messages[self._index()] if self.window.messages else None

    def _index(self) -> int:
        """Of the message at the cursor, or of the next if that one is gone."""
        seqs = [each["seq"] for each in self.window.messages]
        later = (i for i, seq in enumerate(seqs) if self.cursor is not None and seq >= self.cursor)
        return next(later, len(seqs) - 1)

    def show(self, window: Window, placeholder: str) -> None:
        if (window, placeholder) != (self.window, self.placeholder):
            self.window, self.placeholder = window, placeholder
            self._lay_out()

    def mark_unread(self, seqs: set[int]) -> None:
        if seqs != self._unread:
            self._unread = seqs
            self._lay_out()

    def in_view(self) -> list[Message]:
        shown = self._lines[self._top : self._top + self.size.height]
        seqs = {seq for seq, strip in shown if strip.cell_length}
        return [each for each in self.window.messages if each["seq"] in seqs]

    def go_to(self, seq: int | None) -> None:
        self.cursor = self.centre = seq
        self._moved()

    def action_step(self, distance: int) -> None:
        window = self.window
        if not window.messages:
            return
        last = len(window.messages) - 1
        index = max(0, min(self._index() + distance, last))
        self.cursor = window.messages[index]["seq"]
        if index == last and not window.newer:
            self.cursor = self.centre = None
        elif self.centre is None or min(index, last - index) < _MARGIN:
            self.centre = self.cursor
        self._moved()

    def action_page(self, direction: int) -> None:
        in_view = {seq for seq, _ in self._lines[self._top : self._top + self.size.height]}
        self.action_step(direction * max(1, len(in_view) - 1))

    def on_mouse_scroll_up(self) -> None:
        self.action_step(-1)

    def on_mouse_scroll_down(self) -> None:
        self.action_step(1)

    async def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if event.chain > 1:  # The first click has selected it, and may have scrolled.
            await self.run_action("app.open")
        elif offset is not None and self._top + offset.y < len(self._lines):
            seq = self._lines[self._top + offset.y][0]
            self.action_step(list(self._spans).index(seq) - self._index())

    def on_resize(self) -> None:
        self._lay_out()

    def _moved(self) -> None:
        self._reveal()
        self.post_message(self.Moved())

    def _lay_out(self) -> None:
        # What is at the top of the view stays there, whatever arrives above or below it.
        anchor = self._lines[self._top][0] if self._lines else 0
        within = self._top - self._spans[anchor].start if self._lines else 0
        width = self._room
        console = self.app.console
        self._lines, self._spans = [], {}
        for each in self.window.messages:
            start = len(self._lines)
            for line in self._draw(each, width):
                line.truncate(width, overflow="ellipsis")
                self._lines.append((each["seq"], Strip(Text.assemble(line).render(console))))
            self._spans[each["seq"]] = range(start, len(self._lines))
            self._lines.append((each["seq"], Strip([])))
        del self._lines[-1:]
        if anchor in self._spans:
            self._top = self._spans[anchor].start + within
        elif self.selected:
            self._top = self._spans[self.selected["seq"]].start - self.size.height // 3
        self._reveal()

    def _draw(self, message: Message, width: int) -> list[Text]:
        name = self.palette.name
        mark = "◆ " if message["seq"] in self._unread else ""
        lines = [row((mark, ALERT), heading(message, self.palette))]
        if seq := message.get("replyTo"):
            verb = "✓ acknowledges" if "ack" in message else "↩ replies to"
            request = self.window.requests.get(seq)
            quote = excerpt(said(request)) if request else "(no longer there)"
            lines.append(row((f"{verb} #{seq} ", QUIET), (quote, f"italic {QUIET}")))
        most = _TALL_BODY_LINES if self.size.height >= 1.5 * _TALL_BODY_LINES else _BODY_LINES
        # One line too many is enough to know that there is more.
        body = said(message)[: width * (most + 1)]
        wrapped = list(islice(bodies.lines(body, self.app.console, width), most + 1))
        lines += wrapped[:most]
        if len(wrapped) > most or len(body) < len(said(message)):
            lines.append(row(("… Enter shows the rest", f"italic {QUIET}")))
        if answers := self.window.answers.get(message["seq"]):
            ties = (
                row(
                    ("✓ " if "ack" in each else "↳ ", GOOD),
                    name(each["from"]),
                    (f" #{each['seq']}", QUIET),
                )
                for each in answers
            )
            lines.append(Text("  ").join(ties))
        return lines

    def _reveal(self) -> None:
        height = self.size.height
        if selected := self.selected:
            span = self._spans[selected["seq"]]
            self._top = min(max(self._top, span.stop - height), span.start)
        self._top = max(0, min(self._top, len(self._lines) - height))
        self._lit = self._spans[selected["seq"]] if selected else range(0)
        self.refresh()

    def render_line(self, y: int) -> Strip:
        style, number = self.rich_style, self._top + y
        if number >= len(self._lines):
            hints = textwrap.wrap("" if self._lines else self.placeholder, self._room)
            strip = Strip([Segment(f"  {hints[y - 1]}" if 0 < y <= len(hints) else "")])
        elif number in self._lit:
            style += SELECTED
            strip = Strip([Segment("▌ ", Style(color=QUIET)), *self._lines[number][1]])
        else:
            strip = Strip([Segment("  "), *self._lines[number][1]])
        return strip.adjust_cell_length(self.size.width).apply_style(style)

    @property
    def _room(self) -> int:
        return max(self.size.width - _GUTTER, 10)
