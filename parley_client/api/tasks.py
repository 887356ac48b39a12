"""Releasing a task, for every face."""

from parley_client.api.session import Session, repeatable
from parley_client.operations.tasks import Released, tasks_release


def release_task(session: Session, seq: int, key: str) -> Released:
    """`Session.wake_for` should follow."""
    seat = {"channel": session.channel, "role": session.role, "sid": session.sid}
    with repeatable(key, "release"):
        return session.router.call(tasks_release, seq=seq, id=key, **seat)
