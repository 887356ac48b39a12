"""Reading the messages that are addressed to a role.

A program that is handed the result has it, so by default a read records itself. A face that must
still write the messages somewhere passes `record=False`, and calls `recv_record` once they are out.
"""

from contextlib import suppress
from typing import TypedDict

from parley_client.errors import ParleyError
from parley_client.operations import read_positions
from parley_client.operations.paging import Bounds, fit, take_page
from parley_client.operations.read_positions import Missed
from parley_client.store.channel import ChannelFiles, addressed_to, open_channel
from parley_client.store.home import Store
from parley_client.store.names import check_name
from parley_client.store.records import Message
from parley_client.store.roster import HUMAN, NEVER, Claim


class Received(TypedDict):
    messages: list[Message]
    more: bool
    remaining: int
    """How many messages for the role follow this page."""
    replayed: int
    """How many of the messages had been shown to this role before."""
    replayedSeqs: list[int]
    wake: str
    recorded: bool
    damagedLines: list[int]
    after: int
    end: int
    """The page holds all the role's mail from just past `after` to `end`."""
    missed: Missed | None
    """Mail up to `last_seen` that the role was never shown. Only known to a read that records."""


class Recorded(TypedDict):
    recorded: bool
    """False if the store could not take it."""
    missed: Missed | None
    remaining: int
    """How many messages for the role follow `end` by now."""
    lastSeq: int
    wake: str


def recv(
    store: Store,
    *,
    channel: str,
    role: str,
    sid: str,
    last_seen: int,
    limit: int = 0,
    max_chars: int = 0,
    max_bytes: int = 0,
    offset: int = 0,
    skip_unread: bool = False,
    record: bool = True,
) -> Received:
    """One page, within the `Bounds`."""
    bounds = Bounds(limit, max_chars, max_bytes, offset)
    bounds.check()
    with open_channel(store, channel, "note" if record else "read") as files:
        claim = _reader(files, role, sid, last_seen)
        page = _page(files, claim, last_seen, bounds)
        if record:
            gap = _record(files, claim, last_seen, last_seen, page["end"], True, skip_unread)
            page |= {"missed": gap, "recorded": files.locked}
        return page


def recv_wait(
    store: Store,
    *,
    channel: str,
    role: str,
    sid: str,
    last_seen: int | None = None,
    newer_than: int = 0,
    start: int | None = None,
    sender: str | None = None,
    reply_to: int | None = None,
    limit: int = 0,
    max_chars: int = 0,
    max_bytes: int = 0,
    skip_unread: bool = False,
    record: bool = True,
) -> Received | None:
    """Wait for a message after both `last_seen` and `newer_than`.

    The result begins after `start`, or else `last_seen`, or else what the role was last shown. It
    does not count as read: a harness may have moved the waiting command to the background.

    With `sender`, only that role's message ends the wait, and with `reply_to` only a reply to that
    seq. The result still holds the others, so that its last seq is a true checkpoint.
    """
    bounds = Bounds(limit, max_chars, max_bytes)
    bounds.check()
    if sender is not None:
        check_name("sender", sender)
    seen = last_seen or 0

    def look(files: ChannelFiles) -> tuple[Claim, int, bool]:
        claim = _reader(files, role, sid, seen)
        known = last_seen if start is None else start
        after = min(files.positions.of(claim).shown, newer_than) if known is None else known
        if reply_to is not None:
            files.position_of(reply_to, dropped_too=True)
        mine = addressed_to(claim)
        awaited = files.transcript.select(
            lambda envelope: mine(envelope) and sender in (None, envelope.sender),
            max(after, newer_than, reply_to or 0),
        )
        if reply_to is not None:  # An acknowledgement only promises the reply.
            awaited = (m for m in awaited if m.get("replyTo") == reply_to and "ack" not in m)
        return claim, after, any(awaited)

    # Most looks find nothing, and those should not queue for the lock.
    with open_channel(store, channel) as files:
        claim, after, ready = look(files)
        if not record:
            return _page(files, claim, after, bounds) if ready else None
        if not ready and files.positions.of(claim).read >= seen:
            return None
    with open_channel(store, channel, "note") as files:
        claim, after, ready = look(files)
        if not ready:
            read_positions.record_last_seen(files, claim, seen, skip_unread=skip_unread)
            return None
        page = _page(files, claim, after, bounds)
        gap = _record(files, claim, seen, after, page["end"], False, skip_unread)
        return page | {"missed": gap, "recorded": files.locked}


def recv_record(
    store: Store,
    *,
    channel: str,
    role: str,
    sid: str,
    last_seen: int,
    after: int = 0,
    end: int = 0,
    waited: bool = False,
    skip_unread: bool = False,
) -> Recorded:
    """Record `last_seen`, and that the mail past `after` up to `end` has been written out."""
    with open_channel(store, channel, "note") as files:
        claim = _reader(files, role, sid, last_seen)
        end = min(end, files.transcript.last_seq)
        return {
            "missed": _record(files, claim, last_seen, after, end, not waited, skip_unread),
            "recorded": files.locked,
            "remaining": files.transcript.count(addressed_to(claim), max(end, after, last_seen)),
            "lastSeq": files.transcript.last_seq,
            "wake": claim.wake,
        }


def _reader(files: ChannelFiles, role: str, sid: str, last_seen: int) -> Claim:
    claim = files.roster.require(role, sid)
    read_positions.check_last_seen(files, last_seen)
    return claim


def _page(files: ChannelFiles, claim: Claim, after: int, bounds: Bounds) -> Received:
    page, more = take_page(files.transcript.select(addressed_to(claim), after), bounds.limit)
    messages = fit(page, bounds)
    more = more or len(messages) < len(page)
    # To the end if all is shown, so that a notice about a dropped message is answered too.
    end = messages[-1]["seq"] if more else max(after, files.transcript.last_seq)
    position = files.positions.of(claim)
    replayed = [each["seq"] for each in messages if position.was_shown(each["seq"])]
    return {
        "messages": messages,
        "more": more,
        "remaining": files.transcript.count(addressed_to(claim), end) if more else 0,
        "replayed": len(replayed),
        "replayedSeqs": replayed,
        "wake": claim.wake,
        "recorded": False,
        "damagedLines": files.transcript.damaged_lines(after),
        "after": after,
        "end": end,
        "missed": None,
    }


def _record(
    files: ChannelFiles,
    claim: Claim,
    last_seen: int,
    after: int,
    end: int,
    is_read: bool,
    skip_unread: bool,
) -> Missed | None:
    gap = read_positions.record_last_seen(files, claim, last_seen, skip_unread=skip_unread)
    is_person = claim.role == HUMAN and claim.wake == NEVER
    read_positions.record_shown(files, claim, after, end, is_read=is_read or is_person)
    had_mail = files.transcript.count(addressed_to(claim), after) if end > after else 0
    if had_mail and files.locked and claim.joined:
        with suppress(OSError, ParleyError):
            files.positions.advance_cursor(claim.sid, min(end, files.positions.of(claim).shown))
    return gap
