"""`parley team down`."""

from pathlib import Path

from parley_client.cli.invocation import Invocation
from parley_client.cli.parser import Parser
from parley_client.cli.team.starting import add_team
from parley_client.errors import ParleyError
from parley_client.store.home import Store
from parley_client.team import lifecycle, survey, windows
from parley_client.text.escaping import field


def declare_team_down(parser: Parser) -> None:
    parser.add("members", nargs="*", metavar="ROLE", help="end only these, which leave the team")
    add_team(parser)


def team_down(run: Invocation) -> None:
    args, store = run.args, Store()
    channel = survey.find(store, Path.cwd(), args.channel).channel
    if windows.is_inside(channel):
        windows.step_out()
    windows.forget_caller(store)
    with lifecycle.locked(store, channel, run.output.note):
        windows.keep_scratch_private(store)
        ended = lifecycle.down(store, channel, args.members, run.output.note)
        try:
            has_stopped = not args.members and lifecycle.stop_daemon(store, channel)
        except ParleyError as error:  # The kept worktrees must still be named.
            run.output.note(error.code, f"The daemon is left running: {error.message}")
            has_stopped = False
    for member, was_running, kept in ended:
        text = f"{member.role}: {'ended' if was_running else 'was not running'}."
        if kept:
            text += (
                f" Its worktree is kept, since it has {field(kept)}:\n  {field(member.directory)}"
            )
        worktree = {"directory": member.directory, "branch": member.branch, "why": kept}
        data = {"channel": channel, "role": member.role, "wasRunning": was_running}
        run.output.result(data | {"kept": worktree if kept else None}, text)
    if has_stopped:
        run.output.note("daemon_stopped", "Stopped the daemon, which a team had started.")
    if not args.members:
        run.output.note("down", f"The team {channel} is down. `parley team up` resumes it.")
