"""`parley lane init` and `parley lane guard`."""

from parley_client.cli.invocation import Invocation
from parley_client.cli.lane.queue import records_here
from parley_client.cli.parser import Parser
from parley_client.errors import ParleyError
from parley_client.lane import hooks, policy


def declare_lane_init(parser: Parser) -> None:
    gate = "a command that main must always pass; repeat for several"
    parser.add("--gate", action="append", default=[], metavar="CMD", help=gate)
    parser.flag("--hook", help="install the git hook that adds the trailer to each commit")
    parser.flag("--no-hook", help="remove that hook")


def lane_init(run: Invocation) -> None:
    args, records = run.args, records_here()
    if args.hook and args.no_hook:
        raise ParleyError("usage", "Give --hook or --no-hook, not both.")
    rules, hook = policy.init(records.root, args.gate), None
    file = records.root / policy.FILE
    lines = [f"The policy is in {file}. It takes effect once it is committed on {rules.main}."]
    if args.hook:
        if not rules.trailer:
            raise ParleyError("usage", f"{policy.FILE} names no trailer for a hook to add.")
        hook = str(hooks.install(records.root, hooks.TRAILER, rules))
        lines.append(f"{hook} adds the {rules.trailer} trailer to each commit.")
    elif args.no_hook:
        was_there = hooks.remove(records.root, hooks.TRAILER)
        lines.append("The hook is removed." if was_there else "The hook was not installed.")
    elif rules.trailer:
        lines.append(
            f"Each commit needs a {rules.trailer} trailer. For a hook that adds it: "
            "parley lane init --hook"
        )
    run.output.result({"file": str(file), "main": rules.main, "hook": hook}, "\n".join(lines))


def declare_lane_guard(parser: Parser) -> None:
    parser.add("action", choices=("install", "remove"), help="what to do with the hook")


def lane_guard(run: Invocation) -> None:
    args, records = run.args, records_here()
    if args.action == "install":
        rules = policy.load(records.root)
        hook = hooks.install(records.root, hooks.GUARD, rules)
        there = f", here and on {rules.remote}" if rules.remote else ""
        text = f"The hooks in {hook.parent} guard {rules.main}{there}."
    elif hooks.remove(records.root, hooks.GUARD):
        text = "The guard is removed."
    else:
        text = "The guard was not installed."
    run.output.result({"guard": args.action == "install"}, text)
