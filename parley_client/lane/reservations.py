"""One unlanded editor per hot file. A reserved directory covers all within it."""

import json
import os
import time
from collections.abc import Sequence
from pathlib import Path

import attrs

from parley_client.errors import ParleyError
from parley_client.lane.records import Records
from parley_client.repo.git import top_level
from parley_client.structuring import Mismatch, structure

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


def current(records: Records) -> list[Reservation]:
    file = records.directory / _FILE
    try:
        stored = structure(json.loads(file.read_bytes()), list[Reservation])
    except FileNotFoundError:
        return []
    except (ValueError, Mismatch) as error:
        raise ParleyError("bad_records", f"{file} is damaged ({error}). Delete it.") from None
    return [each for each in stored if each.expires > time.time()]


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
        raise ParleyError(
            "reserved",
            f"{'; '.join(map(str, met[:5]))}. Wait for that landing, or ask for: "
            f"parley lane unreserve --as {met[0].role}",
        )


def _save(records: Records, reservations: list[Reservation]) -> None:
    data = json.dumps([attrs.asdict(each) for each in reservations])
    records.folder.replace(_FILE, data.encode(), durably=True)
