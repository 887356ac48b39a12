"""The box to speak in."""

from typing import ClassVar, NamedTuple

from rich.text import Text
from textual import message
from textual.binding import Binding, BindingType
from textual.widgets import TextArea

from parley_client.store.records import Message
from parley_client.viewer.speaking import addressed
from parley_client.viewer.wording import excerpt

_AWAY = "i to write; begin with @role"
_INSIDE = "Type a message; begin with @role"


class Draft(NamedTuple):
    text: str = ""
    request: Message | None = None
    """What it answers."""

    @property
    def is_blank(self) -> bool:
        """Names alone are no message. Left over, they would lead the next one astray."""
        return not addressed(self.text)[1].strip()


class Composer(TextArea):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "submit", "send", priority=True),
        Binding("ctrl+j,shift+enter", "new_line", "new line", key_display="^j", priority=True),
        Binding("tab", "complete", "complete @role"),
        Binding("escape", "leave", "back"),
    ]

    class Submitted(message.Message):
        pass

    def __init__(self, role: str) -> None:
        super().__init__(placeholder=_AWAY, highlight_cursor_line=False)
        self.role = role
        self.roles: list[str] = []
        self.request: Message | None = None
        self._channel: str | None = None
        self._others: dict[str | None, Draft] = {}

    @property
    def draft(self) -> Draft:
        return Draft(self.text, self.request)

    @draft.setter
    def draft(self, draft: Draft) -> None:
        self.text = draft.text
        self.move_cursor(self.document.end)
        self.answer(draft.request)

    def turn_to(self, channel: str | None) -> None:
        """A draft stays with its channel, so that it cannot be sent to the wrong one."""
        if self._channel is not None:
            self._others[self._channel] = self.draft
            self.draft = self._others.pop(channel, Draft())
        self._channel = channel

    def unsent(self) -> list[str]:
        """The channels that have a draft."""
        drafts = self._others | {self._channel: self.draft}
        return [channel for channel, draft in drafts.items() if channel and not draft.is_blank]

    def write_to(self, roles: list[str]) -> None:
        if self.draft.is_blank:
            self.draft = Draft("".join(f"@{role} " for role in roles))
        elif roles and addressed(self.text)[0] != roles:
            self.notify("This is your unsent draft. Check whom it goes to.", severity="warning")

    def reply_to(self, request: Message) -> None:
        if self.draft.is_blank:
            self.text = ""
        self.answer(request)

    def on_mount(self) -> None:
        self.answer(None)

    def on_focus(self) -> None:
        self.placeholder = _INSIDE

    def on_blur(self) -> None:
        self.placeholder = _AWAY

    def answer(self, request: Message | None) -> None:
        self.request = request
        self.on_text_area_changed()

    def on_text_area_changed(self) -> None:
        request = self.request
        to = ", ".join(addressed(self.text)[0]) or (request["from"] if request else "all")
        reply = f" · reply to #{request['seq']}" if request else ""
        self.border_title = Text(excerpt(f"{self.role} → {to}{reply}"))

    def update_suggestion(self) -> None:
        start = self.text.rpartition(" ")[2]
        self.suggestion = ""
        if start.startswith("@") and self.cursor_at_end_of_text:
            names = (f"@{role} " for role in (*self.roles, "all") if role != self.role)
            self.suggestion = next((n[len(start) :] for n in names if n.startswith(start)), "")

    def action_complete(self) -> None:
        if self.suggestion:
            self.insert(self.suggestion)
        elif not self.text:  # Else the rest of the sentence would be taken for commands.
            self.screen.focus_next()

    def action_submit(self) -> None:
        self.post_message(self.Submitted())

    def action_new_line(self) -> None:
        self.call_later(self.insert, "\n")  # Behind the keys that came before it.

    def action_leave(self) -> None:
        if self.draft.is_blank:
            self.draft = Draft()
        self.screen.query_one("Transcript").focus()
