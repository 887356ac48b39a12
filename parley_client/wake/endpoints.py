"""Endpoints: where a session can be woken.

A session's own commands record its endpoint, and move its roles along when its id changes. A
courier then wakes it there, in the way that its harness provides.
"""

import time
from contextlib import suppress
from importlib import import_module
from typing import TypedDict

from parley_client.errors import ParleyError
from parley_client.harnesses.interfaces import Ended, Unreachable, waker_of
from parley_client.harnesses.table import BY_NAME, HARNESSES
from parley_client.store import daemon_record, records, session_states, sessions
from parley_client.store.channel import open_channel
from parley_client.store.home import ROSTER, Store
from parley_client.store.names import check_name
from parley_client.store.roster import NEVER, Claim, Roster
from parley_client.store.sessions import Endpoint
from parley_client.trace import trace
from parley_client.wake.couriers import has_bridge
from parley_client.wake.policy import ENDED

# Room for a cause and its fix.
LONGEST_ERROR = 300
# Seconds. A session's record is written just before its join, so a new one may yet be needed.
TIME_TO_JOIN = 60
_LINK_DOWN = "the link to its machine is down; it is noticed once that is back"


class Reach(TypedDict):
    wakeable: bool
    wakeProblem: str | None


def reach(store: Store, claim: Claim) -> Reach:
    """Whether a role can be woken now."""
    problem = None
    endpoint = sessions.endpoint_of(store, claim.sid, claim.wake)
    if claim.wake == NEVER:
        problem = "its wake type is never"
    elif has_bridge(store, endpoint):
        trace(f"probe of {claim.role} ({claim.wake}): its bridge is running")
    elif endpoint.far:
        problem = _why_not_attached(store, endpoint)
    else:
        place = endpoint.address or "no recorded address"
        trace(
            f"probe of {claim.role} ({claim.wake}): no bridge; session {endpoint.session}, {place}"
        )
        try:
            waker_of(claim.wake).probe(endpoint)
        except PermissionError as error:
            # What a sandbox denies us, the daemon outside it may do.
            if not daemon_record.serving(store):
                problem = explain(error)
        except (Unreachable, OSError) as error:
            problem = ended_with_bridge(store, endpoint) or explain(error)
        trace(f"probe of {claim.role} ({claim.wake}): {problem or 'no problem found'}")
    return {"wakeable": problem is None, "wakeProblem": problem}


def _why_not_attached(store: Store, endpoint: Endpoint) -> str:
    """Of a far session."""
    state = session_states.read(store, endpoint.key)
    if state is None:
        return (
            f"no bridge has attached from its machine; run `parley setup {endpoint.wake}` there, "
            "then restart the session with PARLEY_SOCKET set"
        )
    if state.state == session_states.GONE:
        return "its session has ended; it is noticed once the session is resumed"
    return _LINK_DOWN


def why_ended(store: Store, endpoint: Endpoint) -> str | None:
    """The reason to give, if the session is seen to have ended. A send waits for this."""
    if endpoint.far:
        return ended_with_bridge(store, endpoint)
    with suppress(Unreachable, OSError):
        try:
            if has_bridge(store, endpoint):
                return None
            waker = waker_of(endpoint.wake)
            if endpoint.pid:  # A killed process keeps its pid until it is reaped.
                waker.probe(endpoint)
            elif hasattr(waker, "run_of"):  # A probe may run the harness's program.
                waker.run_of(endpoint)
        except Ended as error:
            return explain(error)
        else:
            return None
    return ended_with_bridge(store, endpoint)


def ended_with_bridge(store: Store, endpoint: Endpoint) -> str | None:
    """The reason to give, if the session's one way in was a bridge, and that has gone.

    A harness keeps its bridge running while the session is open, and the lock's file outlasts both.
    """
    if endpoint.far:
        return None if has_bridge(store, endpoint) else _why_not_attached(store, endpoint)
    harness, lock = BY_NAME.get(endpoint.wake), sessions.bridge_lock(store, endpoint.key)
    if not (harness and harness.bridge) or (endpoint.address and harness.module("waking")):
        return None
    if not lock.read(1) or lock.is_taken():
        return None
    if endpoint.pid and _had_pid_at(endpoint.pid, endpoint.at):
        return None
    return f"its {harness.title} session has ended; it is noticed once the session is resumed"


def run_of(store: Store, endpoint: Endpoint, known: str) -> str:
    """Names one run of a session. `known` is the last name, for when we cannot tell."""
    if endpoint.far:
        saved = session_states.saved(store, endpoint.key)
        if saved and saved.state.state == session_states.GONE:
            return ENDED
        return f"{endpoint.key}@{saved.writer}" if saved else endpoint.key
    if (started := sessions.bridge_lock(store, endpoint.key).held_since()) is not None:
        # Where no process is recorded, its bridge stands for the run.
        return endpoint.key if endpoint.pid else f"{endpoint.key}@{started:x}"
    try:
        waker = waker_of(endpoint.wake)
        if hasattr(waker, "run_of") and (run := waker.run_of(endpoint)):
            return run
    except Unreachable:
        return ENDED
    except OSError:
        pass
    return known if known.startswith(endpoint.key) else endpoint.key


