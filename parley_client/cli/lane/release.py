"""`parley lane release`."""

from functools import partial

from parley_client.cli.invocation import Invocation
from parley_client.cli.lane.queue import RED, mention_kept, records_here
from parley_client.lane import gate, policy


def lane_release(run: Invocation) -> None:
    records = records_here()
    run.expect_to_wait()
    rules = policy.load(records.root)
    receipt = gate.release(records, rules, partial(mention_kept, run))
    skips = "not reported" if receipt["skips"] is None else receipt["skips"]
    outcome = f"failed: {receipt['problem']}" if receipt["problem"] else "passed"
    lines = [f"{rules.main} at {receipt['commit'][:12]} {outcome}."]
    if hint := gate.variable_hint(records.root, rules, receipt["problem"], receipt["excerpt"]):
        lines.append(hint)
    if not rules.release_gate:
        lines.append("The release check was skipped: release_gate is empty.")
    lines += [
        f"Tree: {receipt['tree']}",
        f"Skipped tests: {skips}",
        f"Log: {receipt['log']}",
        f"Receipt: {receipt['receipt']}",
    ]
    run.output.result(receipt, "\n".join([*lines, "", receipt["excerpt"]]).rstrip())
    if receipt["problem"]:
        raise SystemExit(RED)
