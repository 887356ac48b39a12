"""Starting what a survey found missing, and ending a team.

Each step is safe to repeat, and the record is saved before what it tells of is made. So after a
kill at any point, `up` finishes the start and `down` finds all that there is to end.
"""

import errno
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from parley_client import Channel, process_table
from parley_client.admin import setup
from parley_client.admin.service.process import until
from parley_client.errors import ParleyError
from parley_client.lane import audience
from parley_client.lane.records import Records, now
from parley_client.operations.tasks import tasks_list
from parley_client.store.home import Store
from parley_client.store.lock import Lock
from parley_client.store.roster import HUMAN, Claim, Roster
from parley_client.team import daemon, record, survey, tmux, windows, workspaces
from parley_client.team.record import Member, Team
from parley_client.team.survey import Survey
from parley_client.team.tmux import LANE, VIEWER, Session
from parley_client.wake import excuses

Note = Callable[[str, str], None]
"""Takes a code and a text."""

_LOCK = "command.lock"
# Seconds for a tmux server to exit once it is empty. The user may have told it not to.
_SERVER_EXIT = 2.0


class Ended(NamedTuple):
    member: Member
    was_running: bool
    kept: str
    """What its worktree has, and so stays for. Empty if there is none any more."""


@contextmanager
def locked(store: Store, channel: str, note: Note, *, to_look: bool = False) -> Iterator[None]:
    """One command changes a team at a time. Only to look, no lock file is made."""
    lock = Lock(record.run_folder(store, channel), _LOCK)
    try:
        if (not to_look or lock.is_taken()) and not lock.acquire(0.5):
            note("waiting", f"Waiting for another command that is changing the team {channel}.")
            lock.acquire(float("inf"))
    except OSError as error:
        if error.errno not in (errno.EROFS, errno.EACCES, errno.EPERM):
            raise
        raise ParleyError(
            "read_only",
            f"The team's record is in {record.folder(store).path}, which is read-only here. "
            "Run this outside the sandbox.",
        ) from None
    try:
        yield
    finally:
        lock.release()


def start(store: Store, found: Survey, note: Note, *, is_inside: bool) -> None:
    """Under the lock. With no tmux, all is made ready for the person to run each command.

    A caller that `is_inside` a window has variables of its own role, which no other is to get.
    """
    team, session = found.team, found.session
    program = setup.command()
    if found.note:
        [member] = found.members
        with _outliving_our_window():
            _end(store, session, [member.role])
            _hand_over(store, team, member.role, found.note)
    _save(store, found)
    _tell_lane(team, team.active)
    workspaces.ensure(team, found.members, partial(note, "preparing"))
    _send_goal(store, team)
    if tmux.is_installed() and found.windows:
        commands = {w: [program, *windows.arguments(team.channel, w)] for w in found.windows}
        session.start(commands, team.root, windows.environment(store), keep_variables=is_inside)


