"""One channel's files, opened together for the length of one operation."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from parley_client.errors import Fix, Fixable, ParleyError
from parley_client.store.folder import write_at
from parley_client.store.home import ROSTER, TRANSCRIPT, Store
from parley_client.store.index import EnvelopeFilter
from parley_client.store.lock import Lock
from parley_client.store.names import check_name
from parley_client.store.positions import Positions
from parley_client.store.records import PARLEY, Record, timestamp
from parley_client.store.roster import Claim, Roster
from parley_client.store.transcript import READER_TIMEOUT, StaleIndex, Transcript

if TYPE_CHECKING:
    from parley_client.store.tasks import Task

R = TypeVar("R")

# Long enough for another process to index a million messages, short enough for an agent's turn.
WRITER_TIMEOUT = 10.0

# The lock file holds a note: the transcript's identity and the last seq given out, then the
# roster's identity.
_SEQ_NOTE_SIZE = 64
_NOTE_SIZE = 72
# Index entries. A reader that could not save a rebuilt index holds the whole history's.
_MOST_REMEMBERED = 1000

# A task's event says this if `ready` records are to follow it. It is written ahead of the body,
# so the line's first bytes tell.
_MORE, _MORE_WITHIN = b'"more":true', 512

Access = Literal[
    "read",  # Takes no lock.
    "note",  # Takes the lock if it can, to record what was read. See `ChannelFiles.locked`.
    "write",  # Takes the lock or refuses. Creates nothing for a channel that does not exist.
    "create",
]


class ChannelFiles:
    """Can be opened again after closing. It then parses only the bytes that have changed."""

    roster: Roster

    def __init__(self, store: Store, name: str, lock: Lock | None = None) -> None:
        self.store = store
        self.name = check_name("channel", name)
        self._lock = lock or Lock(store.locks, name + ".lock")
        self.transcript = Transcript(store, name, self._lock)
        self.positions = Positions(store, name, self.transcript)

    def open(self, access: Access) -> None:
        if access == "create" or (access != "read" and self._exists()):
            self._take_lock(access)
        elif access == "write":
            join = Fix("Run:", {"channel": self.name, "role": "ROLE"}, "join")
            raise Fixable("not_joined", f"Nobody has joined {self.name}.", join)
        self.store.check_spelling(self.name)  # Under the lock, which both spellings share.
        self._load()
        count = len(self.transcript.index)
        if count and _MORE in self.transcript.head_of(count - 1, _MORE_WITHIN):
            self._finish_freeing()

    def _load(self) -> None:
        self.transcript.open()
        # Read after the transcript, so that no reader pairs a new message with an old holder.
        if not (hasattr(self, "roster") and self.roster.is_current()):
            self.roster = Roster(self.store, self.name)
        self.positions.expire()

    def unlock(self) -> None:
        """Lets the next in line go ahead, while this operation only reads on."""
        self.transcript.stop_writing()

    def close(self) -> None:
        self.unlock()
        self.transcript.close()

    def _exists(self) -> bool:
        channels = self.store.channels
        return bool(channels.stat(self.name + ROSTER) or channels.stat(self.name + TRANSCRIPT))

    def _take_lock(self, access: Access) -> None:
        if access == "note":
            self._lock.acquire_if_possible(READER_TIMEOUT)
        elif not self._lock.acquire(WRITER_TIMEOUT):
            raise ParleyError(
                "busy",
                f"{self.name} has been locked by another process for {WRITER_TIMEOUT:g} s. "
                "If that is a stopped daemon, run `parley daemon stop`.",
            )

    @property
    def locked(self) -> bool:
        return self._lock.held

    def append(self, record: Record, key: str) -> int:
        return self._append({key: record})

    def _append(self, by_id: dict[str, Record]) -> int:
        """In one write. Returns the first one's seq."""
        highest, appended_before = self._recall_seq()
        if not appended_before and self.transcript.index.end:
            self.store.sync_names()  # The .NET tool made this file, and syncs nothing.
        numbered = enumerate(by_id.items(), highest + 1)
        seq = self.transcript.append(*(r | {"seq": n, "id": key} for n, (key, r) in numbered))
        last = seq + len(by_id) - 1
        assert self._lock.fd is not None
        note = f"{self.transcript.identity} {last}".ljust(_SEQ_NOTE_SIZE) + self.roster.identity
        with suppress(OSError):
            write_at(self._lock.fd, 0, note.ljust(_NOTE_SIZE).encode())
        return seq

    def highest_seq(self) -> int:
        """The highest seq ever given out, also if its line has since been damaged or removed."""
        return self._recall_seq()[0]

    def _recall_seq(self) -> tuple[int, bool]:
        """`highest_seq`, and whether the lock file's note is about this very file."""
        highest, identity, noted = self.transcript.last_seq, "", 0
        note = self._lock.read(_NOTE_SIZE).decode("ascii", "replace")
        match note[:_SEQ_NOTE_SIZE].split():
            case [identity, seq] if seq[:16].isdigit():
                noted = int(seq[:15])
        is_same_file = bool(identity) and identity == self.transcript.identity
        # Damage to the first line changes the identity. A skipped seq harms nobody.
        if self.transcript.damaged_lines(highest):
            return max(highest, noted, self.positions.furthest()), is_same_file
        is_same_roster = note[_SEQ_NOTE_SIZE:] == self.roster.identity != ""
        if is_same_roster or (identity and self.transcript.began_as(identity)):
            highest = max(highest, noted)
        # The note knows nothing of the .NET tool's lines, and may have been left out of a copy.
        held = map(self.positions.stored_shown, self.roster.members.values())
        return max([highest, *held]), is_same_file

    def position_of(self, seq: int, *, dropped_too: bool = False) -> int:
        index = self.transcript.index
        position = index.position_after(seq) - 1
        if position < 0 or index.entry(position)[0] != seq:
            end = f"its last is #{index.last_seq}" if index.last_seq else "it is empty"
            raise ParleyError("no_such_message", f"{self.name} has no message #{seq}; {end}.")
        if not dropped_too and index.envelope_at(position) is None:
            raise ParleyError("no_such_message", f"#{seq} of {self.name} was dropped.")
        return position

    def unread(self, claim: Claim) -> int:
        return self.transcript.count(addressed_to(claim), self.positions.of(claim).read)

    def load_tasks(self) -> None:
        """For a writer that will need the tasks, before it looks at anything else.

        Their table may take longer to rebuild than others wait, so it gives up the lock for that.
        """
        if self.transcript.tasks.is_far_behind():
            self.unlock()
            self.transcript.tasks.table()
            self.open("write")

    def tasks(self) -> "list[Task]":
        """Those that are not done, oldest first."""
        self._finish_freeing()
        return sorted(self.transcript.tasks.table().tasks.values())

    def free_due_tasks(self) -> None:
        """Append the `ready` record of each task that has nothing left to wait for."""
        if owed := self.transcript.tasks.owed():
            self._append({key: _own(content) for key, content in owed.items()})

    def _finish_freeing(self) -> None:
        """For a writer that died between a `done` record and the `ready` records that it owed."""
        if not self.transcript.tasks.table().due():
            return
        with suppress(OSError, ParleyError):  # Then it is left to one who can write.
            if self.locked:
                self.free_due_tasks()
            elif self._lock.acquire_if_possible(READER_TIMEOUT):
                try:
                    self._load()
                    self.free_due_tasks()
                finally:
                    self.unlock()

    def tell(self, to: list[str], text: str, key: str, about: int | None = None) -> int | None:
        """Append a message of Parley's own, under the lock. None if `key` was used before."""
        if self.has_told(key):
            return None
        record = _own({"text": text, "to": to, "closed": True})  # Nobody would read a reply.
        return self.append(record | ({"replyTo": about} if about else {}), key)

    def has_told(self, key: str) -> bool:
        return self.transcript.with_id(PARLEY, key) is not None

    def delete(self) -> None:
        for name in self.store.state.names():
            if name.startswith(self.name + "."):
                self.store.state.remove(name)
        if self._lock.fd is not None:
            os.ftruncate(self._lock.fd, 0)
        # The transcript goes last: while it exists, an interrupted prune can be repeated.
        for name in [*self.positions.cursor_names(), self.name + ROSTER, self.name + TRANSCRIPT]:
            self.transcript.close()
            self.store.channels.remove(name)
        self.store.channels.sync()


