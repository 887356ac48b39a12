"""The application: lays out the panes, keeps them current, and binds the keys."""

import asyncio
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.widgets import Footer, OptionList, Static

from parley_client.api.stores import about_missing
from parley_client.errors import ParleyError, without_fix
from parley_client.operations.channels import Summary
from parley_client.operations.membership import Member, members_list
from parley_client.operations.searching import Hit
from parley_client.store.records import epoch_seconds
from parley_client.text import command_lines
from parley_client.transport.router import AnyRouter
from parley_client.viewer import wording, work
from parley_client.viewer.channel_list import ChannelList
from parley_client.viewer.composer import Composer, Draft
from parley_client.viewer.pacing import Pacer
from parley_client.viewer.reading import Window, fingerprint, read_window
from parley_client.viewer.screens import Page, Search
from parley_client.viewer.speaking import Speaker
from parley_client.viewer.transcript import Transcript
from parley_client.viewer.wording import Palette

# Seconds between looks. Read positions and reachability change with no message, so each pane asks.
_TRANSCRIPT_PACE = 0.25
_MEMBERS_PACE = 1.0
_CHANNELS_PACE = 2.0
_WORK_PACE = 3.0  # It starts git.

_SIDE = 23  # Cells inside the side panes: see viewer.tcss.
_PAGE_CHARACTERS = 100_000  # More takes over a second to wrap.

_OPENING = "Opening… A long channel from another tool is indexed first, once."
_NO_CHANNEL = "No channels yet. To bring an agent to one: parley prompt CHANNEL --as ROLE"
_KEYS = """\
↑ ↓ j k      Select a message
PgUp PgDn    Move by a screen
Home g       The first message
End G        The newest, and follow what arrives
Enter        The selected message in full
o            Go to the message that it answers
[ ]          The previous or next channel
/            Search
i            Write. Begin with @role, or it goes to all
r            Reply to the selected message
m            Members: who can be woken, and why not
b            Board runs and the lane's queue
Tab          The next pane
q            Quit

● can be woken   ○ is never woken   ✗ cannot be reached
A number counts the messages that members have not read.
A dot marks a channel with messages since you last looked."""


