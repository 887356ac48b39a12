"""What a roster's events mean. No I/O.

How it works. Events are applied in order, and the last claim of a role wins. `Holders` keeps only
who holds each role now, which is all that most calls ask. `History` also keeps who held it before.

A claim with `previousSid` is the same session under a new id. While replaying, it is a `_Link`
that points to the claim before it, and the ids are gathered only for the claims that are asked for.
A set of ids in every claim would grow with the square of their number.
"""

from typing import NamedTuple

from parley_client.store import records
from parley_client.store.envelopes import Envelope
from parley_client.store.names import is_name
from parley_client.store.records import Record

NEVER = "never"
OWN_WAKE = "parleyWake"
# The person's role, which can always be addressed.
HUMAN = "human"
VIEWER_SID = "parley-watch"
# The viewer's, and that of a shell in which the role stands in for a session id.
PERSON_SIDS = (VIEWER_SID, HUMAN)
# A hand-over's note bears this sid, so that no holder of the role takes it for its own message.
HANDOFF_SID = "parley-handoff"
# The key of a removal that was a hand-over. It holds the note's seq.
NOTE = "handoff"


class Claim(NamedTuple):
    role: str
    sid: str
    wake: str
    ts: str
    sids: frozenset[str]
    """This session's id and those it had before, following `previousSid`."""
    since: str
    """When the first of those ids claimed the role."""
    pid: int | None
    """The harness's, in a claim that the .NET tool made."""

    @property
    def joined(self) -> bool:
        """False only for `UNJOINED_PERSON`."""
        return bool(self.sids)

    def sent(self, envelope: Envelope) -> bool:
        """Both must match: subagents share a session id, and sessions succeed to a role.

        The person is the same one in every session.
        """
        return envelope.sender == self.role and (envelope.sid in self.sids or self.role == HUMAN)

    def receives(self, envelope: Envelope) -> bool:
        if not self.sids:
            return self.is_named_in(envelope)
        return envelope.reaches(self.role) and not self.sent(envelope)

    def is_named_in(self, envelope: Envelope) -> bool:
        """Like `receives`, without broadcasts."""
        return self.role in envelope.to and not self.sent(envelope)


# Stands for the person while nobody holds their role. It is in no roster, and gets no broadcasts.
UNJOINED_PERSON = Claim(HUMAN, HUMAN, NEVER, "", frozenset(), "", None)


class _Link:
    # No NamedTuple: that would compile the quoted annotation, which is a twentieth of a `send`.
    def __init__(self, claim: Claim, before: "_Link | None") -> None:
        self.claim = claim
        """Its `sids` lack those of the links before it."""
        self.before = before

    def whole(self) -> Claim:
        if self.before is None:
            return self.claim
        sids: set[str] = set()
        link: _Link | None = self
        while link:
            sids |= link.claim.sids
            link = link.before
        return self.claim._replace(sids=frozenset(sids))


class NeedsHistory(Exception):
    """A claim follows an id that does not hold the role, so `Holders` cannot tell what it had."""


class Holders:
    def __init__(self) -> None:
        self.owner: str | None = None
        self.lines = 0
        self.damaged_lines: list[int] = []
        self._held: dict[str, _Link] = {}

    def members(self) -> dict[str, Claim]:
        return {role: link.whole() for role, link in self._held.items()}

    def add_line(self, line: bytes) -> None:
        self.lines += 1
        event = records.decode_object(line)
        if event and is_name(event.get("role")) and is_name(event.get("sid")):
            self.apply(event)
        elif line.strip():
            self.damaged_lines.append(self.lines)

    def apply(self, event: Record) -> None:
        role, sid = event["role"], event["sid"]
        if event.get("kind") == "remove":
            if role in self._held and self._held[role].claim.sid == sid:
                self._vacate(role, event)
            return
        ts, previous, pid = event.get("ts"), event.get("previousSid"), event.get("claudePid")
        wake = event.get(OWN_WAKE) or event.get("wake")
        wake = wake.lower() if is_name(wake) else NEVER
        ts = ts if isinstance(ts, str) else ""
        pid = pid if type(pid) is int else None
        sids, before = [sid], None
        if is_name(previous):
            sids, before = [sid, previous], self._last_link(role, previous)
        since = before.claim.since if before else ts
        self.seat(Claim(role, sid, wake, ts, frozenset(sids), since, pid), before)

    def seat(self, claim: Claim, before: _Link | None = None) -> None:
        self.owner = self.owner or claim.role
        self._held.pop(claim.role, None)
        self._held[claim.role] = _Link(claim, before)

    def _vacate(self, role: str, event: Record) -> None:
        del self._held[role]

    def _last_link(self, role: str, sid: str) -> _Link | None:
        if role in self._held and self._held[role].claim.sid == sid:
            return self._held[role]
        raise NeedsHistory


class History(Holders):
    def __init__(self) -> None:
        super().__init__()
        self.removals: dict[str, Record] = {}
        self.replaced: dict[tuple[str, str], Record | None] = {}
        """The role and sid of claims that were handed over, with that event, or taken over."""
        self._by_role: dict[str, _Link] = {}
        self._by_session: dict[tuple[str, str], _Link] = {}

    def roles(self) -> list[str]:
        return list(self._by_role)

    def latest(self, role: str, sid: str | None) -> Claim | None:
        link = self._by_role.get(role) if sid is None else self._last_link(role, sid)
        return link.whole() if link else None

    def seat(self, claim: Claim, before: _Link | None = None) -> None:
        if (held := self._held.get(claim.role)) and held.claim.sid not in claim.sids:
            self.replaced[claim.role, held.claim.sid] = None
        self.replaced.pop((claim.role, claim.sid), None)
        super().seat(claim, before)
        self._by_role[claim.role] = self._by_session[claim.role, claim.sid] = self._held[claim.role]
        self.removals.pop(claim.role, None)

    def _vacate(self, role: str, event: Record) -> None:
        super()._vacate(role, event)
        self.removals[role] = event
        if NOTE in event:
            self.replaced[role, event["sid"]] = event

    def _last_link(self, role: str, sid: str) -> _Link | None:
        return self._by_session.get((role, sid))