@contextmanager
def _outliving_our_window() -> Iterator[None]:
    """An agent may restart itself, or end its own team. Its harness then passes the signal on."""
    numbers = [signal.SIGTERM]
    if sys.platform != "win32":
        numbers.append(signal.SIGHUP)
    # Not SIG_IGN, which our children would inherit.
    before = {each: signal.signal(each, lambda *_: None) for each in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _holders(store: Store, team: Team, role: str) -> Iterator[tuple[str, Claim, Channel]]:
    """On each of the team's channels. The session has ended, so we act in its name."""
    for name in filter(None, [team.channel, team.lane_channel]):
        if holder := Roster(store, name).members.get(role):
            with Channel(name, role, sid=holder.sid, home=store.path) as channel:
                yield name, holder, channel


def _hand_over(store: Store, team: Team, role: str, note: str) -> None:
    for name, _, channel in _holders(store, team, role):
        if name == team.channel:
            channel.handoff(note)
        else:
            channel.leave()


def _save(store: Store, found: Survey) -> None:
    team = found.team
    team.setup = found.setup or team.setup
    team.respun_until = team.respun_until or now()
    if record.read(store, team.channel) is None:
        record.save(store, team)
        return
    with record.editing(store, team.channel) as stored:
        for member in team.members:  # One that runs may have saved its session meanwhile.
            if member not in found.members and (same := stored.member(member.role)):
                member.sid = same.sid
        stored.take_over(team)


def _tell_lane(team: Team, members: list[Member]) -> None:
    """Who is in the team now, so that the lane wakes only those whom its news concerns."""
    if team.lane_channel:
        crew = audience.Crew(team.channel, [each.role for each in members])
        audience.save(Records(Path(team.root)).folder, crew)


def _send_goal(store: Store, team: Team) -> None:
    with Channel(team.channel, HUMAN, sid=HUMAN, home=store.path) as channel:
        if not any(store.fingerprint(team.channel)):  # So the person is its owner.
            channel.join()
        if team.goal and not team.goal_seq:
            seq = channel.send(team.goal, to=team.active[0].role, task=True, id=team.goal_id)
            with record.editing(store, team.channel) as stored:
                stored.goal_seq = team.goal_seq = seq


def _end(store: Store, session: Session, names: list[str]) -> None:
    panes = [session.panes[each].pid for each in names if session.is_running(each)]
    windows.end(store, session.channel, names, panes)


def down(store: Store, channel: str, roles: list[str], note: Note) -> list[Ended]:
    """Under the lock. With `roles`, only those end, and they leave the team."""
    team, session = record.require(store, channel), Session(store, channel, to_end=True)
    members = [team.require(each) for each in dict.fromkeys(roles)] or team.members
    running = {each.role for each in members if survey.is_running(store, session, each.role)}
    names = [each.role for each in members]
    if not roles:
        names = [*dict.fromkeys([*names, *session.panes, LANE, VIEWER])]
        for each in members:
            excuses.begin_rest(store, channel, each.role, each.sid)
    with _outliving_our_window():
        _end(store, session, names)
        if server := session.close(names):
            process = process_table.find(server)
            until(lambda: not (process and process_table.is_alive(process)), _SERVER_EXIT)
        if session.fault:
            note("tmux_failed", f"The processes have ended, but not their windows. {session.fault}")
        ended = [Ended(each, each.role in running, _remove(team, each)) for each in members]
        _vacate(store, team, ended, are_leaving=bool(roles))
        with suppress(ParleyError, OSError):  # Its repository may be gone.
            _tell_lane(team, [each for each in team.active if each not in members])
    return ended


def _remove(team: Team, member: Member) -> str:
    try:
        return workspaces.remove(team, member)
    except (ParleyError, OSError) as error:  # The others must still be seen to.
        return f"a fault that stops its removal ({error})"


def _vacate(store: Store, team: Team, ended: list[Ended], *, are_leaving: bool) -> None:
    busy = {each["holder"] for each in tasks_list(store, channel=team.channel)["tasks"]}
    with record.editing(store, team.channel) as stored:
        for member, _was_running, kept in ended:
            current = stored.require(member.role)
            # One that stays shows as gone. But a task's sender is told at once of one that leaves.
            stays = member.role in busy and not (are_leaving or member.is_retired)
            for _, holder, channel in _holders(store, team, member.role):
                if holder.sid == current.sid and not stays:
                    channel.leave()
            has_finished = member.redoes and not kept and member.role not in busy
            if not (are_leaving or has_finished or member.is_retired):
                continue
            current.is_retired, current.sid = True, ""
            if not kept:
                stored.members.remove(current)
        if not are_leaving:  # A respin while the team is down is someone else's to see to.
            stored.respun_until = ""


def stop_daemon(store: Store, channel: str) -> bool:
    """If a team started it, and nothing needs it now. Returns whether it was stopped."""
    teams = record.every(store)
    for other in (each for each in teams if each.channel != channel):
        is_changing = Lock(record.run_folder(store, other.channel), _LOCK).is_taken()
        if is_changing or survey.is_up(store, other):
            return False
    return daemon.stop_if_unused(store, teams)
