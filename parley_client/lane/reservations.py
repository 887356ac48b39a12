"""One unlanded editor per hot file. A reserved directory covers all within it."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

import attrs

from parley_client import record_formats
from parley_client.errors import Fix, Fixable, ParleyError
from parley_client.lane.records import Records
from parley_client.repo.git import top_level

_FILE = "reservations.json"


@attrs.frozen
class Reservation:
    path: str
    """From the top of the repository."""
    role: str
    expires: float
    """In seconds since the epoch."""
    strict: bool = False
    """Other roles cannot submit a change to it, where otherwise they are only told."""

    def meets(self, path: str) -> bool:
        return any(f"{a}/".startswith(f"{b}/") for a, b in [(path, self.path), (self.path, path)])

    def __str__(self) -> str:
        minutes = max(1, round((self.expires - time.time()) / 60))
        return f"{self.path} is reserved by {self.role} for another {minutes} min"


@attrs.frozen
class _Stored:
    reservations: list[Reservation]


def current(records: Records) -> list[Reservation]:
    file = records.directory / _FILE
    stored = record_formats.load(file, _Stored, repair="Delete it.", list_key="reservations")
    return [each for each in stored.reservations if each.expires > time.time()] if stored else []


def check(records: Records, role: str, paths: Sequence[str]) -> list[Reservation]:
    """For `submit`: other roles' reservations on these paths. A strict one raises `reserved`."""
    met = _of_others(current(records), role, paths)
    _refuse([each for each in met if each.strict])
    return met


def release(records: Records, role: str, paths: Sequence[str] | None) -> list[Reservation]:
    """End the role's reservations on these paths, or all. The caller holds `records.locked()`."""
    held = current(records)
    ended = [r for r in held if _is_of(r, role) and (paths is None or any(map(r.meets, paths)))]
    if ended:
        _save(records, [each for each in held if each not in ended])
    return ended


def reserve(
    records: Records, role: str, paths: Sequence[str], seconds: float, *, strict: bool
) -> list[Reservation]:
    """All of the paths or none. Reserving one again renews it."""
    with records.locked():
        held = current(records)
        _refuse(_of_others(held, role, paths))
        expires = int(time.time() + seconds) + 1
        new = [Reservation(path, role, expires, strict) for path in dict.fromkeys(paths)]
        _save(records, [each for each in held if each.path not in paths] + new)
    return new


def from_top(directory: Path, given: Sequence[str]) -> list[str]:
    """Paths as typed in `directory`, which need not exist yet."""
    top, found = top_level(directory), []
    for each in given:
        typed = Path(os.path.normpath(directory / each))
        path = typed.parent.resolve() / typed.name  # git tracks a link itself.
        if top not in path.parents:
            raise ParleyError("usage", f"{each[:200]!r} is not a path within {top}.")
        found.append(str(path.relative_to(top)))
    return found


def _is_of(reservation: Reservation, role: str) -> bool:
    return reservation.role.lower() == role.lower()


def _of_others(held: list[Reservation], role: str, paths: Sequence[str]) -> list[Reservation]:
    return [each for each in held if not _is_of(each, role) and any(map(each.meets, paths))]


def _refuse(met: list[Reservation]) -> None:
    if met:
        fix = Fix("Wait for that landing, or ask for:", {"role": met[0].role}, "lane unreserve")
        raise Fixable("reserved", f"{'; '.join(map(str, met[:5]))}.", fix)


def _save(records: Records, reservations: list[Reservation]) -> None:
    data = record_formats.encode(attrs.asdict(_Stored(reservations)))
    records.folder.replace(_FILE, data, durably=True)
