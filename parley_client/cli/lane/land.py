"""`parley lane land`."""

import os
import tempfile
from contextlib import suppress
from functools import partial

from parley_client.cli.invocation import Invocation
from parley_client.cli.lane.queue import mention_kept, records_here, show
from parley_client.cli.output import OutputClosed
from parley_client.cli.parser import Parser
from parley_client.errors import ParleyError
from parley_client.lane import draining, policy
from parley_client.lane.lander import Lander
from parley_client.lane.policy import Policy
from parley_client.lane.queue import Delivery
from parley_client.lane.records import Records
from parley_client.repo.git import check_version

# The exit code of a `land` that sent a delivery back.
_WENT_BACK = 3


def declare_lane_land(parser: Parser) -> None:
    parser.flag("--watch", help="keep the lane, and land each delivery as it becomes ready")
    parser.flag("--no-wait", help="with pull requests: do not wait for the forge's checks")
    parser.add_timeout()
    parser.add(
        "--gate-mode",
        choices=("policy", "none"),
        default="policy",
        help="run the policy's gate (the default), or none if the policy allows that",
    )


def lane_land(run: Invocation) -> None:
    if scratch := os.environ.get("PARLEY_SCRATCH"):  # A team's, which its agents cannot write.
        tempfile.tempdir = scratch
    args, records = run.args, records_here()
    check_version(records.root)
    if args.watch and (args.no_wait or args.timeout):
        raise ParleyError("usage", "--watch never ends, so it takes no --no-wait or --timeout.")
    ungated = args.gate_mode == "none"
    if ungated and not policy.load(records.root).allow_ungated:
        raise ParleyError(
            "gate_required",
            f'--gate-mode none needs "allow_ungated": true in {policy.FILE} on main. '
            "To land with the gate, leave the flag out.",
        )
    run.expect_to_wait("end" if args.watch else "go_on")
    with records.lane():
        lander = Lander(records, partial(_show, run, records), run.output.note, ungated=ungated)
        lander.judge.on_kept = partial(mention_kept, run)
        if args.watch:
            run.output.note("watching", f"Holding the lane. Its channel is {records.channel}.")
            draining.keep_landing(lander, partial(_note, run))
        try:
            draining.Drainer(lander).finish(args.timeout, wait=not args.no_wait)
        except ParleyError as error:
            if not lander.went_back:
                raise
            run.output.error(run.explain(error), plain=False)
    if lander.went_back:
        raise SystemExit(_WENT_BACK)
    if not (lander.landed or lander.waits):
        run.output.note("nothing_ready", "Nothing is ready to land. See: parley lane status")


def _show(run: Invocation, records: Records, rules: Policy, delivery: Delivery) -> None:
    with suppress(OutputClosed):  # Or exit 0 would call half a landing complete.
        show(run, records, rules, delivery)


def _note(run: Invocation, error: ParleyError) -> None:
    run.output.note(error.code, run.explain(error).message)
