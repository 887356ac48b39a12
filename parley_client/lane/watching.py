"""`land --watch`: drains the queue whenever it changes."""

import time
from contextlib import suppress
from typing import NoReturn

from parley_client.errors import ParleyError
from parley_client.lane import branches, policy
from parley_client.lane.landing import Lander, Note
from parley_client.lane.records import Records

# A `stat` of the records, which works on any file system and for sandboxed writers.
_POLL = 0.05
# A look at the branches, which can make a delivery ready without touching the records.
_LOOK = 5.0
# Between tries while something is in the way, doubling. Each try may ask the remote.
_FIRST_RETRY, _LONGEST_RETRY = 0.5, 30.0


def watch(lander: Lander, note: Note) -> NoReturn:
    said, retry = "", _FIRST_RETRY
    while True:
        seen = _situation(lander.records)
        try:
            lander.drain()
        except ParleyError as error:
            if error.message != said:
                note(error.code, error.message)
            said, timeout, retry = error.message, retry, min(retry * 2, _LONGEST_RETRY)
        else:
            said, timeout, retry = "", float("inf"), _FIRST_RETRY
        if _changes(lander.records, seen, timeout):
            lander.judge.forget_reds()


def _changes(records: Records, seen: object, timeout: float) -> bool:
    deadline, stamp, looked = time.monotonic() + timeout, None, float("-inf")
    while time.monotonic() < deadline:
        current = _stamp(records)
        if current != stamp or time.monotonic() > looked + _LOOK:
            stamp, looked = current, time.monotonic()
            if _situation(records) != seen:
                return True
        time.sleep(_POLL)
    return False


def _stamp(records: Records) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        status = records.file.stat()
        return status.st_ino, status.st_mtime_ns
    return None


def _situation(records: Records) -> object:
    """All that decides what is admitted, and none of what a fruitless try writes."""
    deliveries = [each for each in records.read().deliveries if each.is_open]
    tips = branches.tips(records.root) if deliveries else {}
    with suppress(ParleyError):
        main = tips.get(policy.load(records.root).main) if deliveries else None
        return main, [(d.id, d.at, d.state, d.review, tips.get(d.branch)) for d in deliveries]
    return None
