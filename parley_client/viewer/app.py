"""The application: lays out the panes, keeps them current, and binds the keys."""

import asyncio
import signal
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.console import Group
from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.widget import Widget
from textual.widgets import Footer

from parley_client.api.stores import about_missing
from parley_client.errors import ParleyError, without_fix
from parley_client.operations.history import messages_show
from parley_client.operations.membership import Member, members_list
from parley_client.operations.searching import Hit
from parley_client.operations.status import RoleStatus
from parley_client.store.records import PARLEY, Message
from parley_client.store.roster import HUMAN
from parley_client.text import command_lines
from parley_client.transport.router import AnyRouter
from parley_client.viewer import wording, work
from parley_client.viewer.bodies import Body
from parley_client.viewer.channel_list import ChannelList, Team
from parley_client.viewer.channel_pane import ChannelPane
from parley_client.viewer.composer import Composer
from parley_client.viewer.mail import Mail
from parley_client.viewer.pacing import Pacer
from parley_client.viewer.reading import Window, fingerprint, read_window
from parley_client.viewer.rows import Place, Rows
from parley_client.viewer.screens import KEYS, Page, Search
from parley_client.viewer.side import MembersBox, WorkBox
from parley_client.viewer.speaking import Speaker
from parley_client.viewer.stuck import Stuck, advice
from parley_client.viewer.team import NO_CHANNEL, TeamView
from parley_client.viewer.title import Title
from parley_client.viewer.transcript import Transcript
from parley_client.viewer.wording import Palette

# Seconds between looks. States and reachability change with no message, so each pane asks.
_TRANSCRIPT_PACE = 0.25
_MEMBERS_PACE = 5.0  # And whenever the channel or its team has changed.
_CHANNELS_PACE = 1.5
_WORK_PACE = 3.0  # It starts git.

# Columns from which the side panes fit beside the team, and from which the transcript does too.
_MEDIUM, _WIDE = 105, 160
_PAGE_CHARACTERS = 100_000  # More takes over a second to wrap.

