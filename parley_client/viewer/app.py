"""The application: lays out the panes, keeps them current, and binds the keys."""

import asyncio
import signal
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.widget import Widget
from textual.widgets import Footer

from parley_client.errors import ParleyError, without_fix
from parley_client.operations.history import messages_show
from parley_client.operations.searching import Hit
from parley_client.store.roster import HUMAN
from parley_client.team import tmux
from parley_client.team.whereabouts import Windows
from parley_client.transport.router import AnyRouter
from parley_client.viewer import wording, work
from parley_client.viewer.channel_pane import ChannelPane
from parley_client.viewer.conversation import Conversation
from parley_client.viewer.overview import Overview
from parley_client.viewer.pacing import Pacer
from parley_client.viewer.reading import Window
from parley_client.viewer.rows import Place, Rows
from parley_client.viewer.screens import KEYS, Page, Search
from parley_client.viewer.side import MembersBox, WorkBox
from parley_client.viewer.stuck import advice
from parley_client.viewer.team import NO_CHANNEL, TeamView
from parley_client.viewer.title import Title
from parley_client.viewer.wording import Palette

# Seconds between looks. States and reachability change with no message, so each pane asks.
_TRANSCRIPT_PACE = 0.25
_MEMBERS_PACE = 5.0  # And whenever the channel or its team has changed.
_CHANNELS_PACE = 1.5
_WORK_PACE = 3.0  # It starts git.

# Columns from which the side panes fit beside the team, and from which the transcript does too.
_MEDIUM, _WIDE = 105, 160

INTERRUPTED = 130  # The return code after SIGTERM.
# The actions whose keys work in only one of the two views.
_IN_TEAM = ("answer", "dismiss", "help_role")
_IN_CHANNEL = ("reply", "request", "team")


