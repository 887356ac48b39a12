"""The public functions that look across a store's channels. None moves a read position."""

import os
from contextlib import closing

from parley_client.api import arguments, presence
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
    return open_router(arguments.path("home", home), lasting=True)


def channels(*, home: Home = None) -> list[ChannelSummary]:
    """Every channel of the store, by name.

    Args:
        home: The store's directory. By default PARLEY_HOME, or else `~/.parley`.
    """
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
    """A channel's messages as Markdown. Empty if it has none.

    Args:
        channel: The channel's name.
        home: The store's directory. By default PARLEY_HOME, or else `~/.parley`.
    """
    arguments.text("channel", channel)
    with closing(router_for(home)) as router:
        pages = log_pages(router, channel, 0)
        sections = [markdown.section(each) for page in pages for each in page["messages"]]
    return "\n\n".join([markdown.title(channel), *sections]) + "\n" if sections else ""


def inbox(*, sid: str | None = None, home: Home = None) -> list[Mailbox]:
    """The roles that a session holds, with their unread counts.

    Args:
        sid: The session's id. By default that of the agent's session in which this program runs.
        home: The store's directory. By default PARLEY_HOME, or else `~/.parley`.
    """
    arguments.optional_text("sid", sid)
    with closing(router_for(home)) as router:
        sid = presence.own_sid(router, sid)
        if sid is None:
            raise ParleyError("no_session", "This process has no session id. Give `sid`.")
        return [
            Mailbox(
                channel=b["channel"], role=b["role"], unread=b["unread"], last_seen=b["lastSeen"]
            )
            for b in router.call(inbox_operation.inbox, sid=sid)["roles"]
        ]


def search(
    text: str, channel: str | None = None, *, limit: int = SEARCH_LIMIT, home: Home = None
) -> list[Message]:
    """The messages that hold `text` in any letter case, newest first.

    Args:
        text: Plain text, of 1 to 1,000 characters.
        channel: Search only this channel. By default all.
        limit: Return at most this many. 0 is no limit.
        home: The store's directory. By default PARLEY_HOME, or else `~/.parley`.
    """
    text, channel = arguments.text("text", text), arguments.optional_text("channel", channel)
    limit = arguments.limit(limit)
    with closing(router_for(home)) as router:
        pages = search_pages(router, text, channel, limit)
        return [as_message(hit["channel"], hit) for page in pages for hit in page["messages"]]
