"""A channel's messages: the transcript file, read through its index.

How it works. The file is the truth, and others may append to it, edit it or replace it at any
time. The index only saves us from reading all of it. So every operation opens the two afresh:

1. *Attach* (`_attach`). Open the file, and load the saved index if its *seal* still holds. The
   seal is the inode and checksums of the first and last bytes that the index covers. If it does
   not hold, start with an empty index.
2. *Catch up* (`_catch_up`). Decode the lines after the end of the index, into memory. A rebuild
   is the same step, from an empty index.
3. *Save* (`_save`), only under the channel's lock, and only once the saved index lags by
   `_MAX_LAG` lines or `_CHUNK` bytes. So most sends cost one fsync.

A reader holds no lock. It takes one for a moment to save an index that lags, or to look again at
a line that does not decode, which may be one that is just being written.

An edit in the middle of the file can leave the seal whole. It shows when a line is not where the
index says. That raises `StaleIndex`, and `channel.perform` starts over without the index.

`append` does not assume that its line got the next seq, since the .NET tool takes no lock. It
catches up, and finds the line by its offset. `drop` overwrites a line in place, which is not
atomic, so it is journalled first. While a journal entry is pending, readers see the bytes as they
will be (`_read`), and the next writer finishes the overwrite.

A process that opens a channel again keeps the index that it has in memory, if the bytes from
which that was made are unchanged (`_Basis`).
"""

import os
from binascii import crc32
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from parley_client.errors import ParleyError
from parley_client.store import journal, records
from parley_client.store.folder import MAX_READ, read_at, write_at
from parley_client.store.home import TRANSCRIPT, Store
from parley_client.store.index import EnvelopeFilter, Index
from parley_client.store.index_files import IndexFiles
from parley_client.store.lock import Lock
from parley_client.store.records import Message, Record
from parley_client.store.syncing import sync

if TYPE_CHECKING:
    from parley_client.store.task_log import TaskLog

_CHUNK = 1 << 18

# The index is saved when it lags by a chunk or by this many lines. Until then, decoding the lag on
# each call is cheaper than the fsyncs that saving needs.
_MAX_LAG = 64
# The bytes and the entries that a build holds at once. Several may run in the daemon, whose heap
# never quite shrinks again.
_BUILD_STEP = 1 << 15
_SPILL_EVERY = 1 << 12

# A line's first bytes hold its time and its sender, and here the start of its body too.
_MARKED = 256

# How long a reader waits for the lock before it does without. Longer than any healthy write.
READER_TIMEOUT = 0.5

# An append only misses if a writer that takes no lock tears a line just ahead of it.
_APPEND_ATTEMPTS = 3


class StaleIndex(Exception):
    """The transcript is not what its index says. Start again without trusting the index."""


class _Basis(NamedTuple):
    """What an index in memory was made from. While that stays, it need not be made again."""

    totals: dict[str, Any] | None
    checksum: int = 0
    """Of the lines that were added after the saved ones."""