class Viewer(App[None]):
    TITLE = "parley watch"
    CSS_PATH = "viewer.tcss"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "Input, VerticalScroll"
    # With priority, each key has acted before the next is read, however fast that comes.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("t,escape", "team", "team", priority=True),
        Binding("i", "write", "write", priority=True),
        Binding("r", "reply", "reply", priority=True),
        Binding("r", "answer", "reply", priority=True),
        Binding("x", "dismiss", "dismiss", priority=True),
        Binding("h", "help_role", show=False, priority=True),
        Binding("slash", "search", "search", priority=True),
        Binding("left_square_bracket", "turn(-1)", show=False, priority=True),
        Binding("right_square_bracket", "turn(1)", "channel", key_display="[ ]", priority=True),
        Binding("m", "members", show=False, priority=True),
        Binding("b", "work", "board", priority=True),
        Binding("o", "request", show=False, priority=True),
        Binding("home,g", "go_to(1)", show=False, priority=True),
        Binding("end,G", "go_to(None)", show=False, priority=True),
        Binding("question_mark", "keys", "keys", priority=True),
        Binding("q", "leave", "quit", priority=True),
        Binding("ctrl+c", "quit", show=False),
    ]

    def __init__(self, router: AnyRouter, channel: str | None, role: str, directory: Path) -> None:
        super().__init__()
        self.router, self._directory = router, directory
        self._conversation = Conversation(router, channel, role)
        self.transcript, self.composer = self._conversation.transcript, self._conversation.composer
        self._overview = Overview(router)
        self.mail, self.stuck = self._overview.mail, self._overview.stuck
        self.channels = ChannelPane(self._show)
        self.work: list[work.Item] = []
        self._palettes: dict[str, Palette] = defaultdict(Palette)
        self.team = TeamView(self._palettes, self._show)
        self._is_on_team = channel is None
        self._members_box, self._work_box = MembersBox(id="members"), WorkBox(id="work")
        self._side = Vertical(self.channels, self._members_box, self._work_box, id="side")
        self._terminal_title = Title(self._write)
        self._pacers = {
            "transcript": Pacer(self._look_at_transcript, _TRANSCRIPT_PACE),
            "members": Pacer(self._look_at_members, _MEMBERS_PACE),
            "channels": Pacer(self._look_at_channels, _CHANNELS_PACE),
            "work": Pacer(self._look_at_work, _WORK_PACE),
        }

    @property
    def channel(self) -> str | None:
        return self._conversation.channel

    def compose(self) -> ComposeResult:
        yield Horizontal(self._side, self.team, self._conversation)
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self.open_channel(self.channel)
        self._go(self.team.questions if self._is_on_team else self.transcript)
        if sys.platform != "win32" and not self.is_headless:  # So the terminal is restored.
            end = partial(self.exit, return_code=INTERRUPTED)
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, end)
        for pacer in self._pacers.values():
            self.run_worker(pacer.run(self._look_failed))

    def on_unmount(self) -> None:
        self._terminal_title.restore()
        self._overview.channel_list.close()

    def _write(self, sequence: str) -> None:
        if self._driver:  # Textual has no public call for this.
            self._driver.write(sequence)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if self.focused is self.composer or len(self.screen_stack) > 1:
            return action == "quit"
        return action not in (_IN_CHANNEL if self._is_on_team else _IN_TEAM)

    def _go(self, pane: Widget) -> None:
        self._is_on_team = pane.parent is self.team
        self._arrange()
        self.screen_stack[0].set_focus(pane)

    def _arrange(self) -> None:
        """A narrow terminal shows the team or a channel, and a wide one both."""
        width, on_team = self.size.width, self._is_on_team
        self._side.display = width >= _MEDIUM or not on_team
        self.team.display = width >= _WIDE or on_team
        self._conversation.display = width >= _WIDE or not on_team
        self._pacers["transcript"].is_paused = not self._conversation.display
        self._pacers["members"].is_paused = not self._side.display
        if self._pacers["work"].is_paused == self._side.display:
            self._pacers["work"].is_paused = not self._side.display
            self._pacers["work"].hurry()
        self._hurry()

    def on_resize(self) -> None:
        self.call_after_refresh(self._arrange)

    def on_descendant_focus(self) -> None:
        if self.focused in (self.transcript, self.composer, *self.team.children):
            self._is_on_team = self.focused.parent is self.team
            self.refresh_bindings()

    async def on_event(self, event: events.Event) -> None:
        # Before the key acts, since it may scroll the mail away, or quit.
        is_key = isinstance(event, events.Key) and not event.is_forwarded
        if is_key and self.channel and self.focused is self.transcript:
            await self._read_what_is_in_view(self.channel)
        await super().on_event(event)

    async def _read_what_is_in_view(self, channel: str) -> None:
        shown, summary = self.transcript.in_view(), self.channels.summaries.get(channel)
        # A person who has joined gets broadcasts too.
        has_others = summary and summary["unread"].get(HUMAN) and channel not in self.mail.stored
        if shown and (has_others or self.mail.is_news(channel, shown)):
            await self._save_reading(partial(self.mail.read, channel, shown))

    async def _save_reading(self, save: Callable[[], None]) -> None:
        try:
            await asyncio.to_thread(save)
        except ParleyError as error:
            self._complain(f"Not marked as read: {without_fix(error)}")
        self._draw_team()
        self._hurry()

    def _complain(self, text: str) -> None:
        self.notify(wording.inert(text), severity="error", markup=False, timeout=8)

    def _look_failed(self, why: str) -> None:
        self._conversation.explain_if_empty(why)
        if all(pacer.problem != why for pacer in self._pacers.values()):
            self._complain(why)

    def _hurry(self) -> None:
        for name in ("transcript", "members", "channels"):
            self._pacers[name].hurry()

    def open_channel(self, channel: str | None, seq: int | None = None) -> None:
        self._conversation.open(channel, seq, self._palettes[channel or ""])
        self._draw_channels()
        self._hurry()

    async def _look_at_transcript(self) -> None:
        listed = self.channels.summaries.get(self.channel or "")
        # The members first, since the roster decides the colours.
        if await self._conversation.look(listed, first=self._look_at_members):
            self._draw_position()
            self._pacers["channels"].hurry()
            self._pacers["members"].hurry()

    async def _look_at_members(self) -> None:
        if await self._conversation.look_at_members():
            self._draw_members()

    def _draw_members(self) -> None:
        roles = self._overview.roles(self.channel)
        self._members_box.show(self._conversation.members, roles, self.transcript.palette)

    async def _look_at_channels(self) -> None:
        overview = self._overview
        async with self._conversation.opening:
            pass  # Not held meanwhile: another channel's index must not stall this one.
        try:
            found = await asyncio.to_thread(overview.look)
        except (ParleyError, OSError) as error:
            self.team.problem = str(error)
            self._draw_team()
            raise
        self.team.problem, self.team.unreadable = "", sorted(overview.channel_list.unreadable)
        before = overview.roles(self.channel)
        if found.get(self.channel or "") != self.channels.summaries.get(self.channel or ""):
            self._pacers["members"].hurry()
        self.channels.take(found)
        if overview.take(self.channels.in_order(overview.channel_list.teams)):
            self.bell()
        if overview.roles(self.channel) != before:
            self._draw_members()
            self._pacers["members"].hurry()
        if self.channel is None and found:
            self.open_channel(self.channels.names[0])
        elif self.channel is None:
            self.transcript.show(Window(), NO_CHANNEL)
        self._draw_team()

    async def _look_at_work(self) -> None:
        if self.router.store is not None:  # Runs and lanes are on the store's machine.
            self.work = await asyncio.to_thread(work.items, self._directory)
            self._work_box.show(self.work)

    def _draw_team(self) -> None:
        if self.team.display and (self._overview.has_looked or self.team.problem):
            self.team.show(self.mail, self.stuck, self._overview.teams)
        self._draw_channels()
        unread = {each["seq"] for each in self.mail.unread() if each["channel"] == self.channel}
        self.transcript.mark_unread(unread)
        self._draw_position()
        self._terminal_title.show(self._overview.count_for_you())

    def _draw_channels(self) -> None:
        self.channels.draw(self.channel, self._conversation.display, self.mail.channels())

    def _draw_position(self) -> None:
        self._conversation.draw_position(0 if self.team.display else self._overview.count_for_you())

    def on_transcript_moved(self) -> None:
        self._draw_position()
        self._pacers["transcript"].hurry()

    def _show(self, pane: Rows, place: Place) -> None:
        seq = place.seq
        if pane is self.team.questions and seq is None and place.role is None:
            seq = self.mail.first_unlisted(place.channel)
        if place.channel == self.channel:
            self.transcript.go_to(seq)
        else:
            self.open_channel(place.channel, seq)

    def _choose(self) -> Place | None:
        """Open what the selected row leads to."""
        if isinstance(pane := self.focused, Rows) and pane.cursor:
            self._show(pane, pane.cursor)
            return pane.cursor
        return None

    def action_team(self) -> None:
        self._go(self.team.questions if self._overview.count_for_you() else self.team.roles)
        self._draw_team()

    async def action_enter(self) -> None:
        place = self.focused.cursor if isinstance(self.focused, Rows) else None
        if place and await self._go_to_window(place):
            return
        if self.stuck.at(place):
            self.action_help_role()
        elif self.focused is self.team.questions and place and place.seq:
            await self.action_answer()
        elif self._choose():
            self._go(self.transcript)

    async def _go_to_window(self, place: Place) -> bool:
        """For a team's role, if the viewer runs in the same tmux server."""
        if not (place.role and (store := self.router.store)):
            return False
        windows = await asyncio.to_thread(Windows, store, [place.channel])
        window = windows.at(place.channel, place.role)
        if not (window and window.key):
            return False
        if await asyncio.to_thread(tmux.go_to, store, window.channel, window.role):
            return True
        if not self.stuck.at(place):  # Its help says the same.
            self.notify(f"To go to its window: {window.attach}", markup=False)
        return False

    def action_help_role(self) -> None:
        place = self.focused.cursor if isinstance(self.focused, Rows) else None
        if role := self.stuck.at(place):
            tasks = self._overview.teams[role["channel"]].tasks
            title = Text(wording.inert(f"{role['role']} on {role['channel']} is {role['state']}"))
            self.push_screen(Page(title, advice(role, tasks, self.stuck.windows.of(role))))
        else:
            self.notify("Select a stuck role first. For the keys, press ?.")

    async def action_answer(self) -> None:
        if not (place := self._choose()):
            self._go(self.composer)
            return
        if place.seq is None:
            self.composer.write_to([place.role] if place.role else [])
            self._go(self.composer)
            return
        try:
            message = await asyncio.to_thread(
                self.router.call, messages_show, channel=place.channel, seq=place.seq
            )
        except ParleyError as error:
            self._complain(without_fix(error))
            return
        is_question = self.focused is self.team.questions
        self._go(self._conversation.begin_reply(message))
        if is_question:
            await self._mark_read(place)

    async def action_dismiss(self) -> None:
        if self.focused is self.team.questions and (place := self.team.questions.cursor):
            if place.role:
                self.stuck.dismiss(place)
                self._draw_team()
            else:
                await self._mark_read(place)

    async def _mark_read(self, place: Place) -> None:
        await self._save_reading(partial(self.mail.mark, place.channel, place.seq))

    async def on_composer_submitted(self) -> None:
        try:
            # Keys wait meanwhile, so a second Enter finds the box empty.
            await self._conversation.send_draft()
        except ParleyError as error:
            self._complain(without_fix(error))

    def action_go_to(self, seq: int | None) -> None:
        if self._is_on_team and isinstance(self.focused, Rows):
            self.focused.select_end(-1 if seq else 1)
        else:
            self.transcript.go_to(seq)

    def action_request(self) -> None:
        view = self.transcript
        if view.selected and view.selected.get("replyTo") in view.window.requests:
            view.go_to(view.selected["replyTo"])

    def action_turn(self, step: int) -> None:
        """From a team that hides it, the first step is to the channel that is open."""
        if self.channels.names and self._conversation.display:
            self.open_channel(self.channels.beside(self.channel, step))
        self._go(self.transcript)

    async def action_write(self) -> None:
        if self._is_on_team:
            await self.action_answer()
        else:
            self._go(self.composer)

    def action_reply(self) -> None:
        if message := self.transcript.selected:
            self._go(self._conversation.begin_reply(message))
        else:
            self._go(self.composer)

    async def action_search(self) -> None:
        def go(hit: Hit | None) -> None:
            if hit:
                self.open_channel(hit["channel"], hit["seq"])
                self._go(self.transcript)

        search = Search(self.router, self.channel, self.transcript.palette, self._is_on_team)
        await self.push_screen(search, go)

    def action_open(self) -> None:
        if page := self._conversation.selected_in_full():
            self.push_screen(page)

    async def action_members(self) -> None:
        await self._pacers["members"].catch_up(self._complain)
        details = wording.member_details(self._conversation.members, self.transcript.palette)
        self.push_screen(Page(Text("Members"), details))

    async def action_work(self) -> None:
        await self._pacers["work"].catch_up(self._complain)
        self.push_screen(Page(Text("Board and lane"), work.details(self.work)))

    def action_leave(self) -> None:
        if unsent := self.composer.unsent():
            warning = f"A draft on {unsent[0]} is not sent. Ctrl+Q quits anyway."
            self.notify(warning, severity="warning", markup=False)
        else:
            self.exit()

    def action_keys(self) -> None:
        self.push_screen(Page(Text("Keys"), Text(KEYS)))
