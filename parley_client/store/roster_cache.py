"""`state/C.holders`: who held each role after a roster's first lines, to save replaying them.

The file is a checksum and JSON. The checksum runs over those lines of the roster and then over the
JSON, so any change to either shows, and a copy of both still fits. Summing a line takes a
fiftieth of the time of replaying it. Whatever fits is right, so writing it needs no lock.
"""

from binascii import crc32
from contextlib import suppress
from typing import Any

from parley_client.errors import ParleyError
from parley_client.store import records
from parley_client.store.claims import Claim, Holders
from parley_client.store.folder import Folder
from parley_client.store.names import is_name

SUFFIX = ".holders"


def load(folder: Folder, channel: str, roster: bytes) -> tuple[Holders, int]:
    """The holders, and how many bytes of `roster` they follow from: 0 if nothing saved fits."""
    checksum, _, body = folder.read_side_file(channel + SUFFIX).partition(b" ")
    match records.decode_object(body):
        case {
            "end": int(end),
            "lines": int(lines),
            "damaged": list(damaged),
            "owner": owner,
            "members": list(rows),
        } if 0 < end <= len(roster) and checksum == _checksum(roster, end, body):
            # Anyone can compute a checksum, and these names end up in paths and commands.
            claims = list(filter(None, map(_claim, rows)))
            numbered = all(type(number) is int for number in damaged)
            if len(claims) == len(rows) and numbered and (owner is None or is_name(owner)):
                holders = Holders()
                holders.owner, holders.lines, holders.damaged_lines = owner, lines, damaged
                for claim in claims:
                    holders.seat(claim)
                return holders, end
    return Holders(), 0


def save(folder: Folder, channel: str, roster: bytes, holders: Holders, end: int) -> None:
    rows = [
        [role, sid, wake, ts, " ".join(sids), since, pid]
        for role, sid, wake, ts, sids, since, pid in holders.members().values()
    ]
    state = {"end": end, "lines": holders.lines, "damaged": holders.damaged_lines}
    body = records.encode(state | {"owner": holders.owner, "members": rows})
    with suppress(OSError, ParleyError):  # A reader that cannot write replays each time.
        folder.replace(channel + SUFFIX, _checksum(roster, end, body) + b" " + body)


def _checksum(roster: bytes, end: int, body: bytes) -> bytes:
    return b"%08x" % crc32(body, crc32(memoryview(roster)[:end]))


def _claim(row: Any) -> Claim | None:
    match row:
        case [role, sid, wake, str(ts), str(sids), str(since), int() | None as pid]:
            if is_name(role) and is_name(sid) and is_name(wake):
                return Claim(role, sid, wake, ts, frozenset(sids.split()), since, pid)
    return None
