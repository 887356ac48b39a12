"""The daemon, which teams start if they must, and stop only if it is theirs alone."""

from parley_client.admin import daemon
from parley_client.admin.service.process import until
from parley_client.store import daemon_record
from parley_client.store.home import ROSTER, Store
from parley_client.store.roster import NEVER, Roster
from parley_client.store.session_states import GONE
from parley_client.team import record, windows
from parley_client.team.record import Team
from parley_client.wake.states import session_states

# Holds the identity of a daemon that a team started.
_STARTED = "daemon"
# Seconds for it to notice that the team's bridges and waits have ended, and then to exit.
_SETTLING = 2.0


def is_due(store: Store) -> bool:
    return not daemon_record.daemon_lock(store).is_taken()


def start(store: Store) -> None:
    if is_due(store):
        status = daemon.start(store)
        if status["pid"] and not status["service"]:
            record.folder(store).replace(_STARTED, windows.identity(status["pid"]))


def stop_if_unused(store: Store, teams: list[Team]) -> bool:
    """`teams` are those that are down. Returns whether it was stopped."""
    ours = windows.identified(record.folder(store).read(_STARTED))
    serving = daemon_record.serving(store)
    if not (ours and serving and serving.pid == ours.pid) or _has_sessions(store, teams):
        return False
    if not until(lambda: _is_idle(store), _SETTLING):
        return False
    daemon.stop(store)
    until(lambda: not ours.is_running(), _SETTLING)  # It frees its lock just before it exits.
    record.folder(store).remove(_STARTED)
    return True


def _is_idle(store: Store) -> bool:
    status = daemon.status(store)
    return not (status["waiters"] or status["bridges"] or status["service"])


def _has_sessions(store: Store, down: list[Team]) -> bool:
    """Whether it may have anyone else to wake."""
    ended = {
        (channel, member.role)
        for team in down
        for member in team.members
        for channel in (team.channel, team.lane_channel)
    }
    others = [
        claim
        for channel in store.channel_names(ROSTER)
        for claim in Roster(store, channel).members.values()
        if claim.wake != NEVER and (channel, claim.role) not in ended
    ]
    return any(each.state != GONE for each in session_states(store, others))
