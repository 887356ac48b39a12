"""The run's channel: a copy of the ledger for people to follow, and a way in for their advice.

Anyone who can write the store can write the channel, so nothing read from it decides anything.
"""

from collections.abc import Callable
from contextlib import ExitStack

from parley_client import Channel, Message
from parley_client.board.ledger import ROLES, Entry, State
from parley_client.board.location import channel_of
from parley_client.board.wording import lines, with_flags
from parley_client.errors import ParleyError, without_fix
from parley_client.store.roster import NEVER
from parley_client.text.command_lines import Blank, command

OPERATOR = "operator"
_GATES = dict.fromkeys(("baseline", "gate", "integrate"), "gate")
_SPEAKERS = {**ROLES, "assign": "coordinator", **_GATES}
_OWN_ROLES = ("board", *dict.fromkeys(_SPEAKERS.values()))


class Mirror(ExitStack):
    def __init__(self, run: str, warn: Callable[[str], None]) -> None:
        super().__init__()
        self._warn = warn
        self._copied = 0
        self._failing = False
        self._roles = {
            role: self.enter_context(Channel(channel_of(run), role, sid=f"{run}-{role}"))
            for role in _OWN_ROLES
        }

    def join(self) -> None:
        for channel in self._roles.values():
            channel.join(wake="never", force=True)

    def catch_up(self, state: State) -> None:
        """Copy what is new. A message has its entry's id, so a resumed run repeats none."""
        try:
            for place, entry in enumerate(state.entries[self._copied :], self._copied):
                if entry.event != "claim":
                    self._say(_speaker(entry), "\n".join(lines(entry)), f"{place}", entry)
                self._copied = place + 1
            if state.step in ("good", "blocked"):
                ending = f"{state.step.upper()}: {with_flags(state.reason)}"
                earlier = state.blocks - (state.step == "blocked")
                self._say("board", ending, f"end{earlier or ''}", state.entries[0])
        except (ParleyError, OSError) as error:
            self._failed(error)
        else:
            self._failing = False

    def advice(self, role: str, seen: int) -> list[Message]:
        try:
            messages = self._roles[role].receive(seen)
        except (ParleyError, OSError) as error:
            self._failed(error)
            return []
        return [message for message in messages if message.sender == OPERATOR]

    def _say(self, role: str, text: str, key: str, entry: Entry) -> None:
        time = "".join(filter(str.isdigit, entry.at))
        text = text.encode("utf-8", "backslashreplace").decode()  # File names can be any bytes.
        self._roles[role].send(text, broadcast=True, id=f"{time}-{key}")

    def _failed(self, error: Exception) -> None:
        if not self._failing:
            self._warn(f"The run goes on, but its channel is behind: {without_fix(error)}")
        self._failing = True


def advising(channel: str, role: str) -> tuple[str, str]:
    """The two commands with which a person advises that role."""
    return (
        command("join", channel, role=OPERATOR, wake=NEVER),
        command("send", channel, role=OPERATOR, to=role, text=Blank("'TEXT'")),
    )


def _speaker(entry: Entry) -> str:
    return _SPEAKERS.get(entry.step, "board")
