"""`parley team run`, which is what a window runs, and `parley team attach`."""

import os
import sys
from pathlib import Path

from parley_client.admin import setup
from parley_client.cli.invocation import Invocation
from parley_client.cli.output import is_terminal
from parley_client.cli.parser import Parser
from parley_client.errors import ParleyError
from parley_client.store.home import Store
from parley_client.store.names import check_name
from parley_client.team import record, windows
from parley_client.team.tmux import LANE, VIEWER, Session


def declare_team_run(parser: Parser) -> None:
    parser.add_channel()
    parser.add("member", nargs="?", metavar="ROLE", help="the role whose agent to run")
    parser.flag("--lane", help="run the lane instead, which starts a worker for each respin")
    parser.flag("--viewer", help="run the viewer instead")


def team_run(run: Invocation) -> None:
    args, store, note = run.args, Store(), run.output.note
    if [args.member is not None, args.lane, args.viewer].count(True) != 1:
        raise ParleyError("usage", "Give exactly one of a role, --lane and --viewer.")
    # When a program ends, tmux scrolls its first line out of sight. That must not be an error.
    note("starting", f"Team {args.channel}")
    team = record.require(store, check_name("channel", args.channel))
    windows.forget_caller(store)
    # Late, each: a team starts all its windows at once.
    if args.viewer:
        program = setup.command()
        os.environ["TMPDIR"] = windows.keep_scratch_private(store)
        os.chdir(team.root)
        with windows.occupying(store, team.channel, VIEWER):  # So `down` needs no tmux to find it.
            os.execv(program, [program, "watch"])
    elif args.lane:
        from parley_client.team import respins

        os.environ["PARLEY_SCRATCH"] = windows.keep_scratch_private(store)
        run.expect_to_wait()
        with windows.occupying(store, team.channel, LANE):
            raise SystemExit(respins.keep_lane(store, team, note))
    else:
        from parley_client.team import running

        role = team.require(check_name("role", args.member)).role
        with windows.occupying(store, team.channel, role):
            code = running.run(store, team.channel, role)
        note("ended", f"{role} has ended. To resume its session: parley team up")
        raise SystemExit(code)


def declare_team_attach(parser: Parser) -> None:
    parser.add("channel", nargs="?", help="the team's channel (default: this project's)")
    parser.add("member", nargs="?", metavar="ROLE", help="whose window (default: the viewer's)")


def team_attach(run: Invocation) -> None:
    from parley_client.team import survey  # Late: `team run` does without.

    store, channel, role = Store(), run.args.channel, run.args.member
    if channel and role is None and not record.read(store, check_name("channel", channel)):
        channel, role = None, channel  # A role's name is enough.
    running = [each for each in record.every(store) if Session(store, each.channel).panes]
    is_plain = channel is None and len(running) == 1  # Wherever we are, it can mean no other.
    team = running[0] if is_plain else survey.find(store, Path.cwd(), channel)
    session = Session(store, team.channel)
    window = team.require(role).role if role else VIEWER
    if role is None and window not in session.panes:
        window = next(iter(session.panes), VIEWER)
    if window not in session.panes:
        raise ParleyError(
            "no_window", f"{role or team.channel} has no window in tmux. Start it: parley team up"
        )
    if not (session.is_around_us() or (is_terminal(sys.stdin) and is_terminal(sys.stdout))):
        raise ParleyError("usage", "This is for a person at a terminal. See: parley status")
    session.show(window)
