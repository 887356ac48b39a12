"""One read by a face that writes the messages out: the `recv` command, or the MCP tool.

The messages count as read only once they are written, and only as far as a harness would pass
them on whole. The face takes each page, writes it, and then calls `record`.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from parley_client.api.session import Session
from parley_client.operations.paging import Bounds, size_of
from parley_client.operations.read_positions import Missed
from parley_client.operations.receiving import Received, Recorded, recv_record
from parley_client.store.roster import NEVER
from parley_client.text.command_lines import SHOWN_WHOLE


class _Stretch(NamedTuple):
    """The role's mail past `after` up to `end`."""

    after: int
    end: int
    remaining: int | None
    """How much followed it when we looked. None if the rest was printed, but stays unread."""


class Reading:
    def __init__(
        self,
        session: Session,
        last_seen: int | None,
        *,
        for_a_model: bool,
        skip_unread: bool = False,
    ) -> None:
        """`for_a_model` says that a harness may cut the output on its way."""
        self._session = session
        self._last_seen = last_seen
        self._room = SHOWN_WHOLE if for_a_model else None
        self._skip_unread = skip_unread
        self._waited = False
        self._unrecorded: list[_Stretch] = []
        self.can_be_woken = False
        self.missed: Missed | None = None
        self.overflow: Missed | None = None
        """What lies past the output that a harness passes on whole. It stays unread."""
        self.last_printed = 0
        self.remaining = 0
        self.recorded = True

    @property
    def checkpoint(self) -> int:
        """It never passes mail that stays unread."""
        gaps = (self.missed, self.overflow) if self.can_be_woken else ()
        return min(
            [self.last_printed or self._last_seen or 0, *(gap["first"] - 1 for gap in gaps if gap)]
        )

    def check(self) -> None:
        """Record `last_seen` alone, and learn what it passes over."""
        if self._last_seen:
            self._call()

    def receive(self, bounds: Bounds) -> Iterator[Received]:
        pages = self._session.receive(self._last_seen or 0, bounds, record=False)
        return map(self._note, pages)

    def wait(
        self,
        timeout: float | None,
        bounds: Bounds,
        check_cancelled: Callable[[], None] | None = None,
        **conditions: Any,
    ) -> Iterator[Received]:
        """Call `check` first, or the role is given notices of what it has read."""
        self._waited = True
        pages = self._session.wait(
            self._last_seen,
            timeout,
            bounds,
            check_cancelled=check_cancelled,
            record=False,
            **conditions,
        )
        return map(self._note, pages)

    def record(self) -> None:
        """The pages taken so far have been written out."""
        while self._unrecorded:
            after, end, expected = self._unrecorded.pop(0)
            now = self._call(after, end)
            if expected is None or self._unrecorded:
                continue
            self.remaining = now["remaining"]
            # A send since our look found the notice that we have just answered, and made none.
            if self.can_be_woken and not self._waited and now["remaining"] > expected:
                self._session.wake_for(now["lastSeq"])

    def _note(self, page: Received) -> Received:
        self.can_be_woken, self.remaining = page["wake"] != NEVER, page["remaining"]
        was_whole = self.overflow is None
        for message in page["messages"]:
            self.last_printed = message["seq"]
            if self.overflow:
                self.overflow["count"] += 1
            elif self.can_be_woken and self._room is not None:
                self._room -= size_of(message)
                if self._room < 0 and message["seq"] not in page["replayedSeqs"]:
                    self.overflow = {"first": message["seq"], "count": 1}
        if self.overflow is None:
            self._unrecorded.append(_Stretch(page["after"], page["end"], page["remaining"]))
        elif was_whole:
            self._unrecorded.append(_Stretch(page["after"], self.overflow["first"] - 1, None))
        return page

    def _call(self, after: int = 0, end: int = 0) -> Recorded:
        session = self._session
        now = session.router.call(
            recv_record,
            channel=session.channel,
            role=session.role,
            sid=session.sid,
            last_seen=self._last_seen or 0,
            after=after,
            end=end,
            waited=self._waited,
            skip_unread=self._skip_unread,
        )
        self.missed, self.recorded = self.missed or now["missed"], now["recorded"]
        self.can_be_woken = now["wake"] != NEVER
        return now