_OPENING = "Opening… A long channel from another tool is indexed first, once."
INTERRUPTED = 130  # The return code after SIGTERM.
# The actions whose keys work in only one of the two views.
_IN_TEAM = ("answer", "dismiss")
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
        self.router, self.channel, self._directory = router, channel, directory
        self.speaker = Speaker(router, role)
        self.transcript = Transcript()
        self.composer = Composer(role)
        self.mail = Mail(router)
        self.stuck = Stuck()
        self.channels = ChannelPane(self._show)
        self.members: list[Member] = []
        self.work: list[work.Item] = []
        self._channel_list = ChannelList(router)
        self._teams: dict[str, Team] = {}
        """Those in use, in the order of `channels`."""
        self._palettes: dict[str, Palette] = defaultdict(Palette)
        self.team = TeamView(self._palettes, self._show)
        self._is_on_team = channel is None
        self._members_box, self._work_box = MembersBox(id="members"), WorkBox(id="work")
        self._side = Vertical(self.channels, self._members_box, self._work_box, id="side")
        self._conversation = Vertical(self.transcript, self.composer, id="conversation")
        self._terminal_title = Title(self._write)
        self._has_looked = False
        self._position = Text()
        self._read: object = None
        """How the channel stood when its window was read."""
        self._opening = asyncio.Lock()
        """The other panes wait for it, or each would build a missing index for itself."""
        self._pacers = {
            "transcript": Pacer(self._look_at_transcript, _TRANSCRIPT_PACE),
            "members": Pacer(self._look_at_members, _MEMBERS_PACE),
            "channels": Pacer(self._look_at_channels, _CHANNELS_PACE),
            "work": Pacer(self._look_at_work, _WORK_PACE),
        }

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
        self._channel_list.close()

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
        if self._read is None:
            self.transcript.show(Window(), wording.inert(why))
        if all(pacer.problem != why for pacer in self._pacers.values()):
            self._complain(why)

    def _hurry(self) -> None:
        for name in ("transcript", "members", "channels"):
            self._pacers[name].hurry()

    def open_channel(self, channel: str | None, seq: int | None = None) -> None:
        self.composer.turn_to(channel)
        self.channel, self.members, self._read = channel, [], None
        self.transcript.border_title = Text(channel or "")
        self.transcript.palette = self._palettes[channel or ""]
        self.transcript.show(Window(), _OPENING)
        self.transcript.go_to(seq)
        self._draw_channels()
        self._hurry()

    async def _look_at_transcript(self) -> None:
        channel, centre = self.channel, self.transcript.centre
        if channel is None or not self._conversation.display:
            return
        # A drop can leave the fingerprint alone, if a send is close to it, but not these two.
        listed = self.channels.summaries.get(channel)
        counts = listed and (listed["lastSeq"], listed["messageCount"])
        state = channel, centre, counts, await asyncio.to_thread(fingerprint, self.router, channel)
        if state == self._read:
            return
        async with self._opening:
            window = await asyncio.to_thread(read_window, self.router, channel, centre)
        missing = None
        if not window.messages:
            missing = await asyncio.to_thread(about_missing, self.router, channel)
        await self._look_at_members()  # First, since the roster decides the colours.
        if (channel, centre) == (self.channel, self.transcript.centre):
            self._read = state
            self.transcript.show(window, wording.inert(f"No messages yet. {missing or ''}".strip()))
            self._draw_position()
            self._pacers["channels"].hurry()
            self._pacers["members"].hurry()

    async def _look_at_members(self) -> None:
        if (channel := self.channel) is None:
            return
        shown = self.transcript.window.messages
        if shown and self.transcript.cursor is None and self._conversation.display:
            await asyncio.to_thread(self.speaker.has_seen, channel, self.members, shown[-1]["seq"])
        async with self._opening:
            listing = await asyncio.to_thread(self.router.call, members_list, channel=channel)
        if channel == self.channel:
            self.members = sorted(listing["members"], key=lambda member: member["joinedAt"])
            self.composer.roles = [member["role"] for member in self.members]
            self._draw_members()

    def _open_roles(self) -> list[RoleStatus]:
        return self._teams[self.channel].roles if self.channel in self._teams else []

    def _draw_members(self) -> None:
        self._members_box.show(self.members, self._open_roles(), self.transcript.palette)

    async def _look_at_channels(self) -> None:
        async with self._opening:
            pass  # Not held meanwhile: another channel's index must not stall this one.
        try:
            found = await asyncio.to_thread(self._channel_list.look)
        except (ParleyError, OSError) as error:
            self.team.problem = str(error)
            self._draw_team()
            raise
        self.team.problem, self.team.unreadable = "", sorted(self._channel_list.unreadable)
        teams, before = self._channel_list.teams, self._open_roles()
        if found.get(self.channel or "") != self.channels.summaries.get(self.channel or ""):
            self._pacers["members"].hurry()
        self.channels.take(found)
        self._teams = {name: teams[name] for name in self.channels.in_order(teams)}
        if self._open_roles() != before:
            self._draw_members()
            self._pacers["members"].hurry()
        mail = {name: team.mail for name, team in self._teams.items() if team.mail}
        has_mail = self.mail.take(mail) and self._has_looked
        roles = [role for team in self._teams.values() for role in team.roles]
        if self.stuck.take(roles) or has_mail:
            self.bell()
        self._has_looked = True
        if self.channel is None and found:
            self.open_channel(self.channels.names[0])
        elif self.channel is None:
            self.transcript.show(Window(), NO_CHANNEL)
        self._draw_team()

    async def _look_at_work(self) -> None:
        if self.router.store is not None:  # Runs and lanes are on the store's machine.
            self.work = await asyncio.to_thread(work.items, self._directory)
            self._work_box.show(self.work)

    def _count_for_you(self) -> int:
        return self.mail.count() + len(self.stuck.listed())

    def _draw_team(self) -> None:
        if self.team.display and (self._has_looked or self.team.problem):
            self.team.show(self.mail, self.stuck.listed(), self._teams)
        self._draw_channels()
        unread = {each["seq"] for each in self.mail.unread() if each["channel"] == self.channel}
        self.transcript.mark_unread(unread)
        self._draw_position()
        self._terminal_title.show(self._count_for_you())

    def _draw_channels(self) -> None:
        self.channels.draw(self.channel, self._conversation.display, self.mail.channels())

    def _draw_position(self) -> None:
        view, text = self.transcript, Text("live")
        if view.cursor is not None and view.selected:
            below = view.window.messages[-1]["seq"] - view.selected["seq"] + view.window.newer
            text = Text(f"{below:,} newer · End follows" if below else "End follows")
        if (count := self._count_for_you()) and not self.team.display:
            text = wording.row((f"{count:,} for you", f"bold {wording.ALERT}"), " · ", text)
        if text != self._position:  # Setting it repaints the pane.
            view.border_subtitle = self._position = text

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
        self._go(self.team.questions if self._count_for_you() else self.team.roles)
        self._draw_team()

    async def action_enter(self) -> None:
        place = self.focused.cursor if isinstance(self.focused, Rows) else None
        if role := self.stuck.at(place):
            tasks = self._teams[role["channel"]].tasks
            title = Text(wording.inert(f"{role['role']} on {role['channel']} is {role['state']}"))
            self.push_screen(Page(title, advice(role, tasks)))
        elif self.focused is self.team.questions and place and place.seq:
            await self.action_answer()
        elif self._choose():
            self._go(self.transcript)

    async def action_answer(self) -> None:
        if not (place := self._choose()):
            self._go(self.composer)
            return
        if place.seq is None:
            self._write_to([place.role] if place.role else [])
            return
        try:
            message = await asyncio.to_thread(
                self.router.call, messages_show, channel=place.channel, seq=place.seq
            )
        except ParleyError as error:
            self._complain(without_fix(error))
            return
        is_question = self.focused is self.team.questions
        self._reply_to(message)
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
        composer, (text, request) = self.composer, self.composer.draft
        if not text:
            return
        if self.channel is None:
            self._complain("Not sent: there is no channel yet.")
            return
        reply_to = request["seq"] if request else None
        try:
            # Keys wait meanwhile, so a second Enter finds the box empty.
            warnings = await asyncio.to_thread(self.speaker.say, self.channel, text, reply_to)
        except ParleyError as error:
            self._complain(without_fix(error))
            return
        composer.text = composer.text.removeprefix(text)
        composer.answer(None)
        self.transcript.go_to(None)
        for warning in warnings:
            self.notify(wording.inert(warning), severity="warning", markup=False)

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
            self._reply_to(message)
        else:
            self._go(self.composer)

    def _reply_to(self, message: Message) -> None:
        if message["from"] == PARLEY:
            self._go(self.transcript)
            self.notify("Parley itself reads no reply. Press i to write to a role.")
        elif message["from"] == self.speaker.role:  # Or it would go to all, and wake them.
            self._write_to(message.get("to", []))
        else:
            self.composer.reply_to(message)
            self._go(self.composer)

    def _write_to(self, roles: list[str]) -> None:
        self.composer.write_to(roles)
        self._go(self.composer)

    async def action_search(self) -> None:
        def go(hit: Hit | None) -> None:
            if hit:
                self.open_channel(hit["channel"], hit["seq"])
                self._go(self.transcript)

        search = Search(self.router, self.channel, self.transcript.palette, self._is_on_team)
        await self.push_screen(search, go)

    def action_open(self) -> None:
        if message := self.transcript.selected:
            text = Group(Body(message["text"][:_PAGE_CHARACTERS]))
            if len(message["text"]) > _PAGE_CHARACTERS:
                command = command_lines.command("messages show", self.channel, message["seq"])
                text.renderables.append(Text(f"\n… For the rest: {command}", wording.ALERT))
            self.push_screen(Page(wording.heading(message, self.transcript.palette), text))

    async def action_members(self) -> None:
        await self._pacers["members"].catch_up(self._complain)
        details = wording.member_details(self.members, self.transcript.palette)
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
