"""A transcript's tasks: finds their events in the file, and saves the table that they give.

How it works. Events are found by searching the file's bytes for their key, so other lines are not
decoded. The table is saved in `C.tasks` as of the last message of the saved index, and only later
lines are searched. Nothing here runs unless a command meets a task or asks for the tasks.

The saved table leans on the index to know that the transcript is still the same one. It names the
index's token, which every rebuild changes, and how many messages are dropped. It keeps nothing in
the index, which an earlier Parley, knowing no tasks, may extend or rebuild at any time.
"""

from binascii import crc32
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from parley_client.errors import ParleyError
from parley_client.store import records
from parley_client.store.folder import Folder
from parley_client.store.index import Index
from parley_client.store.names import is_name
from parley_client.store.records import Record, TaskInfo
from parley_client.store.tasks import (
    CLAIMED,
    DONE,
    DROPPED,
    NEW,
    OPEN,
    READY,
    RELEASE,
    WAITING,
    Event,
    Table,
    Task,
    event_in,
)
from parley_client.store.transcript import Transcript

SUFFIX = ".tasks"

# Inside a JSON string, its quotes would be escaped.
_KEY = b'"task"'
# This many lines are replayed in a quarter of a second, even if each holds an event.
_FEW = 10_000


class TaskLog:
    def __init__(self, folder: Folder, channel: str, transcript: Transcript) -> None:
        self._folder = folder
        self._name = channel + SUFFIX
        self._transcript = transcript
        self._table = Table()
        # The table in memory is that of this index's first messages.
        self._index: Index | None = None
        self._count = 0
        self._is_unsaved = False

    def table(self) -> Table:
        """Of the tasks that are not done."""
        index = self._transcript.index
        self._attach()
        if self._is_unsaved:
            self._catch_up(index.files.count)
            self._save(self._table, self._count)
            self._is_unsaved = False
        self._catch_up(len(index))
        return self._table

    def is_far_behind(self) -> bool:
        """Whether `table` may take long."""
        self._attach()
        return len(self._transcript.index) - self._count > _FEW

    def _attach(self) -> None:
        index = self._transcript.index
        if index is not self._index:
            self._table, self._count = self._load() or (Table(), 0)
            self._index, self._is_unsaved = index, self._count < index.files.count

    def _catch_up(self, count: int) -> None:
        if self._count < count:
            index, self._index = self._index, None  # A table that is left half made is not kept.
            self._replay(self._table, self._count, count)
            self._count, self._index = count, index

    def whole_table(self) -> Table:
        """With the done tasks too. This searches the whole file."""
        table = Table(keeps_done=True)
        self._replay(table, 0, len(self._transcript.index))
        return table

    def event_at(self, seq: int) -> Event | None:
        position = self._transcript.index.position_after(seq) - 1
        event = None if position < 0 else event_in(*self._transcript.record_at(position))
        return event if event and event.seq == seq else None

    def find(self, seq: int) -> Task | None:
        """The task with this seq. If it is done, ask `finisher` for its holder."""
        if task := self.table().tasks.get(seq):
            return task
        new = self.event_at(seq)
        return Task(seq, new.role, None, DONE, seq) if new and new.kind == NEW else None

    def finisher(self, seq: int) -> str | None:
        """Who last finished a task. This searches the file from the task on."""
        index = self._transcript.index
        start = records.encode({"event": DONE, "of": seq}).strip(b"{}")
        ends = [
            event
            for needle in (start + b"}", start + b",")  # So that #1 does not find #10 to #19.
            for event in self._events(needle, index.position_after(seq), len(index))
            if (event.kind, event.task) == (DONE, seq)
        ]
        return max(ends, key=lambda event: event.seq).role if ends else None

    def owed(self) -> dict[str, Record]:
        """By id, the `ready` message of each task that has nothing left to wait for."""
        due = self.table().due()
        return {f"ready-{t.seq}-{t.changed}": self._ready(t, t != due[-1]) for t in due}

    def _ready(self, task: Task, more: bool) -> Record:
        index = self._transcript.index
        envelope = index.envelope_at(index.position_after(task.seq - 1))
        offered = () if task.released or not envelope or envelope.broadcast else envelope.to
        to = [task.holder] if task.holder else list(offered)
        return {
            "task": {"event": READY, "of": task.seq} | ({"more": True} if more else {}),
            "text": f"Task #{task.seq} is ready: the tasks that it came after are done.",
            **({"to": to} if to else {"broadcast": True}),
        }

    def info(self, seq: int, record: Record) -> TaskInfo | None:
        event = event_in(seq, record)
        if event is None:
            return None
        task = self.find(event.task) or Task(event.task, "", None, DROPPED, 0)
        return {
            "event": event.kind,
            "seq": task.seq,
            "from": task.sender,
            "state": task.state,
            "holder": task.holder,
            "after": list(event.after),
            "waitsFor": list(task.waits_for),
        }

    @contextmanager
    def dropping(self, seq: int) -> Iterator[None]:
        """Around a drop, so that the saved table need not be made again from the whole file."""
        saved, token = self._load(), self._transcript.index.files.token
        self._index = None
        yield
        if saved and token == self._transcript.index.files.token:
            saved[0].tasks.pop(seq, None)
            self._save(*saved)

    def _events(self, needle: bytes, start: int, stop: int) -> Iterator[Event]:
        for position in self._transcript.positions_holding(needle, start, stop):
            if event := event_in(*self._transcript.record_at(position)):
                yield event

    def _replay(self, table: Table, start: int, stop: int) -> None:
        for event in self._events(_KEY, start, stop):
            if event.kind == RELEASE and event.task not in table.tasks:
                new = self.event_at(event.task)
                if new and new.kind == NEW:
                    table.recall(new)
            table.apply(event)

    def _basis(self) -> list[str | int]:
        index = self._transcript.index
        return [index.files.token, index.dropped]

    def _load(self) -> tuple[Table, int] | None:
        """The saved table, and how many messages it covers."""
        index = self._transcript.index
        if not index.files.count:
            return None
        checksum, _, body = self._folder.read_side_file(self._name).partition(b" ")
        match checksum == b"%08x" % crc32(body) and records.decode_object(body):
            case {"index": basis, "count": int(count), "tasks": list(columns)}:
                if basis == self._basis() and 0 < count <= len(index):
                    tasks = _valid(columns, index.entry(count - 1)[0])
                    return None if tasks is None else (Table(tasks), count)
        return None

    def _save(self, table: Table, count: int) -> None:
        columns = list(zip(*table.tasks.values(), strict=True))
        body = records.encode({"index": self._basis(), "count": count, "tasks": columns})
        with suppress(OSError, ParleyError):  # A reader that cannot write searches each time.
            self._folder.replace(self._name, b"%08x %b" % (crc32(body), body))


def _valid(stored: list[Any], last_seq: int) -> list[Task] | None:
    """Anyone can compute a checksum. Columns are quicker to parse and to check than rows."""
    if not stored:
        return []
    try:
        seqs, senders, holders, states, changes, waits, released, afters = stored
        waited = [seq for each in (*waits, *afters) for seq in each]
        numbers = [*seqs, *changes, *waited]
        if (
            set(map(type, numbers)) == {int}
            and 0 < min(numbers) <= max(numbers) <= last_seq
            and all(map(is_name, {*senders} | {*holders} - {None}))
            and {*states} <= {WAITING, OPEN, CLAIMED}
            and set(map(type, released)) == {bool}
        ):
            waits, afters = map(tuple, waits), map(tuple, afters)
            columns = seqs, senders, holders, states, changes, waits, released, afters
            return list(map(Task._make, zip(*columns, strict=True)))
    except (TypeError, ValueError):
        pass
    return None
