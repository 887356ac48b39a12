"""The team at a glance: what waits for the person, what each role is doing, and the tasks."""

from typing import NamedTuple, TypedDict

from parley_client.errors import ParleyError
from parley_client.operations import person, tasks
from parley_client.store.channel import ChannelFiles, open_channel
from parley_client.store.envelopes import any_envelope
from parley_client.store.home import ROSTER, Store
from parley_client.store.roster import Claim
from parley_client.wake.states import RoleState, role_states


class RoleStatus(RoleState):
    channel: str
    role: str
    wake: str
    unread: int
    tasks: list[int]


class Status(TypedDict):
    forYou: dict[str, person.Questions]
    """By channel, for those that have any."""
    roles: list[RoleStatus]
    tasks: list[tasks.Listed]
    lastActivity: dict[str, str]
    """For each channel with a member: the time of its last message or join."""
    unreadable: list[str]


class _Held(NamedTuple):
    channel: str
    claim: Claim
    unread: int
    tasks: list[int]


def status(store: Store, *, channel: str | None = None) -> Status:
    """Of one channel, or of all. No read position moves."""
    found: Status = {"forYou": {}, "roles": [], "tasks": [], "lastActivity": {}, "unreadable": []}
    held: list[_Held] = []
    for name in sorted(store.channel_names(ROSTER)) if channel is None else [channel]:
        try:
            with open_channel(store, name) as files:
                questions, undone = person.questions(files), tasks.listed(files)
                held += _held(files, undone)
                if files.roster.members:
                    found["lastActivity"][name] = _last_activity(files)
        except ParleyError:
            if channel is not None:
                raise
            found["unreadable"].append(name)  # One planted symlink must not hide the others.
            continue
        found["tasks"] += undone
        if questions["unread"]:
            found["forYou"][name] = questions
    states = role_states(store, [each.claim for each in held])
    found["roles"] = [
        {
            "channel": each.channel,
            "role": each.claim.role,
            "wake": each.claim.wake,
            **state,
            "unread": each.unread,
            "tasks": each.tasks,
        }
        for each, state in zip(held, states, strict=True)
    ]
    return found


def _last_activity(files: ChannelFiles) -> str:
    last = next(files.transcript.select(any_envelope, newest_first=True), None)
    return max(last["ts"] if last else "", *(claim.ts for claim in files.roster.members.values()))


def _held(files: ChannelFiles, undone: list[tasks.Listed]) -> list[_Held]:
    return [
        _Held(
            files.name,
            claim,
            files.unread(claim),
            [task["seq"] for task in undone if task["holder"] == role],
        )
        for role, claim in files.roster.members.items()
    ]
