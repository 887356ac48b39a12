"""`parley lane requeue`."""

from functools import partial

from parley_client.cli.invocation import Invocation
from parley_client.cli.lane.queue import records_here, show
from parley_client.errors import ParleyError
from parley_client.lane import policy, requeueing
from parley_client.lane.records import announce
from parley_client.repo.git import check_version


def lane_requeue(run: Invocation) -> None:
    records, note = records_here(), run.output.note
    check_version(records.root)
    if records.is_landing():
        raise ParleyError("busy", "A `parley lane land` holds the lane. Stop that first.")
    with records.lane():
        outcome = requeueing.requeue(records, policy.load(records.root))
    announce(records, partial(note, "channel_behind"))
    rules = policy.load(records.root)
    if outcome.left:
        note("commits_set_aside", outcome.loss_in_words(rules.main))
    if not outcome.deliveries:
        note("nothing_unpushed", f"No landing awaits a push to {rules.remote}.")
        return
    told = f"{rules.main} is back at {outcome.tip[:12]}."
    if rules.publish == "push":
        told += (
            f' If it is protected on {rules.remote}, commit "publish": "pull-request" in '
            f"{policy.FILE} on your own {rules.main}."
        )
    note("requeued", f"{told} Then run: parley lane land")
    for delivery in outcome.deliveries:
        show(run, records, rules, delivery)
