"""The check of a channel's roles: who cannot go on without help."""

from collections.abc import Iterator

from parley_client.admin.doctor.finding import WARNING, Finding
from parley_client.store.channel import ChannelFiles
from parley_client.store.roster import HUMAN, Claim
from parley_client.store.session_states import BLOCKED, LIMITED, SessionState
from parley_client.text.command_lines import Blank, command
from parley_client.text.lists import named
from parley_client.wake import holders


def findings(files: ChannelFiles) -> Iterator[Finding]:
    states = holders.states_of(files.store, files.roster.members.values())
    for claim, state in states.items():
        if state.state in (BLOCKED, LIMITED):
            because = f" ({state.detail})" if state.detail else ""
            detail = f"{claim.role} on {files.name} is {state.state}{because}."
            yield Finding("team", WARNING, detail, _fix(files.name, claim, state))
    stranded: dict[tuple[str, str], list[holders.Holding]] = {}
    for holding in holders.holdings(files):
        if absence := holders.absence(holding, states.get(holding.claim, SessionState())):
            stranded.setdefault((holding.claim.role, absence.what), []).append(holding)
    for (role, what), held in stranded.items():
        tasks = named([f"#{each.task.seq}" for each in held])
        detail = f"{role} on {files.name} {what}. Its unfinished tasks: {tasks}."
        if held[0].removal is None:
            fix = f"Resume its session, or pass the role on: {_handoff(files.name, role)}"
        else:
            release = command("tasks release", files.name, held[0].task.seq, role=HUMAN)
            fix = f"Have a session join as {role}, or reopen each task: {release}"
        yield Finding("team", WARNING, detail, fix)


def _fix(channel: str, claim: Claim, state: SessionState) -> str:
    if state.state == BLOCKED:
        return "Answer it in its terminal."
    cure = "Settle the account's billing" if state.billing else "Wait until the limit resets"
    return f"{cure}, or pass the role on: {_handoff(channel, claim.role)}"


def _handoff(channel: str, role: str) -> str:
    return command("handoff", channel, role=role, note=Blank("'NOTE'"))
