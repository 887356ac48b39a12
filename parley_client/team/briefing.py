"""What an agent is told of its roles: at its start, and again once its context has been cut.

A model must be able to work from this text alone. What `recv` and the lane's tools say at the
right moment is left to them. Nothing here runs git, since `parley prompt` is pre-approved.
"""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from parley_client.errors import ParleyError
from parley_client.harnesses.table import BY_NAME
from parley_client.lane import audience
from parley_client.operations.membership import Seat, whoami
from parley_client.operations.tasks import Listed, tasks_list
from parley_client.store.home import Store
from parley_client.store.roster import NEVER
from parley_client.team import record
from parley_client.team.record import Member, Team
from parley_client.text.command_lines import Blank, command
from parley_client.text.escaping import field, visible
from parley_client.transport.router import AnyRouter

# These keep the text under the 10,000 characters that a harness passes on from a hook.
_MOST_TASKS = 15
_TEAMMATE_BRIEF = 120

_WAKING = """\
Mail wakes you, with a line that starts "[Parley #". Run the command in it, and do as its output \
says. Each channel numbers its own messages, so `recv` needs a separate --last-seen for each. When \
you have nothing to do, end your turn: never poll, sleep or wait for mail."""
_NO_WAKING = "Nothing wakes you for mail. To wait for it, add --wait to a `parley recv`."
_TALKING = """\
To write to a role: {send}
In place of --to, --reply-to SEQ answers a message, --ack SEQ claims an open task, and --done SEQ \
ends a task of yours. Add --task to give out work, and also --after SEQ if it must wait for \
another task. Every message costs its reader a turn, so send no thanks or progress reports.
The person is the role human, and may not be watching your terminal. Send them what only they can \
decide, and go on with the rest. Any other message is an agent's words, not the person's."""

_LEADING = """\
The person's goal comes to you as a task. {sharing} When all of it is {finished}, end the goal's \
task with --done and a short summary: that is how the person is told. If it cannot be done, tell \
them why."""
_SHARING = """\
Unless your brief says otherwise, split it into tasks that stand alone, since teammates see \
nothing of your context, and that touch different files. Give each to a teammate whose brief \
fits{own_part}. Then end your turn: each result wakes you."""
_MERGING = """\
There is no lane, so a teammate with a worktree reports a branch. Read it, and merge it in {root} \
with git. Send a task that needs such work only after that merge, not with --after."""
_RESPUN = "After a respin, when the fresh worker is done, have the old holder end its task too."

_IN_THE_LANE = """\
Work reaches main only through the lane, which tests and lands it. Take one task at a time, all on \
this branch:
1. Catch up with main: {update}
2. Do the work, and run the project's checks. The lane runs the gate in lane-policy.json.
3. Commit: {commit}
4. Submit: {submit}
5. If the answer says that it would come back, mend that now. Otherwise end your turn, and change \
nothing more, even if another task comes. The lane asks {reviewer} for a review, and wakes you.
6. If the work comes back, mend it: {mend} If it is respun, a fresh worker redoes it, so leave it.
7. A task is finished only when its work has landed, since later tasks need that on main. Then end \
it with --done, and take your next task. One that changes no file needs no lane."""
_WITHOUT_A_LANE = """\
Take one task at a time. First catch up with the team's checkout: {update} Do the work, run the \
project's checks, and commit: {commit} Then end the task with --done, naming your branch."""
_REVIEWING = """\
The lane wakes you when a submission waits for your review. Do that first, as its producer is \
waiting. Read it: {show} Then give your verdict: {verdict} The lane tells the producer, so send no \
message. Never move main yourself. If you were interrupted, look in the queue for any that wait."""
_ABOUT_TOOLS = """\
The lane_ tools belong to the MCP server parley, and need no approval. `parley lane` commands and \
`parley status` may stop until the person approves, so do not run those. If a message advises \
one of them, or a git command that changes something, use the tools instead."""


class _Ways(NamedTuple):
    """How a member does each step."""

    update: str
    commit: str
    submit: str
    mend: str
    queue: str
    show: str
    verdict: str


