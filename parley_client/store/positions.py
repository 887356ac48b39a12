"""How far each role has read, and the per-session cursor files that the .NET tool goes by.

A position is a seq, and an edit of the transcript can give that seq to another message. So a
position also names its message by content and time. If that is no longer where it was, the
position moves back to what is surely no newer. In doubt, mail is unread.

A position also counts the lines that it covers. If there are more, some have come back, from a
backup or by a repair. Nothing says which, so all mail is unread again.

A cursor names no message, and nor does a row that an earlier version wrote. All that we know of
those is that they cannot cover a message which is newer than their file.
"""

import os
from binascii import crc32
from collections.abc import Callable, Container
from contextlib import suppress
from typing import NamedTuple

from parley_client.errors import ParleyError
from parley_client.store import records
from parley_client.store.home import Store
from parley_client.store.role_table import RoleTable
from parley_client.store.roster import HUMAN, Claim
from parley_client.store.transcript import Transcript

SUFFIX = ".positions"
_VACATED = ".vacated"
_CURSOR = ".cursor"
# Rows of roles that nobody holds. Past this many they get a file that `send` and `recv` never read.
_MOST_VACANT = 20
# Lines that are searched for a position after an edit. Past that, all mail is unread.
_FURTHEST_BACK = 10_000
_MTIME_SLACK = 2.0  # Some file systems and archives round a file's time down by this much.
_GIST_CHARACTERS = 200  # Enough to tell apart two messages of the same instant.
_LONGEST_TIME = 40  # Any string can be stored as one.


class Position(NamedTuple):
    since: str = ""
    """The claim that this row belongs to. One made through the .NET tool has no row."""
    read: int = 0
    """The role is known to have everything up to this seq."""
    shown: int = 0
    """All its mail up to this seq was printed, perhaps by a waiting command that nobody saw."""
    shown_at: float = 0.0
    start: int = 0
    """The channel's last seq at a forced join."""
    inherited: int = 0
    """What the role had read before that forced join, or has been shown of that mail since."""
    reached: int = 0
    """How far it has read beyond mail that it missed, and which so holds `read` back."""
    passed_after: int = 0
    passed_end: int = 0
    """Between these two lies the mail that a `last_seen` passed over, until it is shown."""
    mark: str = ""
    """Names the line at `shown` by its bytes, which is quick to check."""
    mark_ts: str = ""
    mark_gist: str = ""
    """Names its message however that is encoded: the .NET tool's `drop` rewrites every line."""
    mark_count: int = 0
    """How many messages there were up to `shown`."""

    def was_shown(self, seq: int) -> bool:
        unshown = self.inherited < seq <= self.start or self.passed_after < seq <= self.passed_end
        return seq <= max(self.shown, self.reached) and not unshown


def _gist(message: records.Message) -> str:
    content = message["ts"], message["from"], message["text"][:_GIST_CHARACTERS]
    return f"{crc32(ascii(content).encode()):08x}"


