"""The open channel: its transcript, its members, and what the person writes to it."""

import asyncio
from collections.abc import Awaitable, Callable

from rich.console import Group
from rich.text import Text
from textual.containers import Vertical
from textual.widget import Widget

from parley_client.api.stores import about_missing
from parley_client.errors import ParleyError
from parley_client.operations.channels import Summary
from parley_client.operations.membership import Member, members_list
from parley_client.store.records import PARLEY, Message
from parley_client.text import command_lines
from parley_client.transport.router import AnyRouter
from parley_client.viewer import wording
from parley_client.viewer.bodies import Body
from parley_client.viewer.composer import Composer
from parley_client.viewer.reading import Window, fingerprint, read_window
from parley_client.viewer.screens import Page
from parley_client.viewer.speaking import Speaker
from parley_client.viewer.transcript import Transcript
from parley_client.viewer.wording import Palette

_PAGE_CHARACTERS = 100_000  # More takes over a second to wrap.
_OPENING = "Opening… A long channel from another tool is indexed first, once."


class Conversation(Vertical):
    def __init__(self, router: AnyRouter, channel: str | None, role: str) -> None:
        self._speaker = Speaker(router, role)
        self.transcript, self.composer = Transcript(), Composer(role)
        super().__init__(self.transcript, self.composer, id="conversation")
        self.channel = channel
        self.members: list[Member] = []
        self.opening = asyncio.Lock()
        """The other panes wait for it, or each would build a missing index for itself."""
        self._router = router
        self._position = Text()
        self._read: object = None
        """How the channel stood when its window was read."""

    def open(self, channel: str | None, seq: int | None, palette: Palette) -> None:
        self.composer.turn_to(channel)
        self.channel, self.members, self._read = channel, [], None
        self.transcript.border_title = Text(channel or "")
        self.transcript.palette = palette
        self.transcript.show(Window(), _OPENING)
        self.transcript.go_to(seq)

    def explain_if_empty(self, why: str) -> None:
        if self._read is None:
            self.transcript.show(Window(), wording.inert(why))

    async def look(self, listed: Summary | None, first: Callable[[], Awaitable[None]]) -> bool:
        """Returns whether it shows anything new. Before it does, it awaits `first`."""
        channel, centre = self.channel, self.transcript.centre
        if channel is None or not self.display:
            return False
        # A drop can leave the fingerprint alone, if a send is close to it, but not these two.
        counts = listed and (listed["lastSeq"], listed["messageCount"])
        state = channel, centre, counts, await asyncio.to_thread(fingerprint, self._router, channel)
        if state == self._read:
            return False
        async with self.opening:
            window = await asyncio.to_thread(read_window, self._router, channel, centre)
        missing = None
        if not window.messages:
            missing = await asyncio.to_thread(about_missing, self._router, channel)
        await first()
        if (channel, centre) != (self.channel, self.transcript.centre):
            return False
        self._read = state
        self.transcript.show(window, wording.inert(f"No messages yet. {missing or ''}".strip()))
        return True

    async def look_at_members(self) -> bool:
        """Returns whether `members` is now current."""
        if (channel := self.channel) is None:
            return False
        shown = self.transcript.window.messages
        if shown and self.transcript.cursor is None and self.display:
            await asyncio.to_thread(self._speaker.has_seen, channel, self.members, shown[-1]["seq"])
        async with self.opening:
            listing = await asyncio.to_thread(self._router.call, members_list, channel=channel)
        if channel != self.channel:
            return False
        self.members = sorted(listing["members"], key=lambda member: member["joinedAt"])
        self.composer.roles = [member["role"] for member in self.members]
        return True

    def draw_position(self, for_you: int) -> None:
        view, text = self.transcript, Text("live")
        if view.cursor is not None and view.selected:
            below = view.window.messages[-1]["seq"] - view.selected["seq"] + view.window.newer
            text = Text(f"{below:,} newer · End follows" if below else "End follows")
        if for_you:
            text = wording.row((f"{for_you:,} for you", f"bold {wording.ALERT}"), " · ", text)
        if text != self._position:  # Setting it repaints the pane.
            view.border_subtitle = self._position = text

    def selected_in_full(self) -> Page | None:
        if not (message := self.transcript.selected):
            return None
        text = Group(Body(message["text"][:_PAGE_CHARACTERS]))
        if len(message["text"]) > _PAGE_CHARACTERS:
            command = command_lines.command("messages show", self.channel, message["seq"])
            text.renderables.append(Text(f"\n… For the rest: {command}", wording.ALERT))
        return Page(wording.heading(message, self.transcript.palette), text)

    def begin_reply(self, message: Message) -> Widget:
        """Returns the pane to go to."""
        if message["from"] == PARLEY:
            self.notify("Parley itself reads no reply. Press i to write to a role.")
            return self.transcript
        if message["from"] == self._speaker.role:  # Or it would go to all, and wake them.
            self.composer.write_to(message.get("to", []))
        else:
            self.composer.reply_to(message)
        return self.composer

    async def send_draft(self) -> None:
        """Raises ParleyError, and then keeps the draft."""
        composer, (text, request) = self.composer, self.composer.draft
        if not text:
            return
        if self.channel is None:
            raise ParleyError("usage", "Not sent: there is no channel yet.")
        reply_to = request["seq"] if request else None
        warnings = await asyncio.to_thread(self._speaker.say, self.channel, text, reply_to)
        composer.text = composer.text.removeprefix(text)
        composer.answer(None)
        self.transcript.go_to(None)
        for warning in warnings:
            self.notify(wording.inert(warning), severity="warning", markup=False)
