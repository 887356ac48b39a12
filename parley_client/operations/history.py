"""Looking at a transcript. It needs no membership and moves no position."""

from bisect import bisect_left
from itertools import islice, takewhile
from typing import TypedDict

from parley_client.errors import ParleyError
from parley_client.operations.paging import take_page
from parley_client.store.channel import ChannelFiles, open_channel
from parley_client.store.home import Store
from parley_client.store.index import EnvelopeFilter
from parley_client.store.names import check_name
from parley_client.store.records import Message, epoch_seconds
from parley_client.store.transcript import Transcript
from parley_client.text import command_lines

LOG_LIMIT = 10
# A message with no readable time takes that of one just before it. Further back says little.
_TIME_LOOKBACK = 100


class Log(TypedDict):
    messages: list[Message]
    more: bool
    earlier: int
    """How many messages that pass the filters come before these."""
    damagedLines: list[int]


def messages_log(
    store: Store,
    *,
    channel: str,
    limit: int = LOG_LIMIT,
    after: int | None = None,
    before: int | None = None,
    sender: str | None = None,
    to: str | None = None,
    since: float | None = None,
) -> Log:
    """The last `limit` messages, or the first `limit` after a seq. 0 is no limit.

    The other parameters are filters: `before` is a seq, and `since` is in seconds since the epoch.
    """
    wanted = _between(sender, to)
    with open_channel(store, channel) as files:
        return _page(files, wanted, limit, after, before, since)


def messages_wait(
    store: Store,
    *,
    channel: str,
    after: int,
    after_ts: str | None = None,
    sender: str | None = None,
    to: str | None = None,
    since: float | None = None,
) -> Log | None:
    """Wait for messages after a seq, whoever they are for. `after_ts` is that seq's time."""
    wanted = _between(sender, to)
    with open_channel(store, channel) as files:
        # Waiting on would silently skip the messages that take these numbers again.
        is_past = after > files.transcript.last_seq and after > files.highest_seq()
        same_seq = after_ts and next(files.transcript.select(lambda _: True, after - 1), None)
        if is_past or (same_seq and same_seq["seq"] == after and same_seq["ts"] != after_ts):
            raise ParleyError(
                "no_such_message",
                f"#{after} is not in {channel}; it may have been pruned. "
                f"See: {command_lines.command('messages log', channel)}",
            )
        page = _page(files, wanted, 0, after, None, since)
        return page if page["messages"] else None


def messages_show(store: Store, *, channel: str, seq: int) -> Message:
    with open_channel(store, channel) as files:
        return files.transcript.at(files.position_of(seq))


def _between(sender: str | None, to: str | None) -> EnvelopeFilter:
    for role in (sender, to):
        if role is not None:
            check_name("role", role)
    return lambda envelope: (
        sender in (None, envelope.sender)
        and (to is None or to in envelope.to or (envelope.reaches(to) and envelope.sender != to))
    )


def _page(
    files: ChannelFiles,
    wanted: EnvelopeFilter,
    limit: int,
    after: int | None,
    before: int | None,
    since: float | None,
) -> Log:
    transcript, index = files.transcript, files.transcript.index
    floor = 0 if since is None else _last_seq_before(transcript, since)
    last = transcript.last_seq if before is None else before - 1
    if after is None and 0 < limit < len(index):
        newest = index.find(wanted, stop=index.position_after(last), reverse=True)
        hidden = next(islice(newest, limit, None), None)
        after = None if hidden is None else index.entry(hidden)[0]
    after = max(after or 0, floor)
    selected = takewhile(lambda message: message["seq"] <= last, transcript.select(wanted, after))
    messages, more = take_page(selected, limit)
    return {
        "messages": messages,
        "more": more,
        "earlier": transcript.count(wanted, floor) - transcript.count(wanted, after),
        "damagedLines": transcript.damaged_lines(after),
    }


def _last_seq_before(transcript: Transcript, moment: float) -> int:
    """Times rise with seqs, so a few lines tell."""

    def time_at(position: int) -> float:
        nearby = islice(range(position, -1, -1), _TIME_LOOKBACK)
        times = (epoch_seconds(transcript.at(each)["ts"]) for each in nearby)
        return next((time for time in times if time is not None), float("-inf"))

    older = bisect_left(range(len(transcript.index)), moment, key=time_at)
    return transcript.index.entry(older - 1)[0] if older else 0
