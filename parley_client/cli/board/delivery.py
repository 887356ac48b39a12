"""`parley board deliver`: the one place where the board meets the lane."""

from functools import partial
from pathlib import Path

from parley_client.board import delivering, integrity
from parley_client.cli.invocation import Invocation
from parley_client.cli.lane.queue import finish, mention_prospects, mention_reserved
from parley_client.cli.parser import Parser
from parley_client.errors import Fixable, ParleyError
from parley_client.lane import policy, submissions
from parley_client.lane.records import Records
from parley_client.repo import commits
from parley_client.text.command_lines import command
from parley_client.text.escaping import field

_PRODUCER, _REVIEWER = "board", "board-reviewer"


def declare_board_deliver(parser: Parser) -> None:
    parser.add("run", help="a GOOD run's name")
    parser.add("--branch", required=True, metavar="NAME", help="the new branch")
    parser.add("-m", "--message", metavar="TEXT", help="the commit's message (default: the task)")
    parser.flag("--hooks", help="run the repository's commit hooks")


def board_deliver(run: Invocation) -> None:
    args = run.args
    if args.message is not None and not args.message.strip():
        raise ParleyError("usage", "The commit's message is empty.")
    good = integrity.approved(args.run)
    root, tree = Path(good["project"]), good["tree"]
    rules = _lane_of(root)
    words = args.message.strip() if args.message else delivering.message_for(good["task"])
    text = rules.message(words, "", f"board run {args.run}") if rules else commits.message(words)
    if args.hooks:
        make = partial(delivering.through_hooks, args.run, tree, text)
    else:
        make = partial(commits.commit, root, tree, text=text)
    tip = delivering.to_branch(root, args.branch, tree, good["head"], make)
    if rules:
        _submit(run, rules, good, tip)
    else:
        said = f"{field(args.branch)} has run {args.run} as commit {tip[:12]}."
        run.output.result({"run": args.run, "branch": args.branch, "tip": tip}, said)
        if earlier := delivering.uncommitted_before(good):
            what = "The commit also holds what was uncommitted when the run began"
            run.output.note("not_reviewed", f"{what}, which nobody reviewed: {field(earlier)}")
    what = "hold up the landing" if rules else "be in the way of a merge"
    undo = f"Its uncommitted copy in {root} would {what}. To take that back: "
    run.output.note("still_in_checkout", undo + command("board undo", args.run))


def _lane_of(root: Path) -> policy.Policy | None:
    try:
        return policy.load(root)
    except Fixable:  # There is no policy at all, as against one that cannot be used.
        return None


def _submit(run: Invocation, rules: policy.Policy, good: integrity.Approved, tip: str) -> None:
    args, records = run.args, Records(Path(good["project"]))
    work = submissions.ReviewedWork(
        tip=tip,
        head=good["head"],
        baseline_tree=good["baseline_tree"],
        task=good["task"],
        report=f"Board run {args.run} is GOOD. See: {command('board show', args.run)}",
        reviewer=_REVIEWER,
        approval=" ".join(["GOOD.", *good["review"]["suggestions"]]),
    )
    adopted = submissions.adopt(records, rules, args.branch, args.role or _PRODUCER, work)
    mention_reserved(run, adopted.reserved)
    if not adopted.review_counts:
        why = f"The run began from work that is not on {rules.main}, so its review is not enough."
        run.output.note("not_reviewed", why)
    finish(run, records, rules, adopted.delivery)
    mention_prospects(run, records, rules, adopted.delivery)
