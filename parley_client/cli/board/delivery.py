"""`parley board deliver`: the one place where the board meets the lane."""

from pathlib import Path

from parley_client.board import integrity
from parley_client.cli.invocation import Invocation
from parley_client.cli.lane.queue import finish, mention_reserved
from parley_client.cli.parser import Parser
from parley_client.lane import policy, submissions
from parley_client.lane.records import Records
from parley_client.text.command_lines import command

_PRODUCER, _REVIEWER = "board", "board-reviewer"


def declare_board_deliver(parser: Parser) -> None:
    parser.add("run", help="a GOOD run's name")
    parser.add("--branch", required=True, metavar="NAME", help="the new branch")


def board_deliver(run: Invocation) -> None:
    args = run.args
    good = integrity.approved(args.run)
    work = submissions.ReviewedWork(
        tree=good["tree"],
        head=good["head"],
        baseline_tree=good["baseline_tree"],
        task=good["task"],
        report=f"Board run {args.run} is GOOD. See: {command('board show', args.run)}",
        source=f"board run {args.run}",
        reviewer=_REVIEWER,
        approval=" ".join(["GOOD.", *good["review"]["suggestions"]]),
    )
    root = Path(good["project"])
    records, rules = Records(root), policy.load(root)
    adopted = submissions.adopt(records, rules, args.branch, args.role or _PRODUCER, work)
    mention_reserved(run, adopted.reserved)
    if not adopted.review_counts:
        why = f"The run began from work that is not on {rules.main}, so its review is not enough."
        run.output.note("not_reviewed", why)
    finish(run, records, rules, adopted.delivery)
    undo = f"Its uncommitted copy in {root} would hold up the landing. To take that back: "
    run.output.note("still_in_checkout", undo + command("board undo", args.run))
