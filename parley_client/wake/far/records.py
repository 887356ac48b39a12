"""What the daemon stores of far sessions. Every call here may block."""

import time
from contextlib import suppress
from typing import TypedDict

from parley_client.errors import ParleyError
from parley_client.harnesses.table import BY_NAME
from parley_client.store import session_states, sessions
from parley_client.store.home import ROSTER, Store
from parley_client.store.names import check_name
from parley_client.store.roster import Roster
from parley_client.store.session_states import STATES, SessionState
from parley_client.store.sessions import Endpoint
from parley_client.trace import trace
from parley_client.wake import endpoints
from parley_client.wake.couriers import has_bridge

# Seconds. Two reports of one state date it a little differently, by their time on the link.
_SAME_MOMENT = 5.0
_LONGEST_NAME = 200


class Report(TypedDict):
    """A `SessionState` as it crosses the link."""

    state: str
    age: float | None
    """Seconds in that state, since the two clocks may differ."""
    detail: str
    machine: str
    directory: str
    branch: str
    billing: bool
    runs_command: bool


def key_for(name: str) -> str:
    """A far bridge's key in the store, where it must not pass for a local one's."""
    return check_name("session id", f"far-{name}")


def far_register(
    store: Store,
    *,
    sid: str,
    wake: str,
    session: str,
    key: str,
    hub: str = "",
    joining: bool = False,
    replaces: str = "",
) -> None:
    """For a far command. As for a local one, its roles follow a changed id.

    A bridge calls it too, for a session that `replaces` another and gets its roles.
    """
    if wake not in BY_NAME:
        raise ParleyError(
            "version_mismatch",
            f"The daemon cannot wake {wake!r:.40}. Upgrade Parley on its machine.",
        )
    known = sessions.read(store, sid)
    new = Endpoint(wake, session, key_for(key), by_command=True, far=key_for(hub or key))
    # Only a join ties a borrowed sid to this session, or says that a local one has moved.
    if not (joining or (known.far and known.wake == wake if known else sid == session)):
        return
    passes_roles = replaces and sessions.endpoint_of(store, replaces, wake).far
    if not known or known._replace(at=0.0) != new:
        endpoints.record(store, sid, new._replace(at=time.time()))
    if passes_roles:
        endpoints.pass_roles(store, replaces, new)


def resume(store: Store, key: str, wake: str, session: str) -> bool:
    """Tie a far session to the bridge of its new process. Returns whether it had to."""
    known = sessions.endpoint_of(store, session, wake)
    # One that has a bridge is open in another terminal too.
    if not known.far or known.key == key or has_bridge(store, known):
        return False
    # After /clear a bridge still gives its first id, which another terminal may have resumed.
    if any(e.key == key and e.session != session for e in sessions.everyone(store).values()):
        return False
    moved = known._replace(key=key, far=key, at=time.time(), by_command=False)
    sessions.write(store, session, moved)
    return True


def served_by(store: Store, hub: str) -> list[str]:
    """The sessions that it is to serve: those that hold a role, or may be joining now."""
    holders: set[str] = set()
    for channel in store.channel_names(ROSTER):
        with suppress(ParleyError):  # One planted symlink must not strand the other channels.
            holders.update(claim.sid for claim in Roster(store, channel).members.values())
    own = {sid: each for sid, each in sessions.everyone(store).items() if each.far == hub}
    recent = time.time() - endpoints.TIME_TO_JOIN
    return sorted({each.session for sid, each in own.items() if sid in holders or each.at > recent})


def save(store: Store, key: str, run: str, report: Report) -> None:
    """Its writer is the session's run, which outlasts a cut link and a restart of the daemon."""
    state = _as_state(report)
    try:
        last = session_states.saved(store, key)
        if last and abs(last.state.since - state.since) < _SAME_MOMENT:
            same = last.state.state == state.state
            state = state._replace(since=last.state.since if same else state.since)
        if last != (state, run):
            session_states.write(store, key, state, run)
    except (OSError, ParleyError) as error:
        trace(f"cannot save the state of {key}: {error}")
        with suppress(OSError, ParleyError):
            session_states.forget(store, key)  # No state is better than the one before.


def _as_state(report: Report) -> SessionState:
    if report["state"] not in STATES:
        return SessionState(detail="its bridge reported a state that this Parley does not know")
    age, path = report["age"], report["directory"]
    # With its machine in front it is no absolute path, so nobody here takes it for one of ours.
    machine = "".join(c for c in report["machine"] if c.isalnum() or c in ".-_")[:_LONGEST_NAME]
    return SessionState(
        state=report["state"],
        since=0.0 if age is None else time.time() - max(age, 0),
        detail=report["detail"],
        directory=path and f"{machine if len(machine) > 1 else 'remote'}:{_whole(path)}",
        billing=report["billing"],
        runs_command=report["runs_command"],
        branch=_whole(report["branch"][:_LONGEST_NAME]),
    ).bounded()


def _whole(text: str) -> str:
    """JSON can hold half of a surrogate pair."""
    return text.encode(errors="replace").decode()
