"""Who holds which role: the roster file.

How it works. The file only grows, and a long-lived channel gathers thousands of lines that no
longer matter. So opening it starts from the holders that `roster_cache` saved, if they still fit,
and replays only the lines after those. A question about a claim that no longer stands, as a join
or a refusal asks, replays the whole file.
"""

import io
import time
from binascii import crc32

from parley_client.errors import Fix, Fixable, ParleyError
from parley_client.store import records, roster_cache
from parley_client.store.claims import (
    HANDOFF_SID,
    HUMAN,
    NEVER,
    NOTE,
    OWN_WAKE,
    PERSON_SIDS,
    UNJOINED_PERSON,
    VIEWER_SID,
    Claim,
    History,
    Holders,
    NeedsHistory,
)
from parley_client.store.folder import MAX_READ, read_at
from parley_client.store.home import ROSTER, Store
from parley_client.store.names import check_name, is_name
from parley_client.store.records import Record

__all__ = ["HANDOFF_SID", "HUMAN", "NEVER", "PERSON_SIDS", "VIEWER_SID", "Claim", "Roster"]

# Any other wake type breaks the .NET tool's `send`, so ours are stored under a key of our own.
_DOTNET_WAKES = ("codex", "claude", "pi", NEVER)

# The holders are saved once this many bytes follow the saved ones: under a millisecond's replay.
_MAX_LAG = 1 << 13
_HEAD = 32  # Bytes. They hold most of the first event's time.

# File times move in ticks: under this many nanoseconds, or up to two seconds where they are whole.
_TICK = 20_000_000
_SECOND = 10**9


