"""`parley board deliver`: the one place where the board meets the lane."""

from pathlib import Path

from parley_client.cli.invocation import Invocation
from parley_client.cli.lane.queue import finish, mention_reserved
from parley_client.cli.parser import Parser
from parley_client.lane import adopting, merging, policy, submitting
from parley_client.lane.records import Records

_PRODUCER, _REVIEWER = "board", "board-reviewer"


def declare_board_deliver(parser: Parser) -> None:
    parser.add("run", help="a GOOD run's name")
    parser.add("--branch", required=True, metavar="NAME", help="the new branch")


def board_deliver(run: Invocation) -> None:
    args = run.args
    from parley_client.board import integrity

    good, role = integrity.approved(args.run), args.role or _PRODUCER
    root, task, head = Path(good["project"]), good["task"], good["head"]
    records, rules = Records(root), policy.load(root)
    source = f"board run {args.run}"
    tip = adopting.as_branch(root, rules, args.branch, good["tree"], head, task, source)
    report = f"Board run {args.run} is GOOD. See: parley board show {args.run}"
    delivery, reserved = submitting.submit(
        records, rules, args.branch, role, brief=task, report=report
    )
    mention_reserved(run, reserved)
    # The board's reviewer saw only what the run changed.
    clean = head and merging.tree_of(root, head) == good["baseline_tree"]
    if not (head and clean and merging.contains(root, rules.ref, head)):
        why = f"The run began from work that is not on {rules.main}, so its review is not enough."
        run.output.note("not_reviewed", why)
    elif delivery.state == "queued":
        text = " ".join(["GOOD.", *good["review"]["suggestions"]])[: submitting.LONGEST_TEXT]
        delivery = submitting.review(
            records, rules, args.branch, _REVIEWER, "approve", text, seen=tip
        )
    finish(run, records, rules, delivery)
    undo = f"Its uncommitted copy in {root} would hold up the landing. To take that back: "
    run.output.note("still_in_checkout", f"{undo}parley board undo {args.run}")
