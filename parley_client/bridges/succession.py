"""Passes a session's roles to the one that replaces it in the same process, as on `/clear`.

This is for a harness that starts a bridge for each session, and may have several open at once. Its
commands cannot tell which session came before theirs, but a bridge that ends can leave a note.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import platformdirs

from parley_client.errors import ParleyError
from parley_client.harnesses.table import Harness
from parley_client.store import records
from parley_client.store.folder import Folder
from parley_client.store.home import ROSTER, Store
from parley_client.store.roster import Roster
from parley_client.store.sessions import Endpoint
from parley_client.trace import trace
from parley_client.wake.endpoints import move_roles

# Seconds. A successor starts within a few. A session that starts later is no replacement.
_LONGEST_GAP = 30


@contextmanager
def succeeding(store: Store, harness: Harness, session: str) -> Iterator[None]:
    """Around the life of a session's bridge."""
    pid = os.environ.get(harness.host_variable, "")
    if not pid.isdecimal():
        yield
        return
    notes = Folder(str(platformdirs.user_state_path("parley", False) / "ended"))
    name = f"{harness.name}-{pid}.json"
    try:
        if earlier := _take_note(notes, name):
            _take_roles(store, earlier, Endpoint(harness.name, session, session))
    except (OSError, ParleyError) as error:
        trace(f"bridge: no roles were taken over: {error}")
    try:
        yield
    finally:
        with suppress(OSError, ParleyError):
            notes.replace(name, records.encode({"session": session}))


def _take_note(notes: Folder, name: str) -> str:
    for each in notes.names():
        if (status := notes.stat(each)) and time.time() - status.st_mtime > _LONGEST_GAP:
            notes.remove(each)
    session = notes.read_json(name).get("session")
    notes.remove(name)
    return session if isinstance(session, str) else ""


def _take_roles(store: Store, earlier: str, new: Endpoint) -> None:
    for channel in store.channel_names(ROSTER):
        with suppress(ParleyError):  # One damaged channel must not strand the others.
            move_roles(store, Roster(store, channel), {earlier}, new)
