"""What opens over the viewer: a page of text, and the search."""

import asyncio
from typing import ClassVar

from rich.console import RenderableType
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Footer, Input, OptionList, Static

from parley_client.errors import ParleyError
from parley_client.operations.searching import Hit, messages_search
from parley_client.text.matching import spans
from parley_client.transport.router import AnyRouter
from parley_client.viewer.wording import ALERT, QUIET, Palette, excerpt, heading, row

_TYPING_PAUSE = 0.2  # Seconds. Each search reads the whole channel, so not one per key.
_LEAD = 25  # Characters before a match, which leaves most of a row for what follows.

KEYS = """\
The team
↑ ↓ j k      Select a question, a role or a task
Enter        Answer a question, or go to the role's window or channel
h            What you can do for a stuck role
r i          Answer it, or write to that role
x            Take it off For you. A question then counts as read

A channel
↑ ↓ j k      Select a message. PgUp and PgDn move by a screen
Home g       The first message
End G        The newest, and follow what arrives
Enter        The selected message in full
o            Go to the message that it answers
i            Write. Begin with @role, or it goes to all
r            Reply to the selected message

Anywhere
t Esc        The team
[ ]          The previous or next channel
/            Search
m            Members: who can be woken, and why not
b            Board runs and the lane's queue
Tab          The next pane
q            Quit

Members: ● can be woken   ○ is never woken   ✗ cannot be reached
A number counts the messages that members have not read.
Channels: ◆ has mail for you   • has messages since you last looked"""


class Page(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q,enter", "dismiss", "back"),
        Binding("j", "scroll(1)", show=False),
        Binding("k", "scroll(-1)", show=False),
    ]

    def __init__(self, title: Text, text: RenderableType) -> None:
        super().__init__()
        self._title, self.text = title, text

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="sheet") as sheet:
            sheet.border_title = self._title
            yield Static(self.text)
        yield Footer(compact=True)

    def action_scroll(self, lines: int) -> None:
        self.query_one(VerticalScroll).scroll_relative(y=lines, animate=False)


class Search(ModalScreen[Hit]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "choose", "go to message", priority=True),
        Binding("tab", "scope", "this channel or all", priority=True),
        Binding("escape", "dismiss", "back"),
        Binding("up", "move('cursor_up')", show=False, priority=True),
        Binding("down", "move('cursor_down')", show=False, priority=True),
        Binding("pageup", "move('page_up')", show=False, priority=True),
        Binding("pagedown", "move('page_down')", show=False, priority=True),
    ]

    def __init__(
        self, router: AnyRouter, channel: str | None, palette: Palette, everywhere: bool
    ) -> None:
        super().__init__()
        self._router, self._home, self._palette = router, channel, palette
        self._scope = None if everywhere else channel
        self.hits: list[Hit] = []

    def compose(self) -> ComposeResult:
        with Vertical(classes="sheet"):
            yield Input(placeholder="Text to find, in any letter case", compact=True)
            yield OptionList(markup=False, compact=True)
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self.query_one(OptionList).can_focus = False
        self.on_input_changed()

    def action_scope(self) -> None:
        self._scope = None if self._scope else self._home
        self.on_input_changed()

    async def action_move(self, action: str) -> None:
        await self.query_one(OptionList).run_action(action)

    def action_choose(self) -> None:
        self.query_one(OptionList).action_select()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        self.dismiss(self.hits[event.option_index])

    def on_input_changed(self) -> None:
        self._find(self.query_one(Input).value)

    @work(exclusive=True)
    async def _find(self, text: str) -> None:
        sheet, results = self.query_one(Vertical), self.query_one(OptionList)
        sheet.border_title = Text(f"Search {self._scope or 'all channels'}")
        sheet.border_subtitle = "searching…" if text else ""
        self.hits = []
        results.clear_options()
        if not text:
            return
        await asyncio.sleep(_TYPING_PAUSE)
        try:
            found = await asyncio.to_thread(
                self._router.call, messages_search, text=text, channel=self._scope
            )
        except ParleyError as error:
            sheet.border_subtitle = Text(excerpt(error.message))
            return
        self.hits = found["messages"]
        results.add_options(self._result(hit, text) for hit in self.hits)
        results.action_first()
        count = len(self.hits)
        sheet.border_subtitle = f"the newest {count}" if found["more"] else f"{count} found"

    def _result(self, hit: Hit, text: str) -> Content:
        at, _ = next(spans(hit["text"], text), (0, 0))
        start = max(0, at - _LEAD)
        body = Text("  " + ("…" if start else "") + excerpt(hit["text"][start:]))
        for span in spans(body.plain, excerpt(text)):
            body.stylize(f"bold {ALERT}", *span)
        channel = "" if self._scope else f"{hit['channel']} "
        return Content.from_rich_text(
            row((channel, QUIET), heading(hit, self._palette), "\n", body)
        )
