"""Who holds which role: the roster file, replayed from its first line."""

import time
from typing import NamedTuple

from parley_client.errors import Fix, Fixable
from parley_client.store import records
from parley_client.store.envelopes import Envelope
from parley_client.store.folder import MAX_READ
from parley_client.store.home import ROSTER, Store
from parley_client.store.names import check_name, is_name
from parley_client.store.records import Record

NEVER = "never"

# Any other wake type breaks the .NET tool's `send`, so ours are stored under a key of our own.
_DOTNET_WAKES = ("codex", "claude", "pi", NEVER)
_OWN_WAKE = "parleyWake"

# File times move in ticks: under this many nanoseconds, or up to two seconds where they are whole.
_TICK = 20_000_000
_SECOND = 10**9


class Claim(NamedTuple):
    role: str
    sid: str
    wake: str
    ts: str
    sids: frozenset[str]
    """This session's id and those it had before, following `previousSid`."""
    since: str
    """When the first of those ids claimed the role."""
    pid: object
    """The harness's, in a claim that the .NET tool made."""

    def sent(self, envelope: Envelope) -> bool:
        """Both must match: subagents share a session id, and sessions succeed to a role."""
        return envelope.sender == self.role and envelope.sid in self.sids


class Roster:
    def __init__(self, store: Store, channel: str) -> None:
        self._store = store
        self.channel = check_name("channel", channel)
        self.owner: str | None = None
        self.members: dict[str, Claim] = {}
        """The roles held now, in the order of their latest claims."""
        self.claims: list[Claim] = []
        self.removals: dict[str, Record] = {}
        """For each vacant role, the event that vacated it."""
        self.damaged_lines: list[int] = []
        self._fingerprint = self._lasting_fingerprint()
        data = store.channels.read(channel + ROSTER, MAX_READ)
        records.refuse_utf16(data, channel + ROSTER)
        lines = data.removeprefix(records.BOM).splitlines()
        for number, line in enumerate(lines, 1):
            event = records.decode_object(line)
            if event and is_name(event.get("role")) and is_name(event.get("sid")):
                self._replay(event)
            elif line.strip():
                self.damaged_lines.append(number)

    def is_current(self) -> bool:
        known = self._fingerprint
        return bool(known and known == self._store.channels.fingerprint(self.channel + ROSTER))

    def _lasting_fingerprint(self) -> tuple[int, int, int] | None:
        """None if the file is so new that one made after a prune could look the same."""
        now = time.time_ns()
        found = self._store.channels.fingerprint(self.channel + ROSTER)
        tick = _TICK if found and found[2] % _SECOND else 2 * _SECOND
        return found if found and now - found[2] > tick else None

    def latest(self, role: str, sid: str | None = None) -> Claim | None:
        """The last claim of `role`, by `sid` if given, whether or not it still stands."""
        claims = reversed(self.claims)
        return next((c for c in claims if c.role == role and sid in (None, c.sid)), None)

    def require(self, role: str, sid: str) -> Claim:
        """The claim by which this session holds `role`."""
        claim = self.members.get(check_name("role", role))
        if claim and claim.sid == check_name("session id", sid):
            return claim
        seat: dict[str, str | int | bool] = {"channel": self.channel, "role": role}
        if (former := self.latest(role)) and former.wake == NEVER:
            seat["wake"] = NEVER
        if claim:
            raise Fixable(
                "role_taken",
                f"{role} on {self.channel} is held by another session ({claim.sid}).",
                Fix("Only if that session is gone:", seat | {"force": True}, "join"),
            )
        if role in self.removals:
            by = self.removals[role].get("byRole")
            how = f"was removed by {by} from" if is_name(by) and by != role else "has left"
            cause, lead = f"{role} {how} {self.channel}.", "To return:"
        else:
            cause, lead = f"{role} has not joined {self.channel}.", "Run:"
        raise Fixable("not_joined", cause, Fix(lead, seat, "join"))

    def claim(
        self, role: str, sid: str, wake: str, *, forced: bool = False, previous_sid: str = ""
    ) -> Claim:
        event: Record = {"role": role, "sid": sid, "wake": wake}
        if wake not in _DOTNET_WAKES:
            event |= {"wake": NEVER, _OWN_WAKE: wake}
        extras = {"forced": forced, "previousSid": previous_sid}
        self._append(event | {key: value for key, value in extras.items() if value})
        return self.members[role]

    def remove(self, claim: Claim, by: Claim) -> None:
        event = {"role": claim.role, "sid": claim.sid, "kind": "remove"}
        self._append(event | {"byRole": by.role, "bySid": by.sid})

    def confirm(self) -> None:
        """Before telling a repeat that its event is stored."""
        self._store.channels.confirm(self.channel + ROSTER)

    def _append(self, fields: Record) -> None:
        event = {"ts": records.timestamp(), **fields}
        self._store.channels.append_line(self.channel + ROSTER, records.encode(event) + b"\n")
        self._replay(event)

    def _replay(self, event: Record) -> None:
        role, sid = event["role"], event["sid"]
        if event.get("kind") == "remove":
            if role in self.members and self.members[role].sid == sid:
                del self.members[role]
                self.removals[role] = event
            return
        ts, previous = event.get("ts"), event.get("previousSid")
        wake = event.get(_OWN_WAKE) or event.get("wake")
        wake = wake.lower() if is_name(wake) else NEVER
        ts = ts if isinstance(ts, str) else ""
        sids, since = frozenset([sid]), ts
        if is_name(previous):
            before = self.latest(role, previous)
            sids, since = (sids | before.sids, before.since) if before else (sids | {previous}, ts)
        claim = Claim(role, sid, wake, ts, sids, since, event.get("claudePid"))
        self.owner = self.owner or role
        self.claims.append(claim)
        self.members.pop(role, None)
        self.members[role] = claim
        self.removals.pop(role, None)
