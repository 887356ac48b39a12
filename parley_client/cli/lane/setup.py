"""`parley lane init` and `parley lane guard`."""

from parley_client.cli.invocation import Invocation
from parley_client.cli.lane.queue import records_here
from parley_client.cli.parser import Parser
from parley_client.errors import ParleyError
from parley_client.lane import policy
from parley_client.lane.git import hooks


def declare_lane_init(parser: Parser) -> None:
    gate = "a command that main must always pass; repeat for several"
    parser.add("--gate", action="append", default=[], metavar="CMD", help=gate)
    parser.flag("--hook", help="install the git hook that adds the trailer to each commit")


def lane_init(run: Invocation) -> None:
    args, records = run.args, records_here()
    rules, hook = policy.init(records.root, args.gate), None
    file = records.root / policy.FILE
    lines = [f"The policy is in {file}. It takes effect once it is committed on {rules.main}."]
    if args.hook:
        if not rules.trailer:
            raise ParleyError("usage", f"{policy.FILE} names no trailer for a hook to add.")
        hook = str(hooks.install(records.root, hooks.TRAILER, rules.ref, rules.trailer))
        lines.append(f"{hook} adds the {rules.trailer} trailer to each commit.")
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
        hook = hooks.install(records.root, hooks.GUARD, rules.ref, rules.trailer)
        text = f"{hook} guards {rules.main}."
    elif hooks.remove(records.root, hooks.GUARD):
        text = "The guard is removed."
    else:
        text = "The guard was not installed."
    run.output.result({"guard": args.action == "install"}, text)
