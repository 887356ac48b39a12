"""What the viewer shows, as styled text. Nothing here is ever parsed as markup."""

import time
from collections.abc import Sequence
from pathlib import Path

from rich.style import Style
from rich.text import Text

from parley_client.operations.attention import VACANT
from parley_client.operations.membership import Member
from parley_client.operations.status import RoleStatus
from parley_client.store.records import Message, TaskInfo
from parley_client.store.roster import HANDOFF_SID, NEVER
from parley_client.store.session_states import BLOCKED, BUSY, GONE, IDLE, LIMITED, UNKNOWN
from parley_client.store.tasks import CLAIMED, DONE, NEW, OPEN
from parley_client.text.headers import clock, is_broadcast

# Told apart on a dark background, also once reduced to 256 colours.
_COLOURS = ("#5fafff", "#ffaf5f", "#87d787", "#d787ff", "#5fd7d7", "#ff87af", "#d7d75f", "#afafff")
QUIET = "#949494"
GOOD = "#87d787"
ALERT = "#ffd75f"
BAD = "#ff8787"
TASK = "#87afd7"
SELECTED = Style(bgcolor="#262626")

# Each has a shape of its own, for those who cannot tell the colours apart.
STATE_MARKS = {BUSY: "▸", IDLE: "·", BLOCKED: "▲", LIMITED: "■", GONE: "✗", VACANT: "□"}
_STATE_STYLES = {
    **dict.fromkeys((BUSY, CLAIMED, DONE), GOOD),
    **dict.fromkeys((IDLE, OPEN), "#d0d0d0"),
    **dict.fromkeys((BLOCKED, LIMITED, VACANT), ALERT),
    GONE: BAD,
}
_EVENTS = {"claim": "claimed", "done": "done", "release": "released", "ready": "is ready"}

_ONE_LINE = 200  # Wider than any row that holds an excerpt.
_JOINER = "\u200d"  # Part of many emoji.


def inert(text: str) -> str:
    """`text` for a grid of cells: whatever has no shape of its own is spelled out."""
    text = text.replace("\r\n", "\n").expandtabs(4)
    return "".join(c if c.isprintable() or c in ("\n", _JOINER) else _spelled(c) for c in text)


def _spelled(character: str) -> str:
    return " " if character in "\xa0\u202f\u3000" else ascii(character)[1:-1]


def excerpt(text: str) -> str:
    return inert(" ".join(text[:_ONE_LINE].split()))


def row(*parts: str | Text | tuple[str, str]) -> Text:
    return Text.assemble(*parts, no_wrap=True, overflow="ellipsis")


class Palette:
    """Gives colours in order of appearance, so the first eight roles all differ."""

    def __init__(self) -> None:
        self._given: dict[str, str] = {}

    def colour(self, role: str) -> str:
        return self._given.setdefault(role, _COLOURS[len(self._given) % len(_COLOURS)])

    def name(self, role: str, weight: str = "") -> Text:
        return Text(excerpt(role) or "?", f"{weight} {self.colour(role)}")


def when(ts: str) -> str:
    """The local time, with the date unless it is today's."""
    dated = clock(ts, "%Y-%m-%d %H:%M")
    return clock(ts) if dated.startswith(time.strftime("%Y-%m-%d")) else dated


def heading(message: Message, palette: Palette) -> Text:
    sender = palette.name(message["from"], "bold")
    to = Text(", ").join(map(palette.name, message.get("to", ())))
    return row(
        (f"#{message['seq']} ", QUIET),
        sender,
        (" → ", QUIET),
        "all" if is_broadcast(message) else to or "nobody",
        (" closed" if message.get("closed") else "", ALERT),
        (" hand-over note" if message["sid"] == HANDOFF_SID else "", ALERT),
        (f"  {when(message['ts'])}", QUIET),
        _about(message["task"], palette) if "task" in message else "",
    )


def _about(task: TaskInfo, palette: Palette) -> Text:
    """A task's own message says how it stands now. The others say what they did to it."""
    if task["event"] != NEW:
        return row("  ", (f"task #{task['seq']} {_EVENTS.get(task['event'], '')}", TASK))
    holder, lead = task["holder"], " by " if task["state"] == CLAIMED else ", held by "
    return row(
        "  ",
        (" task ", f"bold #121212 on {TASK}"),
        " ",
        state(task["state"]),
        row((lead, QUIET), palette.name(holder)) if holder else "",
        (f", {waits_for(task['waitsFor'])}" if task["waitsFor"] else "", QUIET),
    )


def state(name: str, text: str | None = None) -> Text:
    """The state of a role or a task, or some other text in its colour."""
    return Text(excerpt(name) if text is None else text, _STATE_STYLES.get(name, QUIET))


def waits_for(tasks: Sequence[int]) -> str:
    return "after " + ", ".join(f"#{seq}" for seq in tasks)


def checkout(role: RoleStatus) -> Text:
    """The session's directory and branch."""
    path, home = Path(role["directory"] or ""), Path.home()
    shown = str("~" / path.relative_to(home)) if home in path.parents else role["directory"]
    branch = f" ({excerpt(role['branch'])})" if role["branch"] else ""
    return Text(excerpt(shown or "") + branch, QUIET)


def number(count: int) -> str:
    return "" if not count else f" {count}" if count < 1000 else " 999+"


def reach(member: Member) -> tuple[str, str, str]:
    """A mark, its colour and its meaning."""
    if member["wakeable"]:
        return "●", GOOD, f"can be woken ({member['wake']})"
    if member["wake"] == NEVER:
        return "○", QUIET, "is never woken; it reads when it chooses"
    return "✗", BAD, f"cannot be woken: {member['wakeProblem']}"


def member_row(member: Member, doing: str, palette: Palette, width: int) -> Text:
    mark, colour, _ = reach(member)
    label = row((f"{mark} ", colour), palette.name(member["role"]))
    unread = number(member["unread"])
    end = row(("" if doing == UNKNOWN else " "), state(doing, "" if doing == UNKNOWN else None))
    end.append(unread.rjust(3), f"bold {ALERT}")
    label.truncate(width - end.cell_len, overflow="ellipsis", pad=True)
    return row(label, end)


def member_details(members: Sequence[Member], palette: Palette) -> Text:
    text = Text()
    for member in members:
        mark, colour, meaning = reach(member)
        text += Text.assemble(
            (f"{mark} ", colour),
            palette.name(member["role"], "bold"),
            f" {inert(meaning)}\n  {member['unread']:,} unread, {member['messageCount']:,} sent",
            (f", last active {when(member['lastActivity'])}\n\n", QUIET),
        )
    return text or Text("Nobody has joined this channel.")
