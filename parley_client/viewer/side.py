"""The boxes under the list of channels."""

from collections.abc import Sequence

from rich.text import Text
from textual.widgets import Static

from parley_client.operations.membership import Member
from parley_client.operations.status import RoleStatus
from parley_client.store.session_states import UNKNOWN
from parley_client.viewer import wording, work
from parley_client.viewer.wording import Palette

_WIDTH = 23  # Cells inside a box: see viewer.tcss.


class _Box(Static):
    def _fill(self, title: str, rows: list[Text]) -> None:
        """Only what has changed is set, since that repaints the box."""
        if (text := Text("\n").join(rows)) != self.content:
            self.update(text)
        if self.border_title != title:
            self.border_title = title


class MembersBox(_Box):
    BORDER_TITLE = "Members"

    def show(
        self, members: Sequence[Member], roles: Sequence[RoleStatus], palette: Palette
    ) -> None:
        states = {each["role"]: each["state"] for each in roles}
        rows = [
            wording.member_row(each, states.get(each["role"], UNKNOWN), palette, _WIDTH)
            for each in members
        ]
        # With their number, since not all may fit.
        self._fill(f"Members ({len(rows)})", rows or [Text("nobody", wording.QUIET)])


class WorkBox(_Box):
    def show(self, items: Sequence[work.Item]) -> None:
        self.display = bool(items)
        self._fill("Board and lane", [item.row(_WIDTH) for item in items])