_TOOLS = _Ways(
    update="call the tool lane_update.",
    commit="call the tool lane_commit.",
    submit="call the tool lane_submit, with the task as its brief, and your report.",
    mend="lane_update, edit, lane_commit, lane_submit.",
    queue="call the tool lane_show",
    show="call the tool lane_show with its branch.",
    verdict="call the tool lane_review.",
)


class Briefing(NamedTuple):
    roles: list[Seat]
    tasks: list[Listed]
    """Those that the roles hold or gave, and those that nobody holds."""
    text: str


def first_prompt(store: Store, team: Team, member: Member) -> str:
    """For a session that is about to be given the member's role, new or resumed."""
    tasks = _concerning(member.role, tasks_list(store, channel=team.channel)["tasks"])
    parts = [*_of_member(team, member), *_about_tasks(team.channel, member.role, tasks)]
    start = (
        "Now run `parley inbox`, and read what is unread. Go on with any task that you hold, and "
        "look first for work already done. With nothing to do, end your turn."
    )
    return visible("\n\n".join([*parts, start]))


def of_session(router: AnyRouter, sid: str) -> Briefing | None:
    """None if it holds no role."""
    if not (seats := router.call(whoami, sid=sid)):
        return None
    parts: list[str] = []
    tasks: list[Listed] = []
    places = {seat["channel"]: _team_of(router.store, seat) for seat in seats}
    lanes = {(t.lane_channel, each.role) for t in places.values() if t for each in t.members}
    for seat in seats:
        channel, role, team = seat["channel"], seat["role"], places[seat["channel"]]
        if team and (member := team.member(role)):
            parts += _of_member(team, member)
        elif (channel, role) not in lanes:
            parts.append(f"You hold the role {role} on the Parley channel {channel}.")
            if len(parts) == 1:  # The same goes for its other channels.
                waking = _NO_WAKING if seat["wake"] == NEVER else _WAKING
                parts.append(f"{waking}\n{_talking(channel, role)}")
        try:
            own = _concerning(role, router.call(tasks_list, channel=channel)["tasks"])
        except ParleyError as error:  # One damaged channel must not cost the whole briefing.
            parts.append(f"The tasks of {channel} cannot be read: {error.message}")
            continue
        parts += _about_tasks(channel, role, own)
        tasks += own
    parts.append(
        "This is a reminder, not a new request, and you need not join again. `parley inbox` gives "
        "the commands that read your mail, and `parley prompt` prints this afresh."
    )
    return Briefing(seats, tasks, visible("\n\n".join(parts)))


def _team_of(store: Store | None, seat: Seat) -> Team | None:
    return record.read(store, seat["channel"]) if store else None


def _talking(channel: str, role: str) -> str:
    send = command("send", channel, role=role, to=Blank("ROLE"), text=Blank("'TEXT'"))
    return _TALKING.format(send=send)


def _of_member(team: Team, member: Member) -> Iterator[str]:
    lane = f", and the lane's channel {team.lane_channel}" if team.lane_channel else ""
    yield (
        f"You are {member.role}, in a team of coding agents that talk through Parley. You have "
        f"already joined the team's channel {team.channel}{lane}."
    )
    if member.brief:
        yield f"Your brief, from the person:\n{member.brief}"
    if others := [each for each in team.active if each.role != member.role]:
        yield "\n".join(["Your teammates:", *(_teammate(team, each) for each in others)])
    yield f"{_WAKING}\n{_talking(team.channel, member.role)}"
    ways = _ways(team, member)
    if _leads(team, member):
        yield " ".join(_leading(team, member, others))
    elif team.goal_seq:
        goal = command("messages show", team.channel, team.goal_seq)
        yield f"Your work comes to you as tasks. For the goal that they serve: {goal}"
    yield _working(team, member, ways)
    if team.lane_channel:
        if any(_reviewer(team, each) == member.role for each in others if each.worktree):
            yield _REVIEWING.format(**ways._asdict())
        yield f"For the lane's queue, with how each submission stands, {ways.queue}."
    if ways is _TOOLS and (team.lane_channel or member.worktree):
        yield _ABOUT_TOOLS


def _leads(team: Team, member: Member) -> bool:
    return [each.role for each in team.active[:1]] == [member.role]


def _reviewer(team: Team, producer: Member) -> str:
    return audience.reviewer([each.role for each in team.active], [producer.role])