class Viewer(App[None]):
    TITLE = "parley watch"
    CSS_PATH = "viewer.tcss"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "Transcript, Input, VerticalScroll"
    # With priority, each key has acted before the next is read, however fast that comes.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("i", "write", "write", priority=True),
        Binding("r", "reply", "reply", priority=True),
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
        self.channels: list[Summary] = []
        self.members: list[Member] = []
        self.work: list[work.Item] = []
        self._channel_list = ChannelList(router)
        self._found: dict[str, Summary] = {}
        self._list = OptionList(id="channels", markup=False)
        self._members_box, self._work_box = Static(id="members"), Static(id="work")
        self._rows: list[Text] = []
        self._looked: dict[str, int] = {}
        """Each channel's last seq when the person last had it open."""
        self._drafts: dict[str | None, Draft] = {}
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
        with Horizontal():
            yield Vertical(self._list, self._members_box, self._work_box, id="side")
            yield Vertical(self.transcript, self.composer)
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self._list.border_title = "Channels"
        self._members_box.border_title = "Members"
        self._work_box.border_title = "Board and lane"
        self._work_box.display = False
        self.open_channel(self.channel)
        for pacer in self._pacers.values():
            self.run_worker(pacer.run(self._look_failed))

    def on_unmount(self) -> None:
        self._channel_list.close()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        busy = self.focused is self.composer or len(self.screen_stack) > 1
        return not busy or action == "quit"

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
        # A draft stays with its channel, so that it cannot be sent to the wrong one.
        if self.channel is not None:
            self._drafts[self.channel] = self.composer.draft
            self.composer.draft = self._drafts.get(channel, Draft())
        self.channel, self.members, self._read = channel, [], None
        self.transcript.border_title = Text(channel or "")
        self.transcript.palette = Palette()
        self.transcript.show(Window(), _OPENING)
        self.transcript.go_to(seq)
        self._draw_channels()
        self._hurry()

    async def _look_at_transcript(self) -> None:
        channel, centre = self.channel, self.transcript.centre
        if channel is None:
            return
        # A drop can leave the fingerprint alone, if a send is close to it, but not these two.
        listed = self._found.get(channel)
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

    async def _look_at_members(self) -> None:
        if (channel := self.channel) is None:
            return
        shown = self.transcript.window.messages
        if shown and self.transcript.cursor is None:
            await asyncio.to_thread(self.speaker.has_seen, channel, self.members, shown[-1]["seq"])
        async with self._opening:
            listing = await asyncio.to_thread(self.router.call, members_list, channel=channel)
        if channel == self.channel:
            self.members = sorted(listing["members"], key=lambda member: member["joinedAt"])
            self.composer.roles = [member["role"] for member in self.members]
            rows = [wording.member_row(m, self.transcript.palette, _SIDE) for m in self.members]
            self._fill(self._members_box, rows or [Text("nobody", wording.QUIET)])
            self._members_box.border_title = f"Members ({len(rows)})"  # Not all may fit.

    async def _look_at_channels(self) -> None:
        async with self._opening:
            pass  # Not held meanwhile: another channel's index must not stall this one.
        found = await asyncio.to_thread(self._channel_list.look)
        if found is not self._found:  # Sorting and drawing thousands is too much for every look.
            self._take_channels(found)
        if self.channel in found:
            self._looked[self.channel] = found[self.channel]["lastSeq"]
        if self.channel is None and found:
            self.open_channel(self.channels[0]["channel"])
        elif self.channel is None:
            self.transcript.show(Window(), _NO_CHANNEL)

    def _take_channels(self, found: dict[str, Summary]) -> None:
        if not self._found:
            self._looked |= {name: each["lastSeq"] for name, each in found.items()}
        self._found = found
        # The latest first, and then in a fixed order: rows must not move under the person's hand.
        latest = sorted(
            found.values(), key=lambda each: -(epoch_seconds(each["lastActivity"]) or 0)
        )
        places = {each["channel"]: place for place, each in enumerate(self.channels)}
        self.channels = sorted(latest, key=lambda each: places.get(each["channel"], -1))
        self._draw_channels()

    async def _look_at_work(self) -> None:
        if self.router.store is not None:  # Runs and lanes are on the store's machine.
            self.work = await asyncio.to_thread(work.items, self._directory)
            self._work_box.display = bool(self.work)
            self._fill(self._work_box, [item.row(_SIDE) for item in self.work])

    def _fill(self, box: Static, rows: list[Text]) -> None:
        if (text := Text("\n").join(rows)) != box.content:
            box.update(text)

    def _draw_channels(self) -> None:
        names, rows = [each["channel"] for each in self.channels], []
        for name, each in zip(names, self.channels, strict=True):
            news = name != self.channel and each["lastSeq"] > self._looked.get(name, 0)
            label = wording.row(("• " if news else "  ", wording.ALERT), name)
            rows.append(wording.counted(label, sum(each["unread"].values()), _SIDE))
        # A highlight that we set is no choice of the person's.
        with self._list.prevent(OptionList.OptionHighlighted):
            if rows != self._rows:
                self._rows = rows
                self._list.set_options(rows)
            self._list.highlighted = names.index(self.channel) if self.channel in names else None

    def _draw_position(self) -> None:
        view, text = self.transcript, "live"
        if view.cursor is not None and view.selected:
            below = view.window.messages[-1]["seq"] - view.selected["seq"] + view.window.newer
            text = f"{below:,} newer · End follows"
        view.border_subtitle = text

    def on_transcript_moved(self) -> None:
        self._draw_position()
        self._pacers["transcript"].hurry()

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        if event.option_list is self._list and event.option_index < len(self.channels):
            self.open_channel(self.channels[event.option_index]["channel"])

    def on_option_list_option_selected(self) -> None:
        self.transcript.focus()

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
        self.transcript.go_to(seq)

    def action_request(self) -> None:
        view = self.transcript
        if view.selected and view.selected.get("replyTo") in view.window.requests:
            view.go_to(view.selected["replyTo"])

    def action_turn(self, step: int) -> None:
        if self.channels:
            place = 0 if self._list.highlighted is None else self._list.highlighted + step
            self.open_channel(self.channels[place % len(self.channels)]["channel"])

    def action_write(self) -> None:
        self.set_focus(self.composer)

    def action_reply(self) -> None:
        message = self.transcript.selected
        if message and message["from"] != self.speaker.role:
            self.composer.answer(message)
        elif message and not self.composer.text:  # Or it would go to all, and wake them.
            self.composer.draft = Draft("".join(f"@{role} " for role in message.get("to", ())))
        self.action_write()

    async def action_search(self) -> None:
        def go(hit: Hit | None) -> None:
            if hit:
                self.open_channel(hit["channel"], hit["seq"])

        await self.push_screen(Search(self.router, self.channel, self.transcript.palette), go)

    def action_open(self) -> None:
        if message := self.transcript.selected:
            text = Text(wording.inert(message["text"][:_PAGE_CHARACTERS]))
            if len(message["text"]) > _PAGE_CHARACTERS:
                command = command_lines.command("messages show", self.channel, message["seq"])
                text.append(f"\n\n… For the rest: {command}", wording.ALERT)
            self.push_screen(Page(wording.heading(message, self.transcript.palette), text))

    def action_members(self) -> None:
        details = wording.member_details(self.members, self.transcript.palette)
        self.push_screen(Page(Text("Members"), details))

    def action_work(self) -> None:
        self.push_screen(Page(Text("Board and lane"), work.details(self.work)))

    def action_leave(self) -> None:
        drafts = self._drafts | {self.channel: self.composer.draft}
        if unsent := [channel for channel, (text, _) in drafts.items() if channel and text.strip()]:
            warning = f"A draft on {unsent[0]} is not sent. Ctrl+Q quits anyway."
            self.notify(warning, severity="warning", markup=False)
        else:
            self.exit()

    def action_keys(self) -> None:
        self.push_screen(Page(Text("Keys"), Text(_KEYS)))
