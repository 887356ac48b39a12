"""What runs in a role's window: it joins the role, starts the harness, and stays as its parent.

Until the harness has opened a session, nothing else can report on the role. So we do, from the
harness's settings and from the fact that its process lives.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from parley_client.errors import ParleyError
from parley_client.harnesses.launching import Launch, Launcher, Start, StartAgain, end
from parley_client.harnesses.table import BY_NAME
from parley_client.repo.git import common_dir
from parley_client.store.home import Store
from parley_client.store.session_states import BLOCKED, UNKNOWN, SessionState
from parley_client.team import briefing, record
from parley_client.team.record import Member, Team
from parley_client.team.seats import Seats

# A harness that asks nothing has opened its session long before this many seconds.
OPENING_TIMEOUT = 20.0
_POLL = 0.1
# Once it waits for the person, or is open.
_SLOW_POLL = 0.5
_BRIEF = "ITS BRIEFING"


def preview(store: Store, team: Team, member: Member) -> list[str]:
    """The command that `run` would start. It changes nothing."""
    return _launcher(member).preview(_start(team, member, _BRIEF, {}))


def run(store: Store, channel: str, role: str) -> int:
    """Returns the harness's exit code."""
    with _outliving_the_harness():
        while True:
            with suppress(StartAgain):
                return _run_once(store, channel, role)


def _run_once(store: Store, channel: str, role: str) -> int:
    team = record.read(store, channel)
    member = team and team.member(role)
    if not (team and member):
        raise ParleyError("no_team", f"{role} is in no team {channel}. Start one: parley team up")
    seats = Seats(store, team, member)
    seats.refuse_if_taken()
    directory = member.directory or team.root
    if not os.path.isdir(directory):
        raise ParleyError("io_error", f"{directory} is gone. To make it again: parley team up")
    os.chdir(directory)
    prompt = briefing.first_prompt(store, team, member)
    start = _start(team, member, prompt, _of_worktree(team, member))
    launch = _launcher(member).prepare(start)
    with seats.starting(launch.sid, _unopened(member, launch, time.time())), launch.around:
        try:
            harness = subprocess.Popen(launch.argv, env={**start.variables, **launch.variables})
        except OSError as error:
            cause = f"Cannot start {launch.argv[0]}: {error.strerror}."
            fix = f"Mend that, and run: parley team restart {role}"
            raise ParleyError("io_error", f"{cause} {fix}") from error
        try:
            _watch(harness, launch, seats, member)
        finally:
            end(harness)
    return harness.returncode if harness.returncode >= 0 else 128 - harness.returncode


def _launcher(member: Member) -> Launcher:
    harness = BY_NAME.get(member.agent)
    launcher: Launcher | None = harness and harness.module("launch")
    if launcher is None:
        raise ParleyError("usage", f"A team cannot start the agent {member.agent!r:.40}.")
    return launcher


def _start(team: Team, member: Member, prompt: str, of_worktree: dict[str, str]) -> Start:
    directory = member.directory or team.root
    own = {"PWD": directory, "PARLEY_MEMBER": f"{team.channel}/{member.role}"}
    return Start(
        Path(directory),
        member.role,
        prompt,
        member.model,
        tuple(member.args),
        resume=member.sid,
        variables=os.environ | of_worktree | own,
        of_worktree=tuple(of_worktree),
        guarded=(common_dir(Path(team.root)),) if member.worktree or team.lane_channel else (),
    )


def _of_worktree(team: Team, member: Member) -> dict[str, str]:
    if not member.worktree:
        return {}
    from parley_client.team import own_code  # Late: it loads trio.

    return own_code.variables(Path(team.root), Path(member.directory))


def _watch(harness: subprocess.Popen[bytes], launch: Launch, seats: Seats, member: Member) -> None:
    """Until the harness has ended."""
    began = time.time()
    while not _has_opened(harness, launch, seats):
        seats.report(_unopened(member, launch, began))
        if _ends_within(harness, _POLL if time.time() < began + OPENING_TIMEOUT else _SLOW_POLL):
            return
    if launch.joined:
        launch.joined(seats.sid)
    while seats.is_starting and not _ends_within(harness, _POLL):
        seats.end_start_unless_gone()
    # The id can change within the process, and the latest is the one to resume.
    while launch.opened and BY_NAME[member.agent].pid_variable:
        if _ends_within(harness, _SLOW_POLL):
            return
        if endpoint := launch.opened(harness.pid):
            with suppress(OSError, ParleyError):  # A full disk must not end the session.
                seats.remember(endpoint.session)
    harness.wait()


def _has_opened(harness: subprocess.Popen[bytes], launch: Launch, seats: Seats) -> bool:
    if launch.opened is None:
        return seats.is_live()
    if endpoint := launch.opened(harness.pid):
        seats.settle(endpoint)
    return endpoint is not None


def _unopened(member: Member, launch: Launch, began: float) -> SessionState:
    """The state of a role whose harness runs, and has no session yet."""
    harness, directory = BY_NAME[member.agent], os.getcwd()
    if launch.dialog:
        return SessionState(BLOCKED, began, launch.dialog, directory)
    if time.time() < began + OPENING_TIMEOUT:
        return SessionState(UNKNOWN, began, "starting", directory)
    detail = f"{harness.title} has opened no session: see whether its window shows a dialog"
    if harness.needs_for_bridge:
        detail += f", or else run `parley setup {harness.name}`"
    return SessionState(BLOCKED, began + OPENING_TIMEOUT, detail, directory)


def _ends_within(harness: subprocess.Popen[bytes], seconds: float) -> bool:
    time.sleep(seconds)  # A `wait` with a timeout would wake twenty times a second.
    return harness.poll() is not None


@contextmanager
def _outliving_the_harness() -> Iterator[None]:
    """Ctrl-C is the harness's to answer. A hang-up or TERM ends it first, and then us."""

    def leave(number: int, _frame: object) -> None:
        for each in endings:
            signal.signal(each, signal.SIG_IGN)  # A second one must not cut the clean-up short.
        raise SystemExit(128 + number)

    endings = [signal.SIGTERM]
    if sys.platform != "win32":
        endings.append(signal.SIGHUP)
    before = {each: signal.signal(each, leave) for each in endings}
    # Not SIG_IGN, which the harness would inherit.
    before[signal.SIGINT] = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
