"""Starting and inspecting runs. The board's modules are heavy, so each loads late."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from parley_client.cli.invocation import Invocation
from parley_client.cli.output import is_terminal
from parley_client.cli.parser import Parser
from parley_client.errors import ParleyError
from parley_client.text.escaping import field
from parley_client.text.lists import named

if TYPE_CHECKING:
    from parley_client.board.run import Observer
    from parley_client.board.summary import Summary

_BLOCKED = 3


def declare_board_run(parser: Parser) -> None:
    from parley_client.board import settings

    parser.add("task", nargs="?", help="what to build (default: the task of --contract)")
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
    parser.add("--max-cost", type=float, metavar="USD", help="stop at this reported cost")
    for name, bound in settings.BOUNDS.items():
        limits = f"{bound.low}..{bound.high}, default {getattr(settings.DEFAULTS, name)}"
        parser.add(settings.flag(name), type=int, metavar="N", help=f"{bound.help} ({limits})")
    for name, model in settings.MODELS.items():
        default = f"{model.variable}, or {getattr(settings.DEFAULTS, name)}"
        parser.add(settings.flag(name), metavar="MODEL", help=f"{model.help} ({default})")
    _add_no_user(parser)


def board_run(run: Invocation) -> None:
    args = run.args
    from parley_client.board import launching, preflight, settings

    chosen = settings.resolve(vars(args), os.environ)
    if args.allow_non_git and not args.dry_run:
        raise ParleyError("usage", "--allow-non-git is for --dry-run: only git can prove a scope.")
    request = preflight.request(args.task, args.project, args.contract, args.run_id, chosen)
    if args.dry_run:
        from parley_client.cli.board.reports import preview_text

        preview = preflight.preview(request, allow_non_git=args.allow_non_git)
        run.output.result(preview, preview_text(preview))
    elif not args.trusted_task:
        raise ParleyError(
            "untrusted_task",
            "A run sends the task and the project's files to Claude and Codex, and runs the "
            "project's code as you. Add --trusted-task to accept that, or --dry-run to look first.",
        )
    else:
        _follow(run, lambda observer: launching.start(request, observer))


def declare_board_resume(parser: Parser) -> None:
    _add_run(parser)
    _add_no_user(parser)


def board_resume(run: Invocation) -> None:
    args = run.args
    from parley_client.board import launching

    _follow(run, lambda observer: launching.resume(args.run, observer))


def declare_board_validate(parser: Parser) -> None:

    parser.add("file", help="the contract")
    parser.add("--max-units", type=int, metavar="N", help="as for `board run`")


def board_validate(run: Invocation) -> None:
    args = run.args
    from parley_client.board import contract, settings

    limit = settings.resolve(vars(args), {}).max_units
    units = contract.parse(contract.read(args.file), max_units=limit).ids
    run.output.result({"valid": True, "units": units}, f"Valid. Units: {', '.join(units)}")


def declare_board_status(parser: Parser) -> None:
    parser.add("run", nargs="?", help="only this run")


def board_status(run: Invocation) -> None:
    args = run.args
    from parley_client.board import summary
    from parley_client.cli.board.reports import status_text

    found, unreadable = ([summary.look(args.run)[0]], {}) if args.run else summary.runs()
    for name, why in unreadable.items():
        run.output.note("unreadable_run", f"{name}: {why}", run=name)
    if run.output.json:
        run.output.data(*found)
    else:
        run.output.text(status_text(found))


def declare_board_show(parser: Parser) -> None:
    _add_run(parser)


def board_show(run: Invocation) -> None:
    args = run.args
    from parley_client.board import summary
    from parley_client.cli.board.reports import show_text

    found, state = summary.look(args.run)
    run.output.result({**found, "steps": summary.steps(state)}, show_text(found, state))


def declare_board_verify(parser: Parser) -> None:
    _add_run(parser)


def board_verify(run: Invocation) -> None:
    args = run.args
    from parley_client.board import aftercare

    files, changed = aftercare.verify(args.run)
    text = f"The ledger and all {files} files of evidence match their hashes."
    if changed:
        text += f"\nThe project has changed since: {field(named(changed, 20))}"
    run.output.result({"run": args.run, "files": files, "changedSince": changed}, text)


def declare_board_undo(parser: Parser) -> None:
    _add_run(parser)


def board_undo(run: Invocation) -> None:
    args = run.args
    from parley_client.board import aftercare

    restored, left = aftercare.undo(args.run)
    lines = [f"restored {field(path)}" for path in restored] or ["Nothing to restore."]
    run.output.result({"run": args.run, "restored": restored, "left": left}, "\n".join(lines))
    for what in left:
        run.output.note("not_undone", f"Not undone: {field(what)}")


def _add_run(parser: Parser) -> None:
    parser.add("run", help="the run's name")


def _add_no_user(parser: Parser) -> None:
    parser.flag("--no-user", help="print plain lines, even in a terminal")


def _follow(run: Invocation, go: "Callable[[Observer], Summary]") -> None:
    from parley_client.cli.board.progress import Progress
    from parley_client.cli.board.reports import ending_text

    watched = is_terminal(sys.stdout) and os.environ.get("TERM") != "dumb"
    progress = Progress(run.output, live=watched and not run.args.no_user)
    run.expect_to_wait()
    try:
        summary = go(progress)
    except BrokenPipeError:  # Elsewhere that is a success, but here 0 would mean GOOD.
        raise ParleyError("io_error", "The output was closed. See: parley board status") from None
    good = summary["state"] == "GOOD"
    if summary["state"] == "paused" and run.output.json:
        summary["reason"] += f"; to go on: parley board resume {summary['run']}"
    ending = {
        "run": summary["run"],
        "result": "GOOD" if good else "BLOCKED",
        "reason": summary["reason"],
        "artifacts": summary["artifacts"],
        "channel": summary["channel"],
    }
    with suppress(BrokenPipeError):
        run.output.result({"event": "cost", "spent": summary["spent"]})
        run.output.result(ending, ending_text(summary))
    if not good:
        raise SystemExit(_BLOCKED)
