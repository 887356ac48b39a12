"""The commands that only look: `board validate`, `status`, `show` and `verify`."""

from parley_client.board import contract, integrity, scope, settings, summary
from parley_client.cli.board.reports import show_text, status_text, worded
from parley_client.cli.invocation import Invocation
from parley_client.cli.parser import Parser
from parley_client.text.escaping import field
from parley_client.text.lists import named


def declare_board_validate(parser: Parser) -> None:
    parser.add("file", help="the contract")
    parser.add("--max-units", type=int, metavar="N", help="as for `board run`")


def board_validate(run: Invocation) -> None:
    args = run.args
    limit = settings.resolve(vars(args), {}).max_units
    valid = contract.parse(contract.read(args.file), max_units=limit)
    for why in scope.left_out(valid.scope):
        run.output.note("scope_left_out", f"{why}.")
    units = valid.ids
    run.output.result({"valid": True, "units": units}, f"Valid. Units: {', '.join(units)}")


def declare_board_status(parser: Parser) -> None:
    parser.add("run", nargs="?", help="only this run")


def board_status(run: Invocation) -> None:
    args = run.args
    found, unreadable = ([summary.look(args.run)[0]], {}) if args.run else summary.runs()
    for name, why in unreadable.items():
        run.output.note("unreadable_run", f"{name}: {why}", run=name)
    if run.output.json:
        run.output.data(*map(worded, found))
    else:
        run.output.text(status_text(found))


def declare_board_show(parser: Parser) -> None:
    add_run(parser)


def board_show(run: Invocation) -> None:
    args = run.args
    found, state = summary.look(args.run)
    shown, steps = worded(found), [worded(step) for step in summary.steps(state)]
    run.output.result({**shown, "steps": steps}, show_text(shown, state))


def declare_board_verify(parser: Parser) -> None:
    add_run(parser)


def board_verify(run: Invocation) -> None:
    args = run.args
    files, changed = integrity.verify(args.run)
    text = f"The ledger and all {files} files of evidence match their hashes."
    if changed:
        text += f"\nThe project has changed since: {field(named(changed, 20))}"
    run.output.result({"run": args.run, "files": files, "changedSince": changed}, text)


def add_run(parser: Parser) -> None:
    parser.add("run", help="the run's name")
