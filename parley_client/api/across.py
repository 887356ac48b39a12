"""The public functions that look across a store's channels. None moves a read position."""

import os
from contextlib import closing

from parley_client.api import presence
from parley_client.api.paging import log_pages, search_pages
from parley_client.api.results import ChannelSummary, Mailbox, Message, as_message
from parley_client.errors import ParleyError
from parley_client.operations import inbox as inbox_operation
from parley_client.operations.channels import channels_list
from parley_client.operations.searching import SEARCH_LIMIT
from parley_client.text import markdown
from parley_client.transport.router import AnyRouter, open_router

Home = str | os.PathLike[str] | None


def router_for(home: Home) -> AnyRouter:
    return open_router(None if home is None else os.fspath(home), lasting=True)


def checked_limit(limit: int) -> int:
    if limit < 0:
        raise ParleyError("usage", "A limit cannot be negative. 0 is no limit.")
    return limit


def channels(*, home: Home = None) -> list[ChannelSummary]:
    with closing(router_for(home)) as router:
        return [
            ChannelSummary(
                name=each["channel"],
                message_count=each["messageCount"],
                last_seq=each["lastSeq"],
                last_activity=each["lastActivity"],
                unread=each["unread"],
            )
            for each in router.call(channels_list)["channels"]
        ]


def export(channel: str, *, home: Home = None) -> str:
    """The transcript as Markdown. Empty if it has no messages."""
    with closing(router_for(home)) as router:
        pages = log_pages(router, channel, 0)
        sections = [markdown.section(each) for page in pages for each in page["messages"]]
    return "\n\n".join([markdown.title(channel), *sections]) + "\n" if sections else ""


def inbox(*, sid: str | None = None, home: Home = None) -> list[Mailbox]:
    """The roles that a session holds, with their unread counts."""
    with closing(router_for(home)) as router:
        sid = presence.own_sid(router, sid)
        if sid is None:
            raise ParleyError("no_session", "This process has no session id. Give sid=.")
        return [
            Mailbox(
                channel=b["channel"], role=b["role"], unread=b["unread"], last_seen=b["lastSeen"]
            )
            for b in router.call(inbox_operation.inbox, sid=sid)["roles"]
        ]


def search(
    text: str, channel: str | None = None, *, limit: int = SEARCH_LIMIT, home: Home = None
) -> list[Message]:
    """The messages that hold `text` in any letter case, newest first. A limit of 0 is none."""
    checked_limit(limit)
    with closing(router_for(home)) as router:
        pages = search_pages(router, text, channel, limit)
        return [as_message(hit["channel"], hit) for page in pages for hit in page["messages"]]
