"""Releasing a task, for every face."""

from parley_client.api.session import IN_DOUBT, Session, unconfirmed
from parley_client.errors import ParleyError
from parley_client.operations.tasks import Released, tasks_release


def release_task(session: Session, seq: int, key: str) -> Released:
    """`Session.wake_for` should follow."""
    seat = {"channel": session.channel, "role": session.role, "sid": session.sid}
    try:
        return session.router.call(tasks_release, seq=seq, id=key, **seat)
    except ParleyError as error:
        if error.code not in IN_DOUBT:
            raise
        raise unconfirmed(error.code, error.message, key, "release") from error
