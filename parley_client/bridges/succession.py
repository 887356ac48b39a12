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
from parley_client.harnesses.identity import Whereabouts
from parley_client.harnesses.table import Harness
from parley_client.store import records
from parley_client.store.folder import Folder
from parley_client.store.sessions import Endpoint
from parley_client.trace import trace
from parley_client.transport.router import AnyRouter
from parley_client.wake.endpoints import pass_roles
from parley_client.wake.far.names import bridge_key
from parley_client.wake.far.records import far_register

# Seconds. A successor starts within a few. A session that starts later is no replacement.
_LONGEST_GAP = 30


@contextmanager
def succeeding(router: AnyRouter, harness: Harness, session: str) -> Iterator[None]:
    """Around the life of a session's bridge."""
    pid = os.environ.get(harness.host_variable, "")
    if not pid.isdecimal():
        yield
        return
    notes = Folder(str(platformdirs.user_state_path("parley", False) / "ended"))
    name = f"{harness.name}-{pid}.json"
    try:
        if earlier := _take_note(notes, name):
            _take_roles(router, harness, earlier, session)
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


def _take_roles(router: AnyRouter, harness: Harness, earlier: str, session: str) -> None:
    if router.store is not None:
        pass_roles(router.store, earlier, Endpoint(harness.name, session, session))
    else:
        key = bridge_key(harness, Whereabouts(session, "", 0))
        router.call(
            far_register, sid=session, wake=harness.name, session=session, key=key, replaces=earlier
        )