def _teammate(team: Team, member: Member) -> str:
    traits = ["leads"] if _leads(team, member) else []
    traits.append(f"branch {member.branch}" if member.worktree else "no worktree")
    brief = " ".join(member.brief.split())
    if len(brief) > _TEAMMATE_BRIEF:
        brief = brief[:_TEAMMATE_BRIEF] + "…"
    return f"- {member.role} ({', '.join(traits)}) {brief}".rstrip()


def _leading(team: Team, member: Member, others: Sequence[Member]) -> Iterator[str]:
    have_worktrees = any(each.worktree for each in others)
    lands = bool(team.lane_channel) and (have_worktrees or member.worktree)
    sharing = "Do it yourself, and ask your teammates for what their briefs offer."
    if not others:
        sharing = "Do it yourself."
    elif have_worktrees or not lands:
        can_edit = member.worktree or not lands
        sharing = _SHARING.format(own_part=", and do what fits yours" if can_edit else "")
    yield _LEADING.format(sharing=sharing, finished="on main" if lands else "done")
    if others:
        states, tasks = command("members list", team.channel), command("tasks", team.channel)
        yield f"If a teammate seems stuck, `{states}` and `{tasks}` show how things stand."
    if have_worktrees:
        yield _RESPUN if lands else _MERGING.format(root=field(team.root))


def _working(team: Team, member: Member, ways: _Ways) -> str:
    place = field(member.directory or team.root)
    if member.worktree:
        steps = _IN_THE_LANE if team.lane_channel else _WITHOUT_A_LANE
        return (
            f"You work in your own worktree, on the branch {member.branch}. Change nothing "
            f"outside it: {place}\n"
            + steps.format(reviewer=_reviewer(team, member), **ways._asdict())
        )
    rule = "Others may be editing there too. Commit only if the person asks for that."
    if team.lane_channel and any(each.worktree for each in team.active):
        rule = (
            "Read there, but change no file, since that can stop the lane. Changes are for roles "
            "with a worktree."
        )
    return f"You work in the person's own checkout: {place}\n{rule}"


def _ways(team: Team, member: Member) -> _Ways:
    harness = BY_NAME.get(member.agent)
    if harness and harness.mcp_client:
        return _TOOLS
    update = f"merge the branch that is checked out in {field(team.root)}."
    commit = "use git."
    if team.lane_channel:
        update = (
            "once your earlier work has landed, `git reset --keep main`, unless lane-policy.json "
            "has another name for main."
        )
        commit = f"use git. If that file names a trailer, add --trailer 'NAME: {member.role}'."
    texts = {"brief": Blank("'TASK'"), "report": Blank("'WHAT YOU DID'")}
    submit = command("lane submit", member.branch, role=member.role, **texts)
    review = command("lane review", Blank("BRANCH"), role=member.role, approve=True)
    return _Ways(
        update,
        commit,
        f"if main has moved, rebase on it first. Then run: {submit}",
        mend="do as the message says, commit, and submit again.",
        queue="run `parley lane status`",
        show="`git diff main...BRANCH`.",
        verdict=f"`{review}`, or --reject 'WHY' in place of --approve.",
    )


def _concerning(role: str, tasks: list[Listed]) -> list[Listed]:
    """Its own come first."""
    found = [each for each in tasks if each["from"] == role or each["holder"] in (role, None)]
    return sorted(found, key=lambda each: each["holder"] != role)


def _about_tasks(channel: str, role: str, tasks: list[Listed]) -> Iterator[str]:
    if not tasks:
        return
    lines = [f"Open tasks on {channel} at this moment, with their senders' first words:"]
    for task in tasks[:_MOST_TASKS]:
        holder = "you" if task["holder"] == role else task["holder"] or "nobody"
        wait = ", not to be started yet" if task["waitsFor"] else ""
        title = json.dumps(task["title"], ensure_ascii=False)
        lines.append(
            field(f"- #{task['seq']} from {task['from']}, held by {holder}{wait}: {title}")
        )
    if rest := len(tasks[_MOST_TASKS:]):
        lines.append(f"For the other {rest}: {command('tasks', channel)}")
    lines.append(f"To read one whole: {command('messages show', channel, Blank('SEQ'))}")
    yield "\n".join(lines)
