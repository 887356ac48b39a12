"""Finding messages by their text. It needs no membership and moves no position."""

from heapq import merge
from typing import TypedDict, cast

from parley_client.errors import ParleyError
from parley_client.operations.paging import take_page
from parley_client.store import records
from parley_client.store.channel import open_channel
from parley_client.store.home import TRANSCRIPT, Store
from parley_client.store.records import Message
from parley_client.store.search import Search

SEARCH_LIMIT = 50
_MAX_TEXT = 1000  # Characters: several sentences, and a pasted file is a mistake.


class Hit(Message):
    channel: str


class Found(TypedDict):
    messages: list[Hit]
    """Newest first."""
    more: bool
    before: dict[str, int]
    """Pass it back for the next page."""
    unreadable: list[str]
    """The channels that could not be searched."""


def messages_search(
    store: Store,
    *,
    text: str,
    channel: str | None = None,
    limit: int = SEARCH_LIMIT,
    before: dict[str, int] | None = None,
) -> Found:
    """The newest messages whose body holds `text` in any letter case. A limit of 0 is none."""
    if not 0 < len(text) <= _MAX_TEXT or not records.is_unicode(text):
        raise ParleyError("usage", f"Give 1 to {_MAX_TEXT} characters of Unicode text to find.")
    search, before = Search(text), before or {}
    page: list[Message] = []
    more, unreadable = False, []
    for name in store.channel_names(TRANSCRIPT) if channel is None else [channel]:
        try:
            with open_channel(store, name) as files:
                found = search.newest_first(files.transcript, before.get(name))
                named = (cast(Hit, {"channel": name, **message}) for message in found)
                page, cut = take_page(merge(page, named, key=_time, reverse=True), limit)
                more |= cut
        except ParleyError:
            if channel is not None:
                raise
            unreadable.append(name)
    hits = cast(list[Hit], page)
    return {
        "messages": hits,
        "more": more,
        "before": before | {hit["channel"]: hit["seq"] for hit in hits},
        "unreadable": unreadable,
    }


def _time(message: Message) -> float:
    return records.epoch_seconds(message["ts"]) or 0.0
