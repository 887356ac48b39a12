"""The lane's window: it keeps `lane land --watch` running, and starts a worker for each respin.

It has no sandbox, so it can act whoever asked for the respin. But an agent can ask for one, so the
fresh worker is a copy of a member that the person agreed to, and there are only so many.
"""

import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

from parley_client import Channel
from parley_client.admin import setup
from parley_client.api.session import wake_for
from parley_client.errors import ParleyError, without_fix
from parley_client.lane import setbacks
from parley_client.lane.location import ROLE
from parley_client.lane.queue import Delivery
from parley_client.lane.records import Book, Records, now
from parley_client.store.channel import open_channel
from parley_client.store.home import Store
from parley_client.store.names import MAX_NAME
from parley_client.store.roster import HUMAN, Roster
from parley_client.team import lifecycle, plan, record, survey, tmux
from parley_client.team.lifecycle import Note
from parley_client.team.record import Member, Team
from parley_client.text.command_lines import command
from parley_client.transport.router import Router

MOST_WORKERS = 4
# Seconds between two `stat`s of the lane's records.
_POLL = 0.25


def keep_lane(store: Store, team: Team, note: Note) -> int:
    """Returns the exit code of `land`. While another holds the lane, ours waits its turn."""
    records, land, seen = Records(Path(team.root)), None, None
    if records.is_landing():
        note("waiting", "Another `parley lane land` holds the lane. This one starts when it ends.")
    try:
        while land is None or land.poll() is None:
            if land is None and not records.is_landing():
                land = subprocess.Popen([setup.command(), "lane", "land", "--watch"], cwd=team.root)
            if (stamp := records.folder.fingerprint(records.file.name)) != seen:
                seen = stamp
                try:
                    start_workers(store, team.channel, records, note)
                except ParleyError as error:  # Landing goes on.
                    note(error.code, error.message)
            time.sleep(_POLL)
    finally:
        if land:
            land.terminate()
            land.wait()
    return land.returncode


def start_workers(store: Store, channel: str, records: Records, note: Note) -> None:
    while due := next(_due(store, channel, records), None):
        team, book, delivery = due
        if producer := team.member(delivery.producer):
            with lifecycle.locked(store, channel, note):
                try:
                    said = _start(store, channel, producer, records, book, delivery, note)
                    to = [producer.role]
                except (ParleyError, OSError) as error:
                    said = (
                        f"No fresh worker was started for {delivery.branch}. {without_fix(error)}"
                    )
                    to = [HUMAN]
                note("respin", said)
                _tell(store, team, delivery, said, to if tmux.is_installed() else [*to, HUMAN])
        with record.editing(store, channel) as stored:
            stored.respun_until = delivery.withdrawn


def _due(store: Store, channel: str, records: Records) -> Iterator[tuple[Team, Book, Delivery]]:
    if (team := record.read(store, channel)) and team.respun_until:
        book = records.read()
        for each in sorted(book.since(team.respun_until), key=lambda each: each.withdrawn):
            if each.state == "respun" and team.respun_until < each.withdrawn <= now():
                yield team, book, each


def _start(
    store: Store,
    channel: str,
    producer: Member,
    records: Records,
    book: Book,
    delivery: Delivery,
    note: Note,
) -> str:
    """Returns what to tell the team."""
    team = record.require(store, channel)
    if sum(bool(each.redoes) for each in team.active) >= MOST_WORKERS:
        raise ParleyError(
            "too_many_workers",
            f"The team has {MOST_WORKERS} from respins already. Give the work to a member, or end "
            "those that have finished: parley team down ROLE",
        )
    member = plan.member(
        team,
        _free_role(store, team, producer),
        producer.agent,
        worktree=True,
        brief=producer.brief,
        model=producer.model,
        args=producer.args,
    )
    member.redoes = delivery.branch
    found = survey.add(store, channel, member)
    if not {*found.setup} <= {*team.setup}:  # An agent may have edited the file.
        add = command("team add", member.role, channel=channel, agent=member.agent, worktree=True)
        raise ParleyError(
            "confirmation_required",
            f"Its worktree needs set-up commands that you have not seen. To see them: {add}",
        )
    # First, so that no kill leaves a worker with nothing to do. A repeat picks the same role.
    brief = setbacks.brief_for(records.root, book, delivery)
    seq = _send_task(store, team, member, delivery, brief)
    found.team.respun_until = delivery.withdrawn
    try:
        lifecycle.start(store, found, note, is_inside=True)
    except ParleyError as error:
        again = f"Its task is #{seq}, for {member.role}. To try again: parley team up"
        raise ParleyError(error.code, f"{without_fix(error)} {again}") from error
    run = command("team run", channel, member.role)
    return (
        f"{delivery.branch} was respun, and {member.role} is its fresh worker, with task #{seq}. "
        f"{producer.role} is to drop those commits from its branch, and not submit them again. "
        f"What needs that work must wait for #{seq}."
        + ("" if tmux.is_installed() else f" With no tmux, the person must start it: {run}")
    )


def _free_role(store: Store, team: Team, producer: Member) -> str:
    """One that nobody ever held, so that it inherits no mail."""
    stem = producer.role.rpartition("-")[0] if producer.redoes else producer.role[: MAX_NAME - 5]
    rosters = [Roster(store, each) for each in (team.channel, team.lane_channel)]
    return next(
        role
        for role in (f"{stem}-{number}" for number in count(2))
        if not team.member(role) and not any(each.latest(role) for each in rosters)
    )


def _key(delivery: Delivery) -> str:
    return f"respin-{delivery.id}-{delivery.tip[:12]}"


def _send_task(store: Store, team: Team, member: Member, delivery: Delivery, brief: str) -> int:
    text = (
        f"Redo the work of {delivery.branch} on your own branch, and submit it to the lane. "
        f"Then tell {team.active[0].role if team.active else HUMAN}.\n\n{brief}"
    )
    text = text.encode("utf-8", "backslashreplace").decode()  # File names.
    with Channel(team.channel, ROLE, sid=team.lane_channel, home=store.path) as channel:
        channel.join()
        try:
            key = f"{_key(delivery)}-{member.role}"[:MAX_NAME]
            return channel.send(text, to=member.role, task=True, id=key)
        finally:
            channel.leave()


def _tell(store: Store, team: Team, delivery: Delivery, text: str, to: list[str]) -> None:
    roles = [*dict.fromkeys([*(each.role for each in team.active[:1]), *to])]
    with suppress(ParleyError, OSError), closing(Router(store)) as router:  # The window shows it.
        with open_channel(store, team.channel, "write") as files:
            seq = files.tell(roles, text, _key(delivery))
        if seq:
            wake_for(router, team.channel, seq)
