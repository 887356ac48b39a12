"""Which of the roles in a status cannot go on without the person."""

from collections.abc import Iterable

from parley_client.operations.status import RoleStatus
from parley_client.operations.tasks import Listed
from parley_client.store.roster import HUMAN
from parley_client.store.session_states import BLOCKED, GONE, LIMITED
from parley_client.wake.states import RoleState

VACANT = "vacant"
_NO_SESSION = RoleState(state=VACANT, since=None, detail=None, directory=None, branch=None)


def vacant(roles: Iterable[RoleStatus], tasks: Iterable[Listed]) -> list[RoleStatus]:
    """The roles that have tasks and no session, as after a hand-over."""
    held = {(each["channel"], each["role"]) for each in roles}
    seqs: dict[tuple[str, str], list[int]] = {}
    for task in tasks:
        if (role := task["holder"]) and role != HUMAN and (task["channel"], role) not in held:
            seqs.setdefault((task["channel"], role), []).append(task["seq"])
    return [
        {"channel": channel, "role": role, "wake": "", "unread": 0, "tasks": its, **_NO_SESSION}
        for (channel, role), its in seqs.items()
    ]


def needs_person(role: RoleStatus) -> bool:
    state = role["state"]
    return state in (BLOCKED, LIMITED, VACANT) or (state == GONE and bool(role["tasks"]))