def preload() -> None:
    """For a process that may outlive its installation, and must wake sessions until it stops."""
    import_module("parley_client.store.task_log")
    for harness in HARNESSES:
        if hasattr(waker := harness.module("waking"), "preload"):
            waker.preload()
        harness.module("state")
        harness.module("following")


def deliver(endpoint: Endpoint, text: str) -> str | None:
    """Hand a notice to a session that has no bridge. Returns why that failed."""
    if endpoint.far:
        return _LINK_DOWN
    try:
        waker_of(endpoint.wake).deliver(endpoint, text)
    except (Unreachable, OSError) as error:
        return explain(error)
    return None


def explain(error: Unreachable | OSError) -> str:
    if isinstance(error, PermissionError):
        return "a sandbox denies its socket; run `parley daemon start` outside the sandbox"
    return str(error)[:LONGEST_ERROR]


def session_register(
    store: Store,
    *,
    sid: str,
    wake: str,
    session: str,
    key: str,
    address: str = "",
    pid: int = 0,
    follow: bool = False,
) -> list[str]:
    """With `follow`, the session takes over what the same process held under an earlier id.

    Returns the channels where it did.
    """
    return record(store, sid, Endpoint(wake, session, key, address, pid, time.time(), follow))


def record(store: Store, sid: str, new: Endpoint) -> list[str]:
    for name in (sid, new.wake, new.session, new.key):
        check_name("session id", name)
    followed = []
    if new.by_command and (new.pid or new.far) and sid == new.session:
        others = sessions.everyone(store)
        others.pop(sid, None)
        earlier = {
            other
            for other, old in others.items()
            if other == old.session and _is_same_process(old, new)
        }
        # First, or a courier would take the moved roles for those of a restarted session.
        sessions.write(store, sid, new._replace(by_command=False))
        roleless = set(others)
        for channel in store.channel_names(ROSTER):
            try:
                roster = Roster(store, channel)
            except ParleyError:  # One planted symlink must not strand the other channels.
                roleless.clear()  # Anyone may hold a role there.
                continue
            roleless.difference_update(claim.sid for claim in roster.members.values())
            if move_roles(store, roster, earlier, new):
                followed.append(channel)
        # The earlier ids, so that resuming one of them in this process counts as a change again.
        # The ended sessions, or every new session would read the records of all before it.
        for other in earlier | {each for each in roleless if _has_ended(store, each)}:
            sessions.forget(store, other)
            session_states.forget(store, other)
    # Last: until `by_command` is written, the session's next command repeats all of this.
    sessions.write(store, sid, new)
    return followed


def _is_same_process(old: Endpoint, new: Endpoint) -> bool:
    if (old.wake, old.pid) != (new.wake, new.pid):
        return False
    if old.far or new.far:
        return old.key == new.key
    # A key with a second part holds the process's start time.
    return (old.key == new.key and "-" in new.key) or _had_pid_at(new.pid, old.at)


def _has_ended(store: Store, sid: str) -> bool:
    """A mistake costs little: the session's next join records it again."""
    endpoint = sessions.read(store, sid)  # Afresh: it may have been resumed meanwhile.
    if not endpoint or time.time() - endpoint.at < TIME_TO_JOIN or has_bridge(store, endpoint):
        return False
    return not (endpoint.pid and _had_pid_at(endpoint.pid, endpoint.at))


def _had_pid_at(pid: int, moment: float | None) -> bool:
    from parley_client.harnesses.processes import started_by

    return moment is not None and bool(started_by(pid, moment))


def pass_roles(store: Store, earlier: str, new: Endpoint) -> None:
    """Those of the session `earlier`, which `new` has replaced."""
    for channel in store.channel_names(ROSTER):
        with suppress(ParleyError):  # One damaged channel must not strand the others.
            move_roles(store, Roster(store, channel), {earlier}, new)


def move_roles(store: Store, roster: Roster, earlier: set[str], new: Endpoint) -> bool:
    def left_behind(roster: Roster) -> list[Claim]:
        return [
            claim
            for claim in roster.members.values()
            if claim.wake == new.wake
            and claim.sid != new.session
            and (claim.sid in earlier or is_dotnet_claim_of_this_process(claim))
        ]

    def is_dotnet_claim_of_this_process(claim: Claim) -> bool:
        return (
            not new.far
            and claim.pid == new.pid
            and sessions.read(store, claim.sid) is None
            and _had_pid_at(new.pid, records.epoch_seconds(claim.ts))
        )

    if not left_behind(roster):
        return False
    with open_channel(store, roster.channel, "write") as files:
        claims = left_behind(files.roster)
        for claim in claims:
            position = files.positions.of(claim)
            files.positions.put(claim, position)
            files.positions.advance_cursor(new.session, position.shown)
            files.roster.claim(claim.role, new.session, claim.wake, previous_sid=claim.sid)
        # The new id's cursor has taken their place.
        holders = {claim.sid for claim in files.roster.members.values()}
        for sid in {claim.sid for claim in claims} - holders:
            files.positions.remove_cursor(sid)
    return True
