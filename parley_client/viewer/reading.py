"""The part of a channel that is on show. Its cost does not grow with the channel."""

from contextlib import suppress

import attrs

from parley_client.api.paging import log_pages
from parley_client.errors import ParleyError
from parley_client.operations.history import messages_log, messages_show
from parley_client.store.channel import perform
from parley_client.store.home import Store
from parley_client.store.records import Message
from parley_client.transport.router import AnyRouter

# Messages on each side of the centre: several screens, and quick to wrap.
_REACH = 60
PAST_ANY_SEQ = 2**62


@attrs.frozen
class Window:
    messages: list[Message] = attrs.Factory(list)
    newer: int = 0
    """How many seqs lie past it."""
    requests: dict[int, Message] = attrs.Factory(dict)
    """What its messages answer, wherever that is."""
    answers: dict[int, list[Message]] = attrs.Factory(dict)


def said(message: Message) -> str:
    """The body, without the prefix that makes it an acknowledgement."""
    return message["text"].partition("] ")[2] if "ack" in message else message["text"]


def fingerprint(router: AnyRouter, channel: str) -> object:
    """Changes with the messages, and fetches none. Of a store elsewhere, it is their number."""
    if router.store is not None:
        return perform(Store.fingerprint, router.store, {"channel": channel})
    return router.call(messages_log, channel=channel, after=PAST_ANY_SEQ)["earlier"]


def read_window(router: AnyRouter, channel: str, centre: int | None) -> Window:
    """Around a seq, or else the end."""
    messages, newer = _stretch(router, channel, _REACH, before=centre), 0
    if centre is not None:
        after = messages[-1]["seq"] if messages else 0
        messages += _stretch(router, channel, 2 * _REACH - len(messages), after=after)
    if centre is not None and messages:
        for last in router.call(messages_log, channel=channel, limit=1)["messages"]:
            newer = max(0, last["seq"] - messages[-1]["seq"])

    answers: dict[int, list[Message]] = {}
    for message in messages:
        if "replyTo" in message:
            answers.setdefault(message["replyTo"], []).append(message)
    requests = {each["seq"]: each for each in messages if each["seq"] in answers}
    for seq in answers.keys() - requests.keys():
        with suppress(ParleyError):  # Dropped.
            requests[seq] = router.call(messages_show, channel=channel, seq=seq)
    return Window(messages, newer, requests, answers)


def _stretch(router: AnyRouter, channel: str, limit: int, **bounds: int | None) -> list[Message]:
    pages = log_pages(router, channel, limit, **bounds)
    return [message for page in pages for message in page["messages"]]
