"""`parley team up`, `add` and `restart`: each shows what it would start, asks, and starts it."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from parley_client.admin import setup
from parley_client.cli.admin.setup import show_plan
from parley_client.cli.invocation import Invocation
from parley_client.cli.output import is_terminal
from parley_client.cli.parser import Parser
from parley_client.cli.team import preview
from parley_client.errors import ParleyError
from parley_client.harnesses.table import BY_NAME
from parley_client.store.home import Store
from parley_client.team import daemon, lifecycle, plan, survey, tmux, windows
from parley_client.team.survey import Survey
from parley_client.team.tmux import LANE, VIEWER

_AGENTS = ", ".join(sorted(BY_NAME))
_RESTARTED = (
    "This role's last session was ended for a restart, and could leave no note. "
    "Its files, mail and tasks are yours. See how far it got before you go on."
)


def add_team(parser: Parser) -> None:
    parser.add("--channel", metavar="NAME", help="the team's channel (default: this project's)")


def _add_common(parser: Parser) -> None:
    add_team(parser)
    parser.flag("--dry-run", help="only show what would start")
    parser.flag("-y", "--yes", help="do not ask")


def declare_team_up(parser: Parser) -> None:
    parser.add_text("goal", nargs="?", metavar="GOAL", help="a task for the first role")
    parser.add(
        "--roles",
        action="append",
        default=[],
        metavar="ROLE=AGENT,...",
        help=f"in place of those in parley.toml; the agents are {_AGENTS}",
    )
    parser.flag("-d", "--detach", help="stay in this terminal")
    _add_common(parser)


def team_up(run: Invocation) -> None:
    args, store = run.args, Store()
    run.mention_doubts()
    planned = survey.wanted(store, Path.cwd(), ",".join(args.roles), args.channel)
    found = _start(run, store, planned.channel, partial(survey.up, store, planned, args.goal))
    if found is None:
        return
    team, session = found.team, found.session
    for new in planned.members:
        old = team.require(new.role)
        if old not in found.members and survey.has_changed(old, new):
            run.output.note(
                "changed",
                f"{new.role} goes on as it was started. For its new settings, run "
                "`parley team down` and then `parley team up`.",
            )
    if args.goal is not None:
        run.output.note("goal", f"The goal is task #{team.goal_seq}.", seq=team.goal_seq)
    if not session.id:
        return
    if args.detach or args.json or not (is_terminal(sys.stdin) and is_terminal(sys.stdout)):
        run.output.note("detached", f"To go there: {tmux.show_command(team.channel, VIEWER)}")
    else:
        session.show(VIEWER)


def declare_team_add(parser: Parser) -> None:
    parser.add("member", metavar="ROLE", help="the new role")
    parser.add("--agent", required=True, help=_AGENTS)
    parser.add("--model", default="", help="as the agent names it")
    parser.add_text("--brief", default="", help="what the role is for")
    parser.flag("--worktree", help="give it a worktree of its own")
    _add_common(parser)


def team_add(run: Invocation) -> None:
    args, store = run.args, Store()
    run.mention_doubts()
    team = survey.find(store, Path.cwd(), args.channel)
    member = plan.member(
        team, args.member, args.agent, worktree=args.worktree, brief=args.brief, model=args.model
    )
    _start(run, store, team.channel, partial(survey.add, store, team.channel, member))


def declare_team_restart(parser: Parser) -> None:
    parser.add("member", metavar="ROLE", help="the role whose session is replaced")
    parser.add("--agent", help=f"{_AGENTS} (default: the same)")
    parser.add("--model", help="as the agent names it (default: the same, for the same agent)")
    parser.add_body("-m", "--message", help="a note for the new session")
    _add_common(parser)


def team_restart(run: Invocation) -> None:
    args, store = run.args, Store()
    run.mention_doubts()
    channel = survey.find(store, Path.cwd(), args.channel).channel
    note = _RESTARTED
    if args.message is not None:
        note = f"This role was restarted, with this note:\n{args.message}"
    look = partial(survey.restart, store, channel, args.member, args.agent, args.model, note)
    _start(run, store, channel, look)


def _start(
    run: Invocation, store: Store, channel: str, look: Callable[[], Survey]
) -> Survey | None:
    """None if nothing was changed. No lock is held while the person thinks."""
    note, is_inside = run.output.note, windows.is_inside(channel)
    windows.forget_caller(store)
    with lifecycle.locked(store, channel, note, to_look=True):
        shown = look()
    preview.show(run, store, shown, starts_daemon=daemon.is_due(store))
    agents = [*dict.fromkeys(each.agent for each in shown.members)]
    # Before set-up's long list, which would scroll what is being agreed to off the screen.
    if not run.args.dry_run and shown.runs_anything and not run.confirm("Start this?"):
        return None
    due = _setup_due(run, store, agents)
    if run.args.dry_run:
        note("dry_run", "Nothing was changed (dry run).")
        return None
    without = "Going on without. Agents may ask before each message, or not be woken."
    if due and not run.confirm("First make the changes of `parley setup`?", declined=without):
        due = None
    with lifecycle.locked(store, channel, note):
        found = look()
        if not shown.covers(found):
            raise ParleyError("config_changed", "The team changed meanwhile. Run this again.")
        windows.keep_scratch_private(store)
        if due and setup.make_plan(store, agents, remove=False).changes():  # Unless another has.
            setup.carry_out(store, agents, due, remove=False)
        daemon.start(store)
        if is_inside and found.note:
            windows.step_out()
        lifecycle.start(store, found, note, is_inside=is_inside)
    _report(run, found)
    return found


def _setup_due(run: Invocation, store: Store, agents: list[str]) -> setup.Plan | None:
    if not agents:
        return None
    try:
        due = setup.make_plan(store, agents, remove=False)
    except ParleyError as error:  # Such as a configuration that a tool of the user's manages.
        run.output.note(error.code, f"Set-up is left out: {error.message}")
        return None
    show_plan(run, store, due._replace(creates_store=False), remove=False)
    return due if due.changes() else None


def _report(run: Invocation, found: Survey) -> None:
    channel, session = found.team.channel, found.session
    if not found.windows:
        run.output.note("unchanged", "All of the team is running already.")
    elif not tmux.is_installed():
        run.output.note(
            "no_tmux", "tmux is not installed, so run each of these in a terminal of its own:"
        )
    for window in found.windows:
        name = window.lstrip(":")
        data: dict[str, object] = {"channel": channel, "window": name}
        data |= {"role": None if window in (VIEWER, LANE) else name}
        if tmux.is_installed():
            key = session.key(window)
            data |= {"kind": "started", "session": session.name, "key": key}
            run.output.result(data, f"Started {name}: {key}")
        else:
            line = " ".join(["parley", *windows.arguments(channel, window)])
            run.output.result(data | {"kind": "to_run", "run": line}, line)