class Roster:
    def __init__(self, store: Store, channel: str) -> None:
        self._store = store
        self.channel = check_name("channel", channel)
        store.check_spelling(channel)
        self._fingerprint = self._lasting_fingerprint()
        self._history: History | None = None
        data = self._read()
        self.identity = _identity(data)
        """Tells this roster from another of the same name. Empty while it has no content."""
        self._holders, start = Holders(), 0
        if len(data) >= _MAX_LAG:
            self._holders, start = roster_cache.load(store.state, channel, data)
        try:
            self._catch_up(data, start)
        except NeedsHistory:
            self._holders = History()
            self._catch_up(data, 0)
        self.members = self._holders.members()
        """The roles held now, in the order of their latest claims."""

    @property
    def owner(self) -> str | None:
        return self._holders.owner

    @property
    def person(self) -> Claim:
        """The claim that `human`'s mail goes by, whether or not anyone has joined as it."""
        return self.members.get(HUMAN, UNJOINED_PERSON)

    @property
    def damaged_lines(self) -> list[int]:
        return self._holders.damaged_lines

    @property
    def removals(self) -> dict[str, Record]:
        """For each vacant role, the event that vacated it."""
        return self._past().removals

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
        claim = self.members.get(role)
        return claim if claim and sid in (None, claim.sid) else self._past().latest(role, sid)

    def latest_of_each(self) -> list[Claim]:
        """The last claim of every role that was ever held."""
        return list(filter(None, map(self.latest, self._past().roles())))

    def require(self, role: str, sid: str) -> Claim:
        """The claim by which this session speaks and reads as `role`. The person needs no join."""
        if role != HUMAN:
            return self.held_by(role, sid)
        person = self.person
        if check_name("session id", sid) == person.sid and person.joined:
            return person
        if person.joined:
            if sid not in PERSON_SIDS:
                self.refuse_if_replaced(sid, role)
            return person._replace(wake=NEVER)  # Only its holder is woken.
        return person if any(self._store.fingerprint(self.channel)) else self.held_by(role, sid)

    def stands(self, claim: Claim) -> bool:
        """Whether the role's read position is this claim's to move."""
        current = self.person if claim.role == HUMAN else self.members.get(claim.role)
        return current is not None and (current.sid, current.ts) == (claim.sid, claim.ts)

    def about_replacement(self, role: str, sid: str) -> str | None:
        """What to tell this session, if its role was handed over or taken over."""
        replaced = self._past().replaced
        if (role, sid) not in replaced:
            return None
        event = replaced[role, sid]
        if event is None:
            how = "another session has taken it over"
        elif event.get("bySid") == sid:
            how = "you handed it over"
        else:
            by = event.get("byRole")
            how = f"{by if is_name(by) else 'someone'} handed it over"
        return (
            f"This session no longer holds {role} on {self.channel}: {how}. Its mail and tasks "
            "are its next holder's, so stop work on them. Do not join as it again unless your "
            "user tells you to."
        )

    def refuse_if_replaced(self, sid: str, role: str | None = None) -> None:
        """In `role`, or else in any. The error advises no command, which a model would run."""
        for lost, former in reversed(self._past().replaced):
            if former == sid and role in (None, lost):
                code = "role_taken" if lost in self.members else "not_joined"
                raise ParleyError(code, str(self.about_replacement(lost, sid)))

    def held_by(self, role: str, sid: str) -> Claim:
        """The claim by which this session holds `role`."""
        claim = self.members.get(check_name("role", role))
        if claim and claim.sid == check_name("session id", sid):
            return claim
        if claim and role == HUMAN and claim.sid in PERSON_SIDS and sid in PERSON_SIDS:
            return claim
        if claim or sid != role:  # The next plain shell to come has the same sid as the last.
            self.refuse_if_replaced(sid, role)
        seat: dict[str, str | int | bool] = {"channel": self.channel, "role": role}
        if (former := self.latest(role)) and former.wake == NEVER:
            seat["wake"] = NEVER
        if claim:
            raise Fixable(
                "role_taken",
                f"{role} on {self.channel} is held by another session ({claim.sid}).",
                Fix("Only if that session is gone:", seat | {"force": True}, "join"),
            )
        if NOTE in self.removals.get(role, {}):
            cause, lead = f"{role} on {self.channel} was handed over and is vacant.", "To take it:"
        elif role in self.removals:
            by = self.removals[role].get("byRole")
            how = f"was removed by {by} from" if is_name(by) and by != role else "has left"
            cause, lead = f"{role} {how} {self.channel}.", "To return:"
        else:
            cause, lead = f"{role} has not joined {self.channel}.", "Run:"
        raise Fixable("not_joined", cause, Fix(lead, seat, "join"))

    def claim(
        self, role: str, sid: str, wake: str, *, forced: bool = False, previous_sid: str = ""
    ) -> Claim:
        """A `previous_sid` must be the holder's."""
        event: Record = {"role": role, "sid": sid, "wake": wake}
        if wake not in _DOTNET_WAKES:
            event |= {"wake": NEVER, OWN_WAKE: wake}
        extras = {"forced": forced, "previousSid": previous_sid}
        self._append(event | {key: value for key, value in extras.items() if value})
        return self.members[role]

    def remove(self, claim: Claim, by_role: str, by_sid: str, *, note: int = 0) -> None:
        """A `note`'s seq makes it a hand-over."""
        event: Record = {"role": claim.role, "sid": claim.sid, "kind": "remove"}
        event |= {"byRole": by_role, "bySid": by_sid}
        self._append(event | {NOTE: note} if note else event)

    def confirm(self) -> None:
        """Before telling a repeat that its event is stored."""
        self._store.channels.confirm(self.channel + ROSTER)

    def _append(self, fields: Record) -> None:
        event = {"ts": records.timestamp(), **fields}
        self._store.channels.append_line(self.channel + ROSTER, records.encode(event) + b"\n")
        self._holders.apply(event)
        self.members, self._history = self._holders.members(), None
        with self._store.channels.opened(self.channel + ROSTER) as fd:
            self.identity = _identity(read_at(fd, 0, _HEAD))

    def _read(self) -> bytes:
        data = self._store.channels.read(self.channel + ROSTER, MAX_READ)
        records.refuse_utf16(data, self.channel + ROSTER)
        return data

    def _catch_up(self, data: bytes, start: int) -> None:
        # A last line without its newline counts, but may yet grow, so it is never saved.
        end = max(start, data.rfind(b"\n") + 1)
        self._replay(self._holders, data[start:end], start)
        if end - start >= _MAX_LAG:
            roster_cache.save(self._store.state, self.channel, data, self._holders, end)
        self._replay(self._holders, data[end:], end)

    def _past(self) -> History:
        if self._history is None:
            history = History()
            self._replay(history, self._read(), 0)
            self._history = history
        return self._history

    @staticmethod
    def _replay(holders: Holders, lines: bytes, offset: int) -> None:
        # One at a time: a list of them all would take more memory than the rest of the call.
        for piece in io.BytesIO(lines if offset else lines.removeprefix(records.BOM)):
            for line in piece.splitlines():  # CR ends one too.
                holders.add_line(line)


def _identity(data: bytes) -> str:
    return f"{crc32(data[:_HEAD]):08x}" if data else ""