class Positions:
    def __init__(self, store: Store, channel: str, transcript: Transcript) -> None:
        self._folder = store.channels
        self._state = store.state
        self._channel = channel
        self._transcript = transcript
        self._table = RoleTable(store.state, channel + SUFFIX, transcript, Position())
        self._vacated = RoleTable(store.state, channel + _VACATED, transcript, Position())
        self._loaded = False

    @property
    def table(self) -> RoleTable[Position]:
        """Read on first use."""
        if not self._loaded:
            self._table.load()
            self._loaded = True
        return self._table

    def expire(self) -> None:
        self._loaded = False

    def of(self, claim: Claim) -> Position:
        row = self.table.rows.get(claim.role)
        if row and (row.since == claim.since or not claim.joined):
            return self._checked(row)
        if not claim.joined:
            return Position()
        # A cursor counts messages, which is their seq only while no line is damaged.
        index, name = self._transcript.index, self._cursor_name(claim.sid)
        count = min(self._cursor(name), len(index))
        if not count:
            return Position(claim.since)
        seq = index.entry(count - 1)[0]
        return self._as_of(self._folder.stat(name), Position(claim.since, read=seq, shown=seq))

    def of_any(self, claims: list[Claim]) -> list[Position]:
        """Like `of`, also for claims that no longer stand."""
        current = self.table.rows
        aside = self._vacated.load().rows if any(c.role not in current for c in claims) else {}
        rows = (None if claim.role in current else aside.get(claim.role) for claim in claims)
        return [
            self._checked(row) if row and row.since == claim.since else self.of(claim)
            for claim, row in zip(claims, rows, strict=True)
        ]

    def set_aside_all_but(self, members: Container[str]) -> None:
        table = self.table
        kept = {role: row for role, row in table.rows.items() if role in members or role == HUMAN}
        vacant = {role: row for role, row in table.rows.items() if role not in kept}
        if len(vacant) > _MOST_VACANT:
            self._vacated.load().rows |= self._all_marked(vacant)
            self._vacated.save()  # First, so that a crash in between loses none.
            table.rows = self._all_marked(kept)
            table.save()

    def stored_shown(self, claim: Claim) -> int:
        """A seq that the role may hold as a checkpoint, whatever has become of its message."""
        row = self.table.rows.get(claim.role)
        return max(row.shown, row.reached) if row and row.since == claim.since else 0

    def _checked(self, row: Position) -> Position:
        if not row.mark:
            return self._as_of(self._state.stat(self._channel + SUFFIX), row)
        most = row.mark_count
        if row.mark != self._transcript.mark(row.shown):
            row = self._after_an_edit(row)
            if self._marked(row).mark_ts != row.mark_ts:  # Its own message is gone.
                most -= 1
        has_gained_lines = self._transcript.index.position_after(row.shown) > most
        return Position(row.since) if has_gained_lines else row

    def _as_of(self, file: os.stat_result | None, row: Position) -> Position:
        """For a position that names no message."""

        def is_no_newer(position: int) -> bool:
            at = records.epoch_seconds(self._transcript.at(position)["ts"]) or 0
            return file is not None and at <= file.st_mtime + _MTIME_SLACK

        count = self._transcript.index.position_after(row.shown)
        return row if not count or is_no_newer(count - 1) else self._moved_back(row, is_no_newer)

    def _after_an_edit(self, row: Position) -> Position:
        index, marked_at = self._transcript.index, records.epoch_seconds(row.mark_ts) or 0

        def is_no_newer(position: int) -> bool:
            message = self._transcript.at(position)
            at = records.epoch_seconds(message["ts"]) or marked_at + 1
            if index.envelope_at(position) is None:  # Dropping changes a line, but not its time.
                return at <= marked_at
            return at < marked_at or _gist(message) == row.mark_gist

        return self._moved_back(row, is_no_newer)

    def _moved_back(self, row: Position, is_no_newer: Callable[[int], bool]) -> Position:
        index = self._transcript.index
        back = range(index.position_after(row.shown) - 1, -1, -1)[:_FURTHEST_BACK]
        shown = next((index.entry(each)[0] for each in back if is_no_newer(each)), 0)
        read = max(0, row.read - (row.shown - shown))
        start = min(row.start, shown)
        return row._replace(
            read=read,
            shown=shown,
            start=start,
            inherited=min(row.inherited, start),
            reached=0,
            passed_end=min(row.passed_end, shown),
        )

    def put(self, claim: Claim, position: Position) -> None:
        self.table.rows = self._all_marked(self.table.rows)
        self.table.put(claim.role, self._marked(position))

    def _all_marked(self, rows: dict[str, Position]) -> dict[str, Position]:
        """Saving renews the file's time, which is all that an unmarked row goes by."""
        return {
            role: row if row.mark else self._marked(self._checked(row))
            for role, row in rows.items()
        }

    def _marked(self, position: Position) -> Position:
        mark = self._transcript.mark(position.shown)
        count = self._transcript.index.position_after(position.shown)
        if (mark, count) == (position.mark, position.mark_count):
            return position
        if not count:
            return position._replace(mark=mark, mark_ts="", mark_gist="", mark_count=0)
        message = self._transcript.at(count - 1)
        ts = message["ts"][:_LONGEST_TIME]
        return position._replace(mark=mark, mark_ts=ts, mark_gist=_gist(message), mark_count=count)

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
