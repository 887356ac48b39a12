"""A role's unread mail as waking sees it, and the line that tells of it."""

import time
from collections.abc import Iterator
from itertools import islice, takewhile

from parley_client.store import records, sessions
from parley_client.store.channel import ChannelFiles, addressed_to
from parley_client.store.names import is_name
from parley_client.store.records import Message
from parley_client.store.roster import Claim
from parley_client.text import command_lines
from parley_client.text.lists import named
from parley_client.wake.policy import MAX_AGE, LastNotice, Mail

_SENDERS_NAMED = 3
# The newest messages, among which the senders are looked for.
_SENDERS_FROM = 100


def unread_mail(files: ChannelFiles, claim: Claim) -> Mail | None:
    """None if there is nothing to give notice of. A quiet message raises no notice."""
    position = files.positions.of(claim)
    oldest = time.time() - MAX_AGE
    unread = _mail_after(files, claim, position.read, newest_first=True)
    # What lies before a quiet message of yesterday is too old for a notice.
    recent = takewhile(lambda each: "quiet" not in each or _time(each) > oldest, unread)
    newest = next((each for each in recent if "quiet" not in each), None)
    if newest is None:
        return None
    later = _mail_after(files, claim, max(position.read, position.shown))
    unshown = next((each for each in later if "quiet" not in each), None)
    # Older mail that a reader has missed must not hold back the notice of new mail.
    answered = position.reached if newest["seq"] > position.reached else 0
    return Mail(
        read=max(position.read, answered),
        newest=newest["seq"],
        newest_at=_time(newest),
        unshown_at=unshown and _time(unshown),
        shown_at=position.shown_at,
        has_waiter=sessions.waiter_lock(files.store, files.name, claim.role).is_shared(),
    )


def _mail_after(
    files: ChannelFiles, claim: Claim, seq: int, *, newest_first: bool = False
) -> Iterator[Message]:
    """Most waiting tasks are left out. They are quiet, and there may be thousands to decode."""
    transcript, index = files.transcript, files.transcript.index
    waiting: set[int] | None = None
    for position in index.find(
        addressed_to(claim), index.position_after(seq), reverse=newest_first
    ):
        if waiting and position in waiting:
            continue
        number, record = transcript.record_at(position)
        if waiting is None and "task" in record and "quiet" in record:
            tasks = transcript.tasks.table().tasks.values()
            waiting = {index.position_after(each.seq - 1) for each in tasks if each.waits_for}
        if not records.is_dropped(record):  # Possible since the index was read.
            yield records.as_message(number, record)


def notice_text(files: ChannelFiles, claim: Claim, session: str, taken: LastNotice) -> str:
    """It must be enough for a model that has just lost all its context."""
    read = files.positions.of(claim).read
    seen = command_lines.Blank(f"<highest seq you have read here, or {read}>")
    recv = command_lines.recv(
        files.name, claim.role, None if claim.sid == session else claim.sid, seen
    )
    text = (
        f"[Parley #{taken.seq} pending · {files.name} · {claim.role}] {files.unread(claim)} unread "
        f"from {_senders(files, claim, read)}. Run now, without --wait: {recv}"
    )
    return f"{text} (attempt {taken.attempt})" if taken.attempt > 1 else text


def _senders(files: ChannelFiles, claim: Claim, read: int) -> str:
    index = files.transcript.index
    newest = index.find(addressed_to(claim), index.position_after(read), reverse=True)
    envelopes = map(index.envelope_at, islice(newest, _SENDERS_FROM))
    # From the store, and shown as our own words: only a valid name gets in.
    senders = (each and each.sender for each in envelopes)
    names = (each if each == records.PARLEY or is_name(each) else "?" for each in senders)
    return named(list(dict.fromkeys(names)), _SENDERS_NAMED)


def _time(message: Message) -> float:
    return records.epoch_seconds(message["ts"]) or 0
