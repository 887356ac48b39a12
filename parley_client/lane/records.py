"""The lane's records, in `parley-lane/` in the repository's common git directory.

`queue.json` holds the `Book`, and is replaced as a whole under a lock. What the channel must be
told is saved in the book's outbox with the change that it tells of, and `announce` sends it
afterwards, so a kill neither loses a message nor sends one for a change that was not made.

`history.jsonl` holds the deliveries that ended long ago, one per line, so that the queue's file
stays small. A line is added before its delivery leaves the queue. So after a kill, one that is torn
or doubled has lost nothing.

Each `release-TIME.json` is the receipt of one release run. Each record has a format version: see
`parley_client.record_formats`.
"""

import errno
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import attrs

from parley_client import Channel, record_formats
from parley_client.errors import ParleyError, without_fix
from parley_client.lane import audience, kept_tips, location
from parley_client.lane.location import ROLE
from parley_client.lane.queue import Delivery, Landing
from parley_client.repo.git import common_dir
from parley_client.store.folder import Folder
from parley_client.store.home import Store
from parley_client.store.lock import Lock
from parley_client.store.roster import Roster
from parley_client.structuring import Mismatch, structure
from parley_client.wake import excuses

# The longest holder is a landing, while it updates the files of the canonical checkout.
_TIMEOUT = 120.0
# Outlasts `is_landing`, which holds the lane's lock for an instant.
_PROBE = 0.2
# So many ended deliveries stay in the queue: more than `status` shows.
_KEPT = 30

_HISTORY = "history.jsonl"
# How the lines that we write there begin.
_CURRENT_LINE = record_formats.encode({}).removesuffix(b"}") + b","


def now() -> str:
    """Fine enough to put events in order."""
    return datetime.now(UTC).isoformat(timespec="microseconds")


@attrs.frozen
class Announcement:
    """A message for the repository's channel."""

    id: str
    text: str
    to: str | None = None
    """A role, or None for news, which is for everyone but a team's members."""
    concerns: str = ""
    """The producer who must have this news, also in a team."""
    review_of: list[str] = attrs.Factory(list)
    """The producers, if the news is that their delivery waits for a review."""
    submitter: str = ""
    """The producer who now waits for the lane."""


@attrs.frozen
class Retreat:
    """A move of main from `old` back to `new`, which drops the landings of these deliveries."""

    old: str
    new: str
    deliveries: list[int]


@attrs.define
class Book:
    deliveries: list[Delivery]
    """The open ones and the latest to end, by id. The others are retired to the history."""
    outbox: list[Announcement] = attrs.Factory(list)
    """Stored with the change that each tells of, and kept until the channel has it."""
    catch_ups: list[str] = attrs.Factory(list)
    """The lane's own gated merges of main with the remote."""
    retired_until: str = ""
    """The latest time at which a retired delivery was withdrawn."""
    retreat: Retreat | None = None
    """Stored just before main moves. After a kill, git tells whether it took place."""
    folder: Folder = attrs.field(init=False)

    def _retired(self, **having: str | int) -> list[Delivery]:
        retired, pushed = _read_history(self.folder, **having), self.last_pushed()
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
            found += reversed(self._retired(branch=branch))  # A requeued one has several lines.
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
        if due := _due(self.deliveries):
            _extend_history(self.folder, due)
            gone = {each.id for each in due}
            self.deliveries = [each for each in self.deliveries if each.id not in gone]
            self.retired_until = max(self.retired_until, *(each.withdrawn for each in due))

    def tell(
        self,
        text: str,
        to: str | None = None,
        *,
        concerns: str = "",
        review_of: Sequence[str] = (),
        submitter: str = "",
    ) -> None:
        key = os.urandom(8).hex()
        self.outbox.append(Announcement(key, text, to, concerns, [*review_of], submitter))