def _own(content: Record) -> Record:
    return {"ts": timestamp(), "from": PARLEY, "sid": PARLEY} | content


def addressed_to(claim: Claim) -> EnvelopeFilter:
    return claim.receives


@contextmanager
def open_channel(store: Store, name: str, access: Access = "read") -> Iterator[ChannelFiles]:
    files = _recall(store, name) or ChannelFiles(store, name)
    is_sound = False  # A failure may leave it half changed.
    try:
        files.open(access)
        yield files
        is_sound = True
    except ParleyError as error:
        is_sound = error.code == "task_held"  # How most claims end, in a race. It changes nothing.
        if error.code not in ("not_joined", "no_such_message") or any(store.fingerprint(name)):
            raise
        cause = no_such_channel(store.path, name)
        if isinstance(error, Fixable):
            raise Fixable(error.code, cause, error.fix._replace(lead="To start it:")) from None
        raise ParleyError(error.code, cause) from None
    finally:
        files.close()
        if is_sound and files.transcript.index.unsaved <= _MOST_REMEMBERED:
            store.remembered.appendleft(files)


def no_such_channel(place: str, name: str, variable: str = "PARLEY_HOME") -> str:
    return f"The store {place} has no channel {name}. Check the name, and {variable}."


def _recall(store: Store, name: str) -> ChannelFiles | None:
    for files in tuple(store.remembered):
        if files.name == name:
            with suppress(ValueError):  # Another thread took it first.
                store.remembered.remove(files)
                return files
    return None


def perform(operation: Callable[..., R], store: Store, params: Mapping[str, Any]) -> R:
    """Run an operation on the files, again if the index was stale. Both routes end here."""
    try:
        try:
            return operation(store, **params)
        except StaleIndex:
            return operation(Store(store.path, trust_index=False), **params)
    except StaleIndex as error:
        raise ParleyError("io_error", f"{error} keeps being rewritten. Try again.") from error
    except OSError as error:
        raise store.explain(error) from error