class Transcript:
    """The messages as of opening. Changing them needs the lock to be held from before that."""

    def __init__(self, store: Store, channel: str, lock: Lock) -> None:
        self._store = store
        self._channel = channel
        self._lock = lock
        self._name = channel + TRANSCRIPT
        self._fd: int | None = None
        self._files = IndexFiles(store.state, channel)
        self._overwrite: journal.Overwrite | None = None
        self._saving = False
        self._unterminated = False
        self._inode = 0
        self._size = 0
        self._saved_end = 0
        self._basis: _Basis | None = None
        self._tasks: TaskLog | None = None
        self.index = Index(self._files)

    def open(self) -> None:
        if self._lock.held:
            self._load(writing=self._lock.enforced)
            return
        self._attach(writing=False)
        if self._lags(self._size) and self._lock.acquire_if_possible(0):
            self._reload_and_unlock(writing=self._lock.enforced)
            return
        known_damage = self.index.damage[-1:]
        self._catch_up()
        # A line that does not decode may be one that is being written or dropped right now.
        if self.index.damage[-1:] != known_damage and self._lock.acquire_if_possible(
            READER_TIMEOUT, shared=True
        ):
            self._reload_and_unlock(writing=False)
        elif self._lags(self.index.end) and self._lock.acquire_if_possible(0):
            self._reload_and_unlock(writing=self._lock.enforced)

    @contextmanager
    def between_writes(self) -> Iterator[None]:
        """Keeps writers off the channel, if the lock can be had."""
        taken = not self._lock.held and self._lock.acquire_if_possible(READER_TIMEOUT, shared=True)
        try:
            yield
        finally:
            if taken:
                self._lock.release()

    def stop_writing(self) -> None:
        self._saving = False
        self._lock.release()

    def close(self) -> None:
        self._files.close()
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    @property
    def last_seq(self) -> int:
        return self.index.last_seq

    @property
    def tasks(self) -> "TaskLog":
        if self._tasks is None:
            from parley_client.store.task_log import TaskLog  # Late: most calls meet no task.

            self._tasks = TaskLog(self._store.state, self._channel, self)
        return self._tasks

    @property
    def identity(self) -> str:
        """The inode, and a checksum of the first bytes. Empty while there is no content."""
        head = self._read(0, 32)
        return f"{self._inode:x}-{crc32(head):08x}" if head else ""

    def began_as(self, identity: str) -> bool:
        """By content, so also true of a file that was copied, restored or saved by rename."""
        return identity.partition("-")[2] == self.identity.partition("-")[2]

    def mark(self, seq: int) -> str:
        """Names the last line up to `seq` by its content. It changes if an edit renumbers that."""
        position = self.index.position_after(seq) - 1
        if position < 0:
            return "start"
        return f"{crc32(self.head_of(position, _MARKED)):08x}"

    def head_of(self, position: int, size: int) -> bytes:
        """The first bytes of a line."""
        _, offset, length = self.index.entry(position)
        return self._read(offset, min(length, size)).rstrip(b"\r\n")

    def damaged_lines(self, after_seq: int = 0) -> list[int]:
        return [number for number, seq in self.index.damage if seq >= after_seq]

    def at(self, position: int) -> Message:
        return self.as_message(*self.record_at(position))

    def record_at(self, position: int) -> tuple[int, Record]:
        """With its seq."""
        seq, _, record, _ = self._line_at(position)
        return seq, record

    def is_about_a_task(self, seq: int) -> bool:
        position = self.index.position_after(seq - 1)
        return position < len(self.index) and "task" in self.record_at(position)[1]

    def as_message(self, seq: int, record: Record) -> Message:
        message = records.as_message(seq, record)
        if "task" in record and (info := self.tasks.info(seq, record)):
            message["task"] = info
        return message

    def with_id(self, role: str, key: str) -> Message | None:
        found = map(self.at, self.index.with_id(key))
        return next((m for m in found if m["from"] == role and m.get("id") == key), None)

    def count(self, wanted: EnvelopeFilter, after_seq: int = 0) -> int:
        return self.index.count(wanted, self.index.position_after(after_seq))

    def select(
        self, wanted: EnvelopeFilter, after_seq: int = 0, *, newest_first: bool = False
    ) -> Iterator[Message]:
        start = self.index.position_after(after_seq)
        for position in self.index.find(wanted, start, reverse=newest_first):
            seq, record = self.record_at(position)
            if not records.is_dropped(record):  # Possible since the index was read.
                yield self.as_message(seq, record)

    def positions_holding(self, needle: bytes, start: int, stop: int) -> Iterator[int]:
        """Those from `start` and before `stop` whose line has these bytes, and perhaps others."""
        if start >= stop:
            return
        position, last = start, None
        end = sum(self.index.entry(stop - 1)[1:])
        for base in range(self.index.entry(start)[1], end, _CHUNK):
            chunk = self._read(base, min(_CHUNK + len(needle) - 1, end - base))
            at = -1
            while (at := chunk.find(needle, at + 1)) >= 0:
                position = self.index.position_at(base + at, position)
                if position != last:
                    yield position
                last = position

    def chunks_backwards(self, stop: int) -> Iterator[tuple[int, bytes, int]]:
        """The bytes before position `stop`: offset, chunk, and where its whole lines begin."""
        if not stop:
            return
        first, end = self.index.entry(0)[1], sum(self.index.entry(stop - 1)[1:])
        size = _CHUNK
        while end > first:
            base = max(first, end - size)
            chunk = self._read(base, end - base)
            start = 0 if base == first else chunk.find(b"\n") + 1 or end - base
            if base + start < end:
                yield base, chunk, start
                end, size = base + start, _CHUNK
            else:
                size *= 2

    def seq_of(self, position: int, offset: int) -> int:
        """The seq at `position`, whose line the caller has found at `offset`."""
        if position >= len(self.index) or self.index.entry(position)[1] != offset:
            raise StaleIndex(self._channel)
        return self.index.entry(position)[0]

    def append(self, record: Record, *more: Record) -> int:
        """Store them durably. Returns the seq of the place where the first one's bytes landed."""
        line = b"".join(records.encode(each) + b"\n" for each in (record, *more))
        for _ in range(_APPEND_ATTEMPTS):
            offset = self._store.channels.append_line(self._name, line)
            file = self._store.channels.stat(self._name)
            # The .NET tool's `drop` renames a new file into place.
            if self._fd is not None and file and file.st_ino != self._inode:
                self._store.channels.sync()
            if self._fd is None or not file or file.st_ino != self._inode or self._unterminated:
                self._load(writing=self._saving)
            else:
                self._size = file.st_size
                self._catch_up()
            for position in reversed(range(len(self.index))):
                seq, found, _ = self.index.entry(position)
                if found == offset and self._read(offset, len(line)) == line:
                    return seq
                if found <= offset:
                    break
            if stored := self.with_id(record["from"], record["id"]):
                return stored["seq"]
        raise ParleyError("io_error", f"Another program keeps damaging {self._name}.")

    def confirm(self) -> None:
        """Before telling a repeat that its message is stored."""
        self._store.channels.confirm(self._name)

    def drop(self, position: int) -> None:
        seq, offset, record, line = self._line_at(position)
        replacement = records.tombstone(record, len(line.rstrip(b"\r\n")))
        if replacement is None:
            raise ParleyError("not_droppable", f"The line of #{seq} is too short to overwrite.")
        assert self._fd is not None
        overwrite = journal.Overwrite(offset, replacement)
        journal.begin(self._store.state, self._channel, self._fd, overwrite)
        with self.tasks.dropping(seq):
            self._apply(overwrite)
            if self._saving and self._files.count:
                self.index.mark_dropped(position)
                self._save()
            else:
                self._load(writing=self._saving)

    def _apply(self, overwrite: journal.Overwrite) -> None:
        self._files.withdraw()
        # Its own descriptor: one opened for appending ignores the offset.
        with self._store.channels.opened(self._name, os.O_WRONLY) as fd:
            if os.fstat(fd).st_ino != self._inode:  # Rewritten, so another line is at this offset.
                raise StaleIndex(self._channel)
            write_at(fd, *overwrite)
            sync(fd)
        journal.finish(self._store.state, self._channel)

    def _reload_and_unlock(self, *, writing: bool) -> None:
        try:
            self._load(writing=writing)
        finally:
            self.stop_writing()

    def _load(self, *, writing: bool) -> None:
        self._attach(writing=writing)
        if self.index.end < self._size or self._lags(self._size):
            self._catch_up()

    def _attach(self, *, writing: bool) -> None:
        """Open the transcript, and the saved index if it still describes it."""
        self.close()
        basis, self._basis = self._basis, None
        self._saving, self._unterminated, self._overwrite = writing, False, None
        try:
            self._fd, file = self._store.channels.open_and_stat(self._name)
            self._inode, self._size = file.st_ino, file.st_size
        except FileNotFoundError:
            self._inode = self._size = 0
        totals = None if self._fd is None else self._saved_totals(self._fd)
        start = self._saved_end = totals["end"] if totals else 0
        if not (
            basis
            and basis.totals is totals
            and self.index.end <= self._size
            and basis.checksum == crc32(self._read(start, self.index.end - start))
        ):
            basis, self.index = _Basis(totals), Index(self._files, totals)
        self._basis = basis

    def _saved_totals(self, fd: int) -> dict[str, Any] | None:
        self._overwrite = journal.pending(self._store.state, self._channel, fd)
        if self._overwrite and self._saving:
            self._apply(self._overwrite)
            self._overwrite = None
        if self._overwrite or not self._store.trust_index:
            if self._saving:
                self._files.withdraw()
        elif totals := self._files.load(writing=self._saving):
            if totals["seal"] == self._seal(totals["end"]):
                return totals
            self._files.close()
        return None

    def _seal(self, end: int) -> list[int]:
        """What must stay the same for an index of the first `end` bytes to hold."""
        span = min(end, 512)
        return [self._inode, crc32(self._read(0, span)), crc32(self._read(end - span, span))]

    def _lags(self, end: int) -> bool:
        behind = end - self._saved_end >= _CHUNK or self.index.unsaved >= _MAX_LAG
        return behind or self._files.outgrown

    def _catch_up(self) -> None:
        size = _CHUNK
        while True:
            data = self._read(self.index.end, min(size, max(0, self._size - self.index.end)))
            if not self.index.end:
                records.refuse_utf16(data, self._name)
            complete = data.rfind(b"\n") + 1
            if len(data) < size:
                break
            if not complete and size >= MAX_READ:
                raise self._store.channels.too_large(self._name, "has a line", MAX_READ)
            self._basis = None  # Too much to check at each opening.
            self.index.add(data[:complete])
            size = _BUILD_STEP if complete else size * 4
            if self._saving and self.index.unsaved >= _SPILL_EVERY:
                self._save(commit=False)
        self.index.add(data[:complete])
        if self._saving and self._lags(self.index.end):
            self._save()
        # A last line without its newline counts, but may yet grow, so it is never saved or kept.
        self._unterminated = complete < len(data)
        self.index.add(data[complete:])
        if self._unterminated or self.index.end - self._saved_end >= _CHUNK:
            self._basis = None
        elif self._basis and data:
            self._basis = _Basis(self._basis.totals, crc32(data, self._basis.checksum))

    def _save(self, *, commit: bool = True) -> None:
        self._basis = None
        if self._saving and not self._unterminated:
            with suppress(OSError, ParleyError):  # It is a cache: a full disk only slows us.
                self.index.spill()
                if commit:
                    self._files.commit(self.index.totals() | {"seal": self._seal(self.index.end)})
                    self._saved_end = self.index.end

    def _line_at(self, position: int) -> tuple[int, int, Record, bytes]:
        seq, offset, length = self.index.entry(position)
        line = self._read(offset, length) if offset + length <= self.index.end else b""
        record = records.decode(line)
        if record is None:
            raise StaleIndex(self._channel)
        return seq, offset, record, line

    def _read(self, offset: int, size: int) -> bytes:
        data = b"" if self._fd is None or not size else read_at(self._fd, offset, size)
        return self._overwrite.applied_to(data, offset) if self._overwrite else data
