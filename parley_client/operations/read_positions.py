"""What counts as read. Only what reached the reader does, and in doubt mail is unread.

A role has two positions (`store.positions.Position`). All its mail up to `shown` has been handed
to it, and all up to `read` is known to have arrived. Neither jumps over a message.

- A `recv` that does not wait moves both over what it showed.
- A wait moves only `shown`: its harness may have put it in the background.
- A reader's `last_seen` moves `read`, but only over what was shown. Mail below `last_seen` that
  was never shown is *missed*, and stays unread. It is passed over only on request, or for a role
  that cannot be woken, to which its being unread would make no difference.
- The person's mail is read once it is printed, also by a wait, and is never passed over unasked.
"""

import time
from contextlib import suppress
from typing import TypedDict

from parley_client.errors import ParleyError
from parley_client.store.channel import ChannelFiles, addressed_to
from parley_client.store.positions import Position
from parley_client.store.roster import HUMAN, NEVER, Claim


class Missed(TypedDict):
    first: int
    """The seq of the oldest."""
    count: int


def check_last_seen(files: ChannelFiles, last_seen: int) -> None:
    if last_seen < 0:
        raise ParleyError("bad_last_seen", "`last_seen` cannot be negative. Use 0 for none.")
    if last_seen > files.transcript.last_seq and last_seen > (highest := files.highest_seq()):
        raise ParleyError(
            "bad_last_seen",
            f"`last_seen` {last_seen} is past the end of {files.name} (#{highest}). Pass the "
            "highest seq that you have seen, or 0.",
        )


def _mail_between(files: ChannelFiles, claim: Claim, after: int, end: int) -> Missed | None:
    if end <= after:
        return None
    index = files.transcript.index
    start, stop, wanted = (
        index.position_after(after),
        index.position_after(end),
        addressed_to(claim),
    )
    first = next(index.find(wanted, start, stop=stop), None)
    if first is None:
        return None
    return {
        "first": index.entry(first)[0],
        "count": index.count(wanted, start) - index.count(wanted, stop),
    }


def record_last_seen(
    files: ChannelFiles, claim: Claim, last_seen: int, *, skip_unread: bool = False
) -> Missed | None:
    """Take the reader's word that it has everything up to `last_seen`. Returns what it missed."""
    # A reader that cannot write has recorded none of its reads, so it cannot tell.
    if not files.locked:
        return None
    position = files.positions.of(claim)
    gap = None if skip_unread else _mail_between(files, claim, position.shown, last_seen)
    is_reminded = claim.wake != NEVER or claim.role == HUMAN
    read = gap["first"] - 1 if gap and is_reminded else last_seen
    if passed := _mail_between(files, claim, max(position.shown, position.reached), last_seen):
        if position.passed_end <= position.passed_after:
            position = position._replace(passed_after=passed["first"] - 1)
        position = position._replace(passed_end=max(position.passed_end, last_seen))
    position = position._replace(read=max(position.read, read), shown=max(position.shown, read))
    _save(files, claim, position)
    return gap


def record_shown(files: ChannelFiles, claim: Claim, after: int, end: int, *, is_read: bool) -> None:
    """The role's mail from just past `after` to `end` has been handed to it."""
    position = files.positions.of(claim)
    if end <= after:
        return
    if _mail_between(files, claim, position.shown, after):
        if is_read:
            _save(files, claim, position._replace(reached=max(position.reached, end)))
        return
    passed = position.passed_after
    if passed < min(end, position.passed_end) and not _mail_between(files, claim, passed, after):
        position = position._replace(passed_after=end)
    # Mail from before a forced join counts as shown only once it has been, in order.
    known = position.shown if position.shown < position.start else 0
    if end > position.shown:
        position = position._replace(shown=end, shown_at=time.time())
    if is_read:
        position = position._replace(read=max(position.read, end))
    if after <= max(position.inherited, known) and position.inherited < min(end, position.start):
        position = position._replace(inherited=min(end, position.start))
    _save(files, claim, position)


def _save(files: ChannelFiles, claim: Claim, position: Position) -> None:
    """A store that cannot take it still gives its messages."""
    if files.locked and position != files.positions.of(claim):
        with suppress(OSError):
            files.positions.put(claim, position)
