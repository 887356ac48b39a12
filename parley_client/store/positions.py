"""How far each role has read, and the per-session cursor files that the .NET tool goes by."""

from contextlib import suppress
from typing import NamedTuple

from parley_client.errors import ParleyError
from parley_client.store import records
from parley_client.store.home import Store
from parley_client.store.role_table import RoleTable
from parley_client.store.roster import Claim
from parley_client.store.transcript import Transcript

SUFFIX = ".positions"
_CURSOR = ".cursor"


class Position(NamedTuple):
    since: str = ""
    """The claim that this row belongs to. One made through the .NET tool has no row."""
    read: int = 0
    """The role is known to have everything up to this seq."""
    shown: int = 0
    """The last seq printed for it, perhaps by a waiting command that nobody was watching."""
    shown_at: float = 0.0
    start: int = 0
    """Where a forced join put it."""
    inherited: int = 0
    """What the role had read before that forced join."""

    def was_shown(self, seq: int) -> bool:
        return seq <= self.shown and not self.inherited < seq <= self.start


class Positions:
    def __init__(self, store: Store, channel: str, transcript: Transcript) -> None:
        self._folder = store.channels
        self._channel = channel
        self._transcript = transcript
        self._table = RoleTable(store.state, channel + SUFFIX, transcript, Position())
        self._loaded = False

    @property
    def table(self) -> RoleTable[Position]:
        """Read on first use, which for a send is after its message is out."""
        if not self._loaded:
            self._table.load()
            self._loaded = True
        return self._table

    def expire(self) -> None:
        self._loaded = False

    def of(self, claim: Claim) -> Position:
        row = self.table.rows.get(claim.role)
        if row and row.since == claim.since:
            return row
        # A cursor counts messages, which is their seq only while no line is damaged.
        index = self._transcript.index
        count = min(self._cursor(self._cursor_name(claim.sid)), len(index))
        seq = index.entry(count - 1)[0] if count else 0
        return Position(claim.since, read=seq, shown=seq)

    def put(self, claim: Claim, position: Position) -> None:
        self.table.put(claim.role, position)

    def advance_cursor(self, sid: str, seq: int) -> None:
        name = self._cursor_name(sid)
        count = self._transcript.index.position_after(seq)
        if count > self._cursor(name):
            with suppress(ParleyError):  # A directory in its place.
                self._folder.update(name, b"%d" % count)

    def remove_cursor(self, sid: str) -> None:
        with suppress(OSError, ParleyError):  # A directory in its place.
            self._folder.remove(self._cursor_name(sid))

    def roll_back_cursors(self, count: int) -> None:
        for name in self.cursor_names():
            if self._cursor(name) > count:
                self._folder.replace(name, b"%d" % count)

    def furthest(self) -> int:
        """The highest seq that anybody may hold as a checkpoint."""
        rows = (max(row.read, row.shown) for row in self.table.rows.values())
        return max([0, *rows, *map(self._cursor, self.cursor_names())])

    def cursor_names(self) -> list[str]:
        prefix = self._channel + "."
        return [n for n in self._folder.names() if n.startswith(prefix) and n.endswith(_CURSOR)]

    def _cursor_name(self, sid: str) -> str:
        return f"{self._channel}.{sid}{_CURSOR}"

    def _cursor(self, name: str) -> int:
        digits = self._folder.read_side_file(name).removeprefix(records.BOM).strip()
        return int(digits) if digits.isdigit() and len(digits) <= 10 else 0
