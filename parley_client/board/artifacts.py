"""A run's private directory: the ledger's file, its lock, and evidence that is written once.

The ledger holds the SHA-256 of each file of evidence, and one of its own entries. Evidence is only
ever reached through the ledger, and checked as it is read. So the ledger's format version (see
`parley_client.record_formats`) stands for the whole directory.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import attrs
import cattrs

from parley_client import record_formats
from parley_client.board.ledger import Entry, State, replay
from parley_client.board.location import LEDGER, home
from parley_client.errors import ParleyError
from parley_client.record_formats import BOARD_VERSION
from parley_client.repo import clutter
from parley_client.repo.process_trees import end_recorded
from parley_client.store.folder import Folder
from parley_client.store.lock import Lock
from parley_client.store.names import is_name
from parley_client.store.syncing import sync

# `status` holds a lock for an instant, to see whether anyone else does.
_LOCK_TIMEOUT = 0.5

_converter = cattrs.Converter(omit_if_default=True)


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def encode(data: object) -> bytes:
    return json.dumps(data, indent=1).encode() + b"\n"


def tampered(what: str) -> ParleyError:
    return ParleyError("tampered", f"The run's evidence was changed: {what}.")


@contextmanager
def _held(lock: Lock, busy: str) -> Iterator[None]:
    if not lock.acquire(_LOCK_TIMEOUT):
        raise ParleyError("run_active", f"{busy} See: parley board status")
    try:
        if not lock.enforced:
            raise ParleyError("no_locks", f"The board needs file locks in {lock.folder.path}.")
        yield
    finally:
        lock.release()


@contextmanager
def holding_project(project: Path) -> Iterator[None]:
    """Two runs in one work tree would be blamed for each other's changes."""
    records = process_records(project)
    with _held(Lock(Folder(str(records)), "lock"), f"Another run is at work in {project}."):
        end_recorded(records)  # The agents of a run that was killed.
        clutter.put_back(project, kept_clutter(project))
        yield


def kept_clutter(project: Path) -> Path:
    """Where the gate keeps the project's own clutter, so that it comes back after a kill."""
    return process_records(project) / "clutter"


def process_records(project: Path) -> Path:
    return home() / ".projects" / sha256(os.fsencode(project))


def spelling_of(run: str) -> str | None:
    """The run that this name leads to. Where letter case is ignored, it may be spelt otherwise."""
    if not (home() / run / LEDGER).exists():
        return None
    alike = [name for name in os.listdir(home()) if name.lower() == run.lower()]
    return run if run in alike else alike[0]


class Artifacts:
    def __init__(self, run: str) -> None:
        self.run = run
        self.path = home() / run
        self.scratch = self.path / "scratch"
        """Indexes and the like: needed to go on, but not evidence."""
        self._folder = Folder(str(self.path))
        self._saved = b""
        self._ledger: dict[str, Any] = {"version": BOARD_VERSION, "entries": []}
        """As it is stored, so that saving keeps the keys that we do not know."""

    @classmethod
    def existing(cls, run: str) -> "Artifacts":
        if not is_name(run) or spelling_of(run) != run:
            raise ParleyError("no_such_run", f"No run {run!r:.60}. See: parley board status")
        return cls(run)

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Only the holder writes."""
        with _held(Lock(self._folder, "lock"), f"Run {self.run} is at work."):
            Folder(str(self.scratch)).create()
            yield

    def is_held(self) -> bool:
        return Lock(self._folder, "lock").is_taken()

    def write(self, name: str, data: bytes) -> dict[str, str]:
        """Store evidence, never over earlier evidence. Returns what the ledger keeps of it."""
        try:
            fd = os.open(self.path / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o400)
        except FileExistsError:
            raise tampered(f"{name} is there before its time") from None
        with open(fd, "wb") as file:
            file.write(data)
            file.flush()
            sync(fd)
        return {name: sha256(data)}

    def read(self, evidence: Mapping[str, str], suffix: str = ".json") -> bytes:
        """The file whose name ends so. The bytes that are hashed are the bytes returned."""
        name = next(name for name in evidence if name.endswith(suffix))
        data = self._folder.read(name)
        if sha256(data) != evidence[name] or not self._folder.stat(name):
            raise tampered(f"{name} does not match its hash")
        return data

    def read_json(self, evidence: Mapping[str, str], suffix: str = ".json") -> Any:
        return json.loads(self.read(evidence, suffix))

    def check(self, state: State) -> None:
        """Raises unless every file of evidence is as it was recorded."""
        damaged = []
        for entry in state.entries:
            for name, digest in entry.evidence.items():
                try:
                    self.read({name: digest}, name)
                except (ParleyError, OSError):
                    damaged.append(name)
        if damaged:
            raise tampered(", ".join(damaged))

    def load(self) -> State:
        self._saved = self._folder.read(LEDGER)
        try:
            ledger = record_formats.decode(self._saved, self.path / LEDGER, BOARD_VERSION)
            entries = _converter.structure(ledger["entries"], list[Entry])
        except (ValueError, LookupError, TypeError, RecursionError, cattrs.BaseValidationError):
            raise tampered(f"{LEDGER} cannot be read") from None
        if _sealed(ledger) != self._saved:
            raise tampered(f"{LEDGER} does not match its hash")
        self._ledger = ledger
        return replay(entries)

    def begin(self, entry: Entry) -> State:
        state = State(_stamped(entry))
        self._save(state)
        return state

    def record(self, state: State, entry: Entry) -> None:
        state.apply(_stamped(entry))
        self._save(state)

    def _save(self, state: State) -> None:
        # Writing over an edited ledger would hide that someone got at it.
        if self._folder.read(LEDGER) != self._saved:
            raise tampered(LEDGER)
        stored = self._ledger["entries"]
        ledger = self._ledger | {"entries": [*stored, *map(plain, state.entries[len(stored) :])]}
        if state.settings:  # Until then, the release that began a run can still resume it.
            ledger["version"] = BOARD_VERSION
        data = _sealed(ledger)
        self._folder.replace(LEDGER, data, durably=True)
        self._saved, self._ledger = data, ledger


def plain(entry: Entry) -> dict[str, Any]:
    data: dict[str, Any] = _converter.unstructure(entry)
    return data


def _stamped(entry: Entry) -> Entry:
    return attrs.evolve(entry, at=datetime.now(UTC).isoformat(timespec="milliseconds"))


def _sealed(ledger: dict[str, Any]) -> bytes:
    return encode(ledger | {"sha256": sha256(encode(ledger["entries"]))})
