"""The tools that look back: `search` and `log`. They need no role and mark nothing as read."""

import json
import re
from collections.abc import Iterable
from typing import Any, ClassVar

import attrs

from parley_client.api.paging import log_pages
from parley_client.bridges.mcp.tool import LOOKS, MAX_CHARS, Context, optional, those_set, told
from parley_client.errors import ParleyError
from parley_client.operations.history import LOG_LIMIT, messages_show
from parley_client.operations.paging import Bounds, fit
from parley_client.operations.searching import messages_search
from parley_client.store.records import Message
from parley_client.text.command_lines import SHOWN_WHOLE
from parley_client.text.matching import spans

# Characters of each body in a list, so that one long message does not crowd out the others.
_IN_LOG = 1000
_IN_SEARCH = 400
_AHEAD_OF_MATCH = 100
# More messages than this never fit in a result.
_MOST = 100
_HOW_MANY = f"Default {LOG_LIMIT}; 0 for as many as fit"
# A cursor names, for each channel, the oldest match that has been shown.
_CURSOR_PART = re.compile(r"([\w-]+):([0-9]{1,18})")


@attrs.frozen
class Search:
    """Find earlier messages, such as an old decision, whoever they were for. Newest first. Marks
    nothing as read."""

    EFFECT: ClassVar = LOOKS

    text: str = attrs.field(
        metadata={"description": "A word or an exact phrase, in any letter case. Not a pattern"}
    )
    channel: str | None = optional(None, "Default: all channels")
    limit: int = optional(LOG_LIMIT, _HOW_MANY)
    cursor: str | None = optional(None, "For older matches, as the last result gave it")

    def run(self, context: Context) -> dict[str, Any]:
        before = self._before()
        found = context.router.call(
            messages_search,
            text=self.text,
            channel=self.channel,
            limit=_capped(self.limit),
            before=before,
        )
        hits = _those_that_fit(self._excerpt(each) for each in found["messages"])
        advice = []
        if any("cut" in each or "offset" in each for each in hits):
            advice.append("For the whole of an excerpt, log with its channel and seq.")
        if found["more"] or len(hits) < len(found["messages"]):
            before |= {each["channel"]: each["seq"] for each in hits}
            cursor = ",".join(f"{channel}:{seq}" for channel, seq in before.items())
            advice.append(f'For older matches, repeat this call with cursor "{cursor}".')
        if self.channel and not hits:
            advice += context.doubts_about(self.channel)
        return {"messages": hits} | those_set(
            unreadable=found["unreadable"], next="\n".join(advice)
        )

    def _before(self) -> dict[str, int]:
        before = {}
        for part in self.cursor.split(",") if self.cursor else ():
            if not (found := _CURSOR_PART.fullmatch(part)):
                raise ParleyError("usage", "Give `cursor` as a result gave it, or leave it out.")
            before[found[1]] = int(found[2])
        return before

    def _excerpt(self, hit: Message) -> dict[str, Any]:
        start, end = next(spans(hit["text"], self.text), (0, 0))
        offset = max(0, start - _AHEAD_OF_MATCH) if end > _IN_SEARCH else 0
        return _part(hit, _IN_SEARCH, offset)


@attrs.frozen
class Log:
    """Look at a channel's messages, whoever they were for: by default the latest, oldest first.
    Marks nothing as read, so take your own mail with recv when you can."""

    EFFECT: ClassVar = LOOKS

    channel: str
    before: int | None = optional(None, "The messages just before this seq")
    after: int | None = optional(None, "The messages just after this seq; 0 for the very first")
    sender: str | None = optional(None, "Only those from this role")
    to: str | None = optional(None, "Only those that reach this role")
    limit: int = optional(LOG_LIMIT, _HOW_MANY)
    seq: int | None = optional(None, "Only this message, in full")
    offset: int = optional(0, "With seq: characters to skip")

    def run(self, context: Context) -> dict[str, Any]:
        for name in ("before", "after", "offset"):
            if (getattr(self, name) or 0) < 0:
                raise ParleyError("usage", f"`{name}` cannot be negative.")
        if self.seq is not None:
            return self._one(context, self.seq)
        if self.offset:
            raise ParleyError("usage", "`offset` is a place in one message, so it needs `seq`.")
        return self._list(context)

    def _one(self, context: Context, seq: int) -> dict[str, Any]:
        message = context.router.call(messages_show, channel=self.channel, seq=seq)
        part = _part(message, MAX_CHARS, self.offset)
        rest = f"log with seq {seq} and offset {self.offset + len(part['text'])}"
        return {"messages": [part]} | those_set(
            next="cut" in part and f"#{seq} is cut. For more of it, {rest}."
        )

    def _list(self, context: Context) -> dict[str, Any]:
        filters = {"before": self.before, "sender": self.sender, "to": self.to}
        found: list[dict[str, Any]] = []
        damaged: set[int] = set()
        earlier = 0
        for page in log_pages(
            context.router, self.channel, _capped(self.limit), self.after, **filters
        ):
            earlier = earlier if found else page["earlier"]
            found += [_part(each, _IN_LOG) for each in page["messages"]]
            damaged.update(page["damagedLines"])
        advice = []
        if self.after is None:
            messages = _those_that_fit(reversed(found))[::-1]
            if messages and (earlier or len(messages) < len(found)):
                first = messages[0]["seq"]
                advice.append(f"For earlier messages, repeat this call with before {first}.")
        else:
            messages = _those_that_fit(found)
            if page["more"] or len(messages) < len(found):
                last = messages[-1]["seq"]
                advice.append(f"For later messages, repeat this call with after {last}.")
        if any("cut" in each for each in messages):
            advice.append("For the whole of a cut message, log with its seq.")
        if not messages:
            advice += context.doubts_about(self.channel)
        return {"messages": messages} | those_set(
            damagedLines=sorted(damaged)[-_MOST:], next="\n".join(advice)
        )


def _capped(limit: int) -> int:
    Bounds(limit).check()
    return min(limit or _MOST, _MOST)


def _part(message: Message, length: int, offset: int = 0) -> dict[str, Any]:
    [part] = fit([message], Bounds(max_chars=length, max_bytes=SHOWN_WHOLE, offset=offset))
    return told(part) | those_set(offset=offset)


def _those_that_fit(messages: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """The first, and as many more as a harness passes on whole."""
    kept: list[dict[str, Any]] = []
    size = 0
    for message in messages:
        size += len(json.dumps(message, ensure_ascii=False).encode("utf-8", "replace"))
        if kept and size > SHOWN_WHOLE:
            break
        kept.append(message)
    return kept
