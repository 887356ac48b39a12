"""Keeps the store's knowledge of the calling session current, at the cost of one small read.

A store on another machine learns only which bridge is the session's. There, our pid and inbox
would name someone else's.
"""

import os
from collections.abc import Callable
from contextlib import suppress

from parley_client.errors import ParleyError
from parley_client.harnesses import identity
from parley_client.harnesses.table import BY_NAME, Harness
from parley_client.store import sessions
from parley_client.store.channel import perform
from parley_client.store.names import check_name, is_name
from parley_client.store.roster import NEVER, Roster
from parley_client.trace import trace
from parley_client.transport.router import AnyRouter


def harness_of_holder(router: AnyRouter, channel: str, role: str) -> str | None:
    """In a shell that shows several harnesses, the one that the role's join settled on."""
    candidates = identity.present()
    if len(candidates) < 2 or router.store is None:
        return None
    holder = perform(Roster, router.store, {"channel": channel}).members.get(role)
    if holder is None:
        return None
    return next((h.name for h in candidates if identity.session_of(h) == holder.sid), holder.wake)


def wake_type(router: AnyRouter, asked: str, harness: Harness | None, sid: str | None) -> str:
    """The wake type that a join stores. `sid` is the one given explicitly."""
    if may_fall_back(router, asked) and not (harness and identity.session_of(harness)):
        return NEVER
    return identity.resolve_wake(asked, harness, sid)


def may_fall_back(router: AnyRouter, asked: str) -> bool:
    """To the wake type `never`. Through PARLEY_SOCKET, a join has never had to name that."""
    return router.store is None and asked == identity.DETECT


def wake_to_name(router: AnyRouter, channel: str, role: str) -> str | None:
    """The wake type that a join from this shell must give. None if it would be detected."""
    if router.store is None or identity.present():
        return None
    former = perform(Roster, router.store, {"channel": channel}).latest(role)
    return former.wake if former else NEVER


def refuse_if_replaced(router: AnyRouter, channel: str, sid: str) -> None:
    """For a call that names no role, from a session that holds none."""
    if router.store is not None:
        perform(Roster, router.store, {"channel": channel}).refuse_if_replaced(sid)


def own_problem(wake: str) -> str | None:
    """Why the calling session, which cannot have ended, is not woken without its bridge."""
    from parley_client.harnesses.interfaces import Unreachable, waker_of

    try:
        waker_of(wake)
    except Unreachable as error:
        return str(error)
    return None


def show_waiting(router: AnyRouter, channel: str, role: str) -> Callable[[], None]:
    """Hold back the role's notices. Returns the function that ends that."""
    if router.store is None:
        return lambda: None
    waiting = sessions.waiter_lock(router.store, channel, role)
    with suppress(OSError):  # The wait itself will say what is wrong with the store.
        if router.store.locks.stat(channel + ".lock"):  # No litter for a mistyped name.
            waiting.share()
    return waiting.release


def own_sid(router: AnyRouter, given: str | None, role: str | None = None) -> str | None:
    """The calling session's id, for a call that names no channel."""
    harness = identity.choose().harness
    sid = identity.session_id(given, harness) or role
    if sid is not None:
        announce(router, check_name("session id", sid), harness)
    return sid


def announce_join(router: AnyRouter, sid: str, harness: Harness | None, wake: str) -> None:
    if router.store is not None:
        announce(router, sid, harness, joining=True)
    else:  # Also with no session of ours, or the daemon would look for one on its own machine.
        session = (harness and identity.session_of(harness)) or sid
        _announce_far(router, sid, BY_NAME[wake], session, joining=True)


def _announce_far(
    router: AnyRouter, sid: str, harness: Harness, session: str, *, joining: bool
) -> None:
    from parley_client.wake.far import names
    from parley_client.wake.far.records import far_register

    router.call(
        far_register,
        sid=sid,
        wake=harness.name,
        session=session,
        key=names.bridge_key(harness, identity.whereabouts(harness, session)),
        hub=names.hub_key(harness),
        joining=joining,
    )


def announce(
    router: AnyRouter, sid: str, harness: Harness | None, *, joining: bool = False
) -> None:
    """Record where `sid` can be woken, if that has changed. Its roles follow a changed id."""
    session = harness and identity.session_of(harness)
    if harness is None or not is_name(session):
        return
    if router.store is None:
        # A round trip, so only where the id can change.
        if identity.whereabouts(harness, session).pid:
            with suppress(ParleyError):  # The command itself will say what is wrong.
                _announce_far(router, sid, harness, session, joining=False)
        return
    known = sessions.endpoint_of(router.store, sid, harness.name)
    place = identity.whereabouts(harness, session)
    unchanged = (known.session, known.key, known.address) == (session, place.key, place.address)
    if unchanged and (known.by_command or not place.pid):
        return
    # Only a join ties a borrowed sid to this session, or creates a store.
    if not joining and not (known.at or (sid == session and os.path.isdir(router.store.path))):
        return
    from parley_client.wake.endpoints import session_register

    try:
        followed = router.call(
            session_register,
            sid=sid,
            wake=harness.name,
            session=session,
            key=place.key,
            address=place.address,
            pid=place.pid,
            follow=True,
        )
        trace(f"recorded {harness.name} session {session}; roles followed on {followed}")
    except ParleyError as error:  # The command itself may need no writing, or will say why.
        trace(f"session not recorded: {error}")
