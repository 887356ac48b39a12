"""Reading a stretch of a transcript, or a search's results, page by page."""

from collections.abc import Iterator
from typing import Any

from parley_client.operations.history import Log, messages_log
from parley_client.operations.searching import Found, messages_search
from parley_client.transport.router import AnyRouter


def log_pages(
    router: AnyRouter, channel: str, limit: int, after: int | None = None, **filters: Any
) -> Iterator[Log]:
    """The last `limit` messages, or the first after a seq, oldest first. 0 is no limit."""
    while True:
        page = router.call(messages_log, channel=channel, limit=limit, after=after, **filters)
        yield page
        if not page["more"] or len(page["messages"]) == limit:
            return
        after, limit = page["messages"][-1]["seq"], max(0, limit - len(page["messages"]))


def search_pages(router: AnyRouter, text: str, channel: str | None, limit: int) -> Iterator[Found]:
    """The newest `limit` matches, newest first. 0 is no limit."""
    before = None
    while True:
        page = router.call(messages_search, text=text, channel=channel, limit=limit, before=before)
        yield page
        if not page["more"] or len(page["messages"]) == limit:
            return
        before, limit = page["before"], max(0, limit - len(page["messages"]))
