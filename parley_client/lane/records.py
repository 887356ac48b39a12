"""The lane's records: the queue is one file in the common git directory, replaced under a lock."""

import errno
import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import attrs

from parley_client.errors import ParleyError
from parley_client.lane import history
from parley_client.lane.queue import Delivery, Landing
from parley_client.repo.git import common_dir
from parley_client.store.folder import Folder
from parley_client.store.lock import Lock
from parley_client.structuring import Mismatch, structure

# The longest holder is a landing, while it updates the files of the canonical checkout.
_TIMEOUT = 120.0
# Outlasts `is_landing`, which holds the lane's lock for an instant.
_PROBE = 0.2


def now() -> str:
    """Fine enough to put events in order."""
    return datetime.now(UTC).isoformat(timespec="microseconds")


@attrs.frozen
class Notice:
    id: str
    text: str
    to: str | None = None
    """A role, or None for everyone."""


@attrs.define
class Book:
    deliveries: list[Delivery] = attrs.Factory(list)
    """The open ones and the latest to end, by id. The others are retired to `history`."""
    outbox: list[Notice] = attrs.Factory(list)
    """Stored with the change that each tells of, and kept until the channel has it."""
    catch_ups: list[str] = attrs.Factory(list)
    """The lane's own gated merges of main with the remote."""
    retired_until: str = ""
    """The latest time at which a retired delivery was withdrawn."""
    folder: Folder = attrs.field(init=False)

    def _retired(self, **having: str | int) -> list[Delivery]:
        retired, pushed = history.read(self.folder, **having), self.last_pushed()
        for each in retired:  # A push carries all earlier landings, but marks only the queue's.
            if pushed and each.landing and each.landing.at <= pushed.at:
                each.landing.published = True
        return retired

    def everything(self) -> list[Delivery]:
        """With the retired ones, which takes longer as they grow in number."""
        by_id = {each.id: each for each in (*self._retired(), *self.deliveries)}
        return [by_id[id] for id in sorted(by_id)]

    def since(self, moment: str) -> list[Delivery]:
        """At least all that are open, or were withdrawn after `moment`."""
        return self.everything() if self.retired_until > moment else self.deliveries

    def last_pushed(self) -> Landing | None:
        pushed = [d.landing for d in self.deliveries if d.landing and d.landing.published]
        return max(pushed, key=lambda landing: landing.at, default=None)

    def next_id(self) -> int:
        return 1 + max((each.id for each in self.deliveries or self.everything()), default=0)

    def latest(self, branch: str) -> Delivery | None:
        found = [each for each in self.deliveries if each.branch == branch]
        if not any(each.is_open for each in found):
            found += self._retired(branch=branch)
        return max(found, key=lambda each: each.id, default=None)

    def require(self, branch: str) -> Delivery:
        if delivery := self.latest(branch):
            return delivery
        raise ParleyError(
            "no_delivery", f"{branch[:200]} has not been submitted. See: parley lane status"
        )

    def get(self, id: int) -> Delivery:
        found = [each for each in self.deliveries if each.id == id]
        return (found or self._retired(id=id))[-1]

    def retire(self) -> None:
        if due := history.due(self.deliveries):
            history.extend(self.folder, due)
            gone = {each.id for each in due}
            self.deliveries = [each for each in self.deliveries if each.id not in gone]
            self.retired_until = max(self.retired_until, *(each.withdrawn for each in due))

    def tell(self, text: str, to: str | None = None) -> None:
        self.outbox.append(Notice(os.urandom(8).hex(), text, to))


class Records:
    """`root` is any directory of any worktree."""

    def __init__(self, root: Path) -> None:
        self.root = root
        common = common_dir(root)
        self.directory = common / "parley-lane"
        self.file = self.directory / "queue.json"
        self.folder = Folder(str(self.directory))
        name = common.parent.name if common.name == ".git" else common.stem
        # The hash tells apart repositories of one name.
        digest = hashlib.sha256(os.fsencode(common)).hexdigest()[:6]
        self.channel = f"lane-{re.sub('[^A-Za-z0-9_-]', '-', name)[:40].lower()}-{digest}"

    def read(self) -> Book:
        try:
            book = structure(json.loads(self.file.read_bytes()), Book)
        except FileNotFoundError:
            book = Book()
        except (ValueError, Mismatch) as error:
            raise ParleyError(
                "bad_records",
                f"{self.file} is damaged ({error}). Repair it, or move it away and submit again.",
            ) from None
        book.folder = self.folder
        return book

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._holding("queue.lock", _TIMEOUT, "The lane's records stay locked. Try again."):
            yield

    @contextmanager
    def editing(self) -> Iterator[Book]:
        """The book under its lock, saved unless the block raises."""
        with self.locked():
            book = self.read()
            yield book
            self.save(book)

    def save(self, book: Book) -> None:
        """Durably, under the lock. An unchanged book is left alone, so as to wake no watcher."""
        book.retire()
        data = json.dumps(attrs.asdict(book, filter=lambda field, _: field.init)).encode()
        if self.folder.read(self.file.name) != data:
            self.folder.replace(self.file.name, data, durably=True)

    @contextmanager
    def lane(self) -> Iterator[None]:
        """Be the one who may move main."""
        with self._holding("land.lock", _PROBE, "Another `parley lane land` holds the lane."):
            yield

    @contextmanager
    def releasing(self) -> Iterator[None]:
        with self._holding("release.lock", 0, "Another `parley lane release` is running."):
            yield

    def is_landing(self) -> bool:
        return Lock(self.folder, "land.lock").is_taken()

    @contextmanager
    def _holding(self, name: str, timeout: float, refusal: str) -> Iterator[None]:
        lock = Lock(self.folder, name)
        try:
            taken = lock.acquire(timeout)
        except OSError as error:
            if error.errno not in (errno.EROFS, errno.EACCES, errno.EPERM):
                raise
            raise ParleyError(
                "read_only",
                f"The lane's records are in {self.directory.parent}, which is read-only here. "
                "If a sandbox guards it, allow writing there or run this outside the sandbox.",
            ) from None
        if not taken:
            raise ParleyError("busy", refusal)
        try:
            yield
        finally:
            lock.release()