class Records:
    """`root` is any directory of any worktree."""

    def __init__(self, root: Path) -> None:
        self.root = root
        common = common_dir(root)
        self.directory = common / location.DIRECTORY
        self.file = self.directory / location.QUEUE
        self.folder = Folder(str(self.directory))
        name = common.parent.name if common.name == ".git" else common.stem
        # The hash tells apart repositories of one name.
        digest = hashlib.sha256(os.fsencode(common)).hexdigest()[:6]
        plain = re.sub("[^A-Za-z0-9_-]", "-", name)[:40].lower()
        self.channel = f"{location.CHANNEL_PREFIX}{plain}-{digest}"

    def read(self) -> Book:
        repair = "Repair it, or move it away and submit again."
        book = record_formats.load(self.file, Book, repair=repair) or Book([])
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
        """Durably, under the lock. An unchanged book is left alone, so as not to stir `land`."""
        kept_tips.update(self.root, book.deliveries)
        book.retire()
        data = record_formats.encode(attrs.asdict(book, filter=lambda field, _: field.init))
        if self.folder.read(self.file.name) != data:
            self.folder.replace(self.file.name, data, durably=True)

    def save_receipt(self, receipt: dict[str, Any]) -> dict[str, Any]:
        """Of a release run. Returns it with its time and its file."""
        at = datetime.now(UTC)
        file = self.directory / f"release-{at:%Y%m%dT%H%M%S.%f}.json"
        receipt = receipt | {"at": at.isoformat(), "receipt": str(file)}
        self.folder.replace(file.name, record_formats.encode(receipt), durably=True)
        return receipt

    def released_commits(self) -> set[str]:
        """The positions of main whose latest release passed."""
        latest = {}
        for file in sorted(self.directory.glob("release-*.json")):
            with suppress(ValueError, KeyError, TypeError):  # A damaged receipt proves nothing.
                data = record_formats.decode(file.read_bytes(), file)
                latest[data["commit"]] = data["release_verified"]
        return {commit for commit, verified in latest.items() if verified is True}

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
                "If a sandbox guards it, allow writing there or run this outside the sandbox. "
                "A team's member has the tools lane_submit and lane_review instead.",
            ) from None
        if not taken:
            raise ParleyError("busy", refusal)
        try:
            self._refuse_newer_formats()
            yield
        finally:
            lock.release()

    def _refuse_newer_formats(self) -> None:
        """Before any change, so that no command stops halfway, with main already moved."""
        for file in self.directory.glob("*.json"):
            with suppress(OSError, ValueError):  # Damage is for whoever needs that file to report.
                record_formats.decode(file.read_bytes(), file)


def announce(records: Records, warn: Callable[[str], None]) -> None:
    """Copies the outbox to the repository's channel. Nothing read from a channel decides anything.

    Each announcement is stored once, since it keeps its id. One that fails stays for the next call.
    """
    if not (outbox := records.read().outbox):
        return
    try:
        with Channel(records.channel, ROLE, sid=records.channel) as channel:
            channel.join(force=True)
            teams = audience.crews(records.folder)
            for each in outbox:
                _excuse(teams, each)
                _send(channel, records.channel, teams, each)
    except (ParleyError, OSError) as error:
        why = without_fix(error)
        warn(f"This is on record, but {records.channel} is behind until the next command: {why}")
        return
    with records.editing() as book:
        book.outbox = [each for each in book.outbox if each not in outbox]


def _send(channel: Channel, name: str, teams: list[audience.Crew], news: Announcement) -> None:
    text = news.text.encode("utf-8", "backslashreplace").decode()  # File names.
    to = [news.to] if news.to else []
    if teams and not to:
        members = [each for each in Roster(Store(None), name).members if each != ROLE]
        # With nobody to tell, it is only put on record.
        to = audience.recipients(teams, members, news.concerns, news.review_of) or [ROLE]
    try:
        channel.send(text, to=to, broadcast=not to, id=news.id)
    except ParleyError as error:
        if error.code != "id_conflict":  # It was stored before a kill, for the members of then.
            raise


def _excuse(teams: list[audience.Crew], news: Announcement) -> None:
    """A producer keeps its task until the landing, and has nothing to do meanwhile."""
    role = news.submitter or news.concerns or news.to
    for team in teams:
        if role in team.roles:
            excuses.give(Store(None), team.channel, role, waits=bool(news.submitter))


def _read_history(folder: Folder, **having: str | int) -> list[Delivery]:
    """All, or those with this `id` or `branch`, which are found without decoding the others."""
    marks = [f"{json.dumps(key)}: {json.dumps(value)},".encode() for key, value in having.items()]
    file, found = Path(folder.path, _HISTORY), []
    for line in folder.read(_HISTORY).split(b"\n"):
        is_wanted = all(mark in line for mark in marks)
        may_be_newer = b'"version"' in line and not line.startswith(_CURRENT_LINE)
        if is_wanted or may_be_newer:
            with suppress(ValueError, Mismatch):
                data = record_formats.decode(line, file)
                if is_wanted:
                    found.append(structure(data, Delivery, forbid_extra_keys=False))
    return found


def _extend_history(folder: Folder, deliveries: list[Delivery]) -> None:
    lines = (record_formats.encode(attrs.asdict(each)) + b"\n" for each in deliveries)
    folder.append_line(_HISTORY, b"".join(lines))


def _due(deliveries: list[Delivery]) -> list[Delivery]:
    """Those of the queue to retire now: many at a time, since that costs a write."""
    ended = [each for each in deliveries if not each.is_open]
    if len(ended) < 2 * _KEPT:
        return []
    ended.sort(key=lambda each: each.landing.at if each.landing else each.withdrawn)
    landed = [each for each in ended if each.landing]
    pushed = [each for each in landed if each.landing and each.landing.published]
    # These tell the next id, whether a push is owed, and whether the remote was rewound.
    needed = {each.id for each in (deliveries[-1], *landed[-1:], *pushed[-1:])}
    needed |= {d.id for d in ended if d.pull and (d.pull.is_open or d.pull.owes_gate)}
    return [each for each in ended[:-_KEPT] if each.id not in needed and not each.kept]
