"""Deliveries that ended long ago, one per line, so that the queue's own file stays small.

A line is added before its delivery leaves the queue. So after a kill, one that is torn or doubled
has lost nothing.
"""

import json
from contextlib import suppress

import attrs

from parley_client.lane.queue import Delivery
from parley_client.store.folder import Folder
from parley_client.structuring import Mismatch, structure

# So many ended deliveries stay in the queue: more than `status` shows.
KEPT = 30

_FILE = "history.jsonl"


def read(folder: Folder, **having: str | int) -> list[Delivery]:
    """All, or those with this `id` or `branch`, which are found without decoding the others."""
    marks = [f"{json.dumps(key)}: {json.dumps(value)},".encode() for key, value in having.items()]
    found = []
    for line in folder.read(_FILE).split(b"\n"):
        if all(mark in line for mark in marks):
            with suppress(ValueError, Mismatch):
                found.append(structure(json.loads(line), Delivery))
    return found


def extend(folder: Folder, deliveries: list[Delivery]) -> None:
    lines = (json.dumps(attrs.asdict(each)) + "\n" for each in deliveries)
    folder.append_line(_FILE, "".join(lines).encode())


def due(deliveries: list[Delivery]) -> list[Delivery]:
    """Those of the queue to retire now: many at a time, since that costs a write."""
    ended = [each for each in deliveries if not each.is_open]
    if len(ended) < 2 * KEPT:
        return []
    ended.sort(key=lambda each: each.landing.at if each.landing else each.withdrawn)
    landed = [each for each in ended if each.landing]
    pushed = [each for each in landed if each.landing and each.landing.published]
    # These tell the next id, whether a push is owed, and whether the remote was rewound.
    needed = {each.id for each in (deliveries[-1], *landed[-1:], *pushed[-1:])}
    return [each for each in ended[:-KEPT] if each.id not in needed]
