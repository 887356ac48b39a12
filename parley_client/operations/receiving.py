"""Reading the messages that are addressed to a role."""

from contextlib import suppress
from typing import TypedDict

from parley_client.errors import ParleyError
from parley_client.operations import read_positions
from parley_client.operations.paging import fit, take_page
from parley_client.store.channel import ChannelFiles, addressed_to, open_channel
from parley_client.store.home import Store
from parley_client.store.names import check_name
from parley_client.store.records import Message
from parley_client.store.roster import Claim


class Received(TypedDict):
    messages: list[Message]
    more: bool
    remaining: int
    """How many messages for the role follow this page."""
    replayed: int
    """How many of the messages had been shown to this role before."""
    wake: str
    recorded: bool
    """False if the store could not record the read."""
    damagedLines: list[int]


def recv(
    store: Store,
    *,
    channel: str,
    role: str,
    sid: str,
    last_seen: int,
    limit: int = 0,
    max_chars: int = 0,
) -> Received:
    """One page, of at most `limit` messages and `max_chars` characters. 0 is no bound."""
    _check_bounds(limit, max_chars)
    with open_channel(store, channel, "note") as files:
        claim = files.roster.require(role, sid)
        read_positions.check_last_seen(files, last_seen)
        return _show(files, claim, last_seen, limit, max_chars, known=None)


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
    limit: int = 0,
    max_chars: int = 0,
) -> Received | None:
    """Wait for a message after both `last_seen` and `newer_than`.

    The result begins after `start`, or else `last_seen`, or else what the role was last shown. It
    does not count as read: a harness may have moved the waiting command to the background.

    With `sender`, only that role's message ends the wait. The result still holds the others, so
    that its last seq is a true checkpoint.
    """
    _check_bounds(limit, max_chars)
    if sender is not None:
        check_name("sender", sender)
    read = last_seen or 0

    def look(files: ChannelFiles) -> tuple[Claim, int, bool]:
        claim = files.roster.require(role, sid)
        read_positions.check_last_seen(files, read)
        known = last_seen if start is None else start
        after = min(files.positions.of(claim).shown, newer_than) if known is None else known
        mine = addressed_to(claim)
        awaited = files.transcript.select(
            lambda envelope: mine(envelope) and sender in (None, envelope.sender),
            max(after, newer_than),
        )
        return claim, after, any(awaited)

    # Most looks find nothing, and those should not queue for the lock.
    with open_channel(store, channel) as files:
        claim, _, ready = look(files)
        if not ready and files.positions.of(claim).read >= read:
            return None
    with open_channel(store, channel, "note") as files:
        claim, after, ready = look(files)
        if ready:
            return _show(files, claim, after, limit, max_chars, known=read)
        read_positions.record(files, claim, read=read)
        return None


def _check_bounds(limit: int, max_chars: int) -> None:
    if limit < 0 or max_chars < 0:
        raise ParleyError("usage", "`limit` and `max_chars` cannot be negative. 0 is no limit.")


def _show(
    files: ChannelFiles, claim: Claim, after: int, limit: int, max_chars: int, known: int | None
) -> Received:
    """One page. `known` is what counts as read; None means the page itself."""
    page, more = take_page(files.transcript.select(addressed_to(claim), after), limit)
    messages = fit(page, max_chars) if max_chars else page
    more = more or len(messages) < len(page)
    position = files.positions.of(claim)
    last = messages[-1]["seq"] if messages else 0
    # To the end if all is shown, so that a notice about a dropped message is answered too.
    end = last if more else max(after, files.transcript.last_seq)
    read = end if known is None else known
    read_positions.record(files, claim, read=read, shown=last, after=after)
    if messages and files.locked:
        with suppress(OSError, ParleyError):
            files.positions.advance_cursor(claim.sid, end)
    return {
        "messages": messages,
        "more": more,
        "remaining": files.transcript.count(addressed_to(claim), last) if more else 0,
        "replayed": sum(position.start < each["seq"] <= position.shown for each in messages),
        "wake": claim.wake,
        "recorded": files.locked,
        "damagedLines": files.transcript.damaged_lines(after),
    }
