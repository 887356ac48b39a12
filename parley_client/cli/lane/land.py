"""`parley lane land`."""

from contextlib import suppress
from functools import partial

from parley_client.cli.invocation import Invocation
from parley_client.cli.lane.queue import mention_kept, records_here, show
from parley_client.cli.output import OutputClosed
from parley_client.cli.parser import Parser
from parley_client.errors import ParleyError
from parley_client.lane import landing
from parley_client.lane.policy import Policy
from parley_client.lane.queue import Delivery
from parley_client.lane.records import Records
from parley_client.repo.git import check_version

# The exit code of a `land` that sent a delivery back.
_WENT_BACK = 3


def declare_lane_land(parser: Parser) -> None:
    parser.flag("--watch", help="keep the lane, and land each delivery as it becomes ready")


def lane_land(run: Invocation) -> None:
    args, records = run.args, records_here()
    check_version(records.root)
    run.expect_to_wait("end" if args.watch else "go_on")
    with records.lane():
        lander = landing.Lander(records, partial(_show, run, records), run.output.note)
        lander.judge.on_kept = partial(mention_kept, run)
        if args.watch:
            run.output.note("watching", f"Holding the lane. Its channel is {records.channel}.")
            landing.keep_landing(lander, partial(_note, run))
        try:
            lander.drain()
        except ParleyError as error:
            if not lander.went_back:
                raise
            run.output.error(run.explain(error), plain=False)
    if lander.went_back:
        raise SystemExit(_WENT_BACK)
    if not lander.landed:
        run.output.note("nothing_ready", "Nothing is ready to land. See: parley lane status")


def _show(run: Invocation, records: Records, rules: Policy, delivery: Delivery) -> None:
    with suppress(OutputClosed):  # Or exit 0 would call half a landing complete.
        show(run, records, rules, delivery)


def _note(run: Invocation, error: ParleyError) -> None:
    run.output.note(error.code, run.explain(error).message)
