"""The commands that change a project: `board run`, `resume` and `undo`."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress

from parley_client.agents import choice
from parley_client.board import lifecycle, preflight, settings
from parley_client.board.run import Observer
from parley_client.board.summary import Summary
from parley_client.board.wording import with_flags
from parley_client.cli import hangup
from parley_client.cli.board.inspection import add_run
from parley_client.cli.board.progress import Progress
from parley_client.cli.board.reports import ending_text, preview_text, worded
from parley_client.cli.invocation import Invocation
from parley_client.cli.output import is_terminal
from parley_client.cli.parser import Parser
from parley_client.cli.texts import STDIN_NAMES
from parley_client.errors import ParleyError
from parley_client.text.command_lines import flag
from parley_client.text.escaping import field

_BLOCKED = 3


def declare_board_run(parser: Parser) -> None:
    parser.add_text(
        "task", nargs="?", metavar=None, help="what to build (default: the task of --contract)"
    )
    parser.add("--project", metavar="DIR", default=".", help="the git repository (default: here)")
    parser.flag("--trusted-task", help="accept that agents read this project and run its code")
    parser.flag("--dry-run", help="check everything and show the run, but start no agent")
    parser.add(
        "--contract", metavar="FILE", help="a ready-made plan, in place of the coordinator's"
    )
    parser.add("--run-id", metavar="LABEL", help="the run's name (default: a new one)")
    parser.flag("--allow-dirty", help="start from uncommitted changes, and keep them")
    parser.flag("--allow-non-git", help="let --dry-run look at a directory without git")
    parser.flag("--worktrees", help="build independent units at once, each in its own worktree")
    parser.add(
        "--worktree-setup", metavar="CMD", help="prepare each new worktree with this command"
    )
    _add_amendable(parser, list(settings.BOUNDS), defaults=True)
    _add_no_user(parser)


def board_run(run: Invocation) -> None:
    args = run.args
    run.mention_doubts(reads_stdin=args.contract in STDIN_NAMES)
    if args.allow_non_git and not args.dry_run:
        raise ParleyError("usage", "--allow-non-git is for --dry-run: only git can prove a scope.")
    request = preflight.request(args.task, args.project, args.contract, args.run_id, vars(args))
    chosen = request.brief.settings
    for code, text in request.notes:
        run.output.note(code, with_flags(text))
    if args.dry_run:
        preview = preflight.preview(request, allow_non_git=args.allow_non_git)
        run.output.result(preview, preview_text(preview))
        for warning in settings.warnings(chosen):
            run.output.note("board_warning", with_flags(warning))
    elif not args.trusted_task:
        titles = settings.titles(chosen)
        raise ParleyError(
            "untrusted_task",
            f"A run sends the task and the project's files to {titles}, and runs the "
            "project's code as you. Add --trusted-task to accept that, or --dry-run to look first.",
        )
    else:
        _follow(run, lambda observer: lifecycle.start(request, observer))


def declare_board_resume(parser: Parser) -> None:
    add_run(parser)
    _add_amendable(
        parser, [name for name in settings.BOUNDS if name in settings.RAISABLE], defaults=False
    )
    _add_no_user(parser)


def board_resume(run: Invocation) -> None:
    args = run.args
    _follow(run, lambda observer: lifecycle.resume(args.run, vars(args), observer))


def declare_board_undo(parser: Parser) -> None:
    add_run(parser)


def board_undo(run: Invocation) -> None:
    args = run.args
    restored, left = lifecycle.undo(args.run)
    lines = [f"restored {field(path)}" for path in restored] or ["Nothing to restore."]
    run.output.result({"run": args.run, "restored": restored, "left": left}, "\n".join(lines))
    for what in left:
        run.output.note("not_undone", f"Not undone: {field(what)}")


def _add_amendable(parser: Parser, bounds: list[str], *, defaults: bool) -> None:
    """The flags that `resume` shares with `run`. It has no defaults: the run's settings stay."""
    for name in bounds:
        bound = settings.BOUNDS[name]
        default = f", default {getattr(settings.DEFAULTS, name)}" if defaults else ""
        what = f"{bound.help} ({bound.low}..{bound.high}{default})"
        parser.add(flag(name), type=int, metavar="N", help=what)
    parser.add("--max-cost", type=float, metavar="USD", help="stop at this reported cost")
    unpriced = "stop once the calls that report no cost have used this many tokens"
    parser.add("--max-tokens", type=int, metavar="N", help=unpriced)
    parser.add(
        "--output",
        dest="outputs",
        action="append",
        metavar="PATH",
        help="a file or pattern that checks may write (can be repeated)",
    )
    for name, seat in settings.SEATS.items():
        agents = f"{seat.whose} agent: {', '.join(choice.NAMES)}"
        parser.add(flag(f"{name}_agent"), metavar="AGENT", help=agents)
        model = f"{seat.whose} model, or `default` for the agent's own choice"
        variable = f" (also {seat.variable})" if defaults else ""
        parser.add(flag(f"{name}_model"), metavar="MODEL", help=model + variable)


def _add_no_user(parser: Parser) -> None:
    parser.flag("--no-user", help="print plain lines, even in a terminal")


def _follow(run: Invocation, go: Callable[[Observer], Summary]) -> None:
    can_redraw = is_terminal(sys.stdout) and os.environ.get("TERM") != "dumb"
    progress = Progress(run.output, live=can_redraw and not run.args.no_user)
    try:
        with hangup.interrupting(run.output, "end"):
            summary = worded(go(progress))
    except BrokenPipeError:  # Elsewhere that is a success, but here 0 would mean GOOD.
        raise ParleyError("io_error", "The output was closed. See: parley board status") from None
    good = summary["state"] == "GOOD"
    if run.output.json and (summary["state"] == "paused" or summary["bound"]):
        summary["reason"] += "; to {to}: {command}".format_map(summary["next"][-1])
    ending: dict[str, object] = {
        "run": summary["run"],
        "result": "GOOD" if good else "BLOCKED",
        "reason": summary["reason"],
        "artifacts": summary["artifacts"],
        "channel": summary["channel"],
    }
    ending |= {key: summary[key] for key in ("notes", "suggestions") if summary[key]}
    if not good:
        ending["next"] = summary["next"]
    with suppress(BrokenPipeError):
        run.output.result({"event": "cost", "spent": summary["spent"]})
        run.output.result(ending, ending_text(summary))
    if not good:
        raise SystemExit(_BLOCKED)
