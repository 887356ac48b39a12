"""The lane's queue: `submit`, `cancel`, `review`, `respin` and `status`."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from parley_client.cli.invocation import Invocation
from parley_client.cli.parser import Parser
from parley_client.errors import ParleyError
from parley_client.lane import forecast, hooks, policy, proof, setbacks, status, submissions
from parley_client.lane.git import branches
from parley_client.lane.queue import Delivery, Proof, Verdict
from parley_client.lane.records import Book, Records, announce
from parley_client.lane.reservations import Reservation
from parley_client.repo import worktrees
from parley_client.repo.git import top_level
from parley_client.store.home import Store
from parley_client.store.roster import Roster
from parley_client.text.escaping import body, field
from parley_client.text.lists import named

# As for a `land` that met a red gate; 1 is for a command that could not do its job.
RED = 3


def declare_lane_submit(parser: Parser) -> None:
    _add_branch(parser)
    parser.add_text("--brief", default="", help="what you were asked to do")
    parser.add_text("--report", default="", help="what you did, and how you checked it")
    check = "a focused check to run on the tip, and record; repeat for several"
    parser.add("--check", action="append", default=[], metavar="CMD", help=check)
    scope = "a file, directory or pattern that the branch may change; repeat for several"
    parser.add("--scope", action="append", default=[], metavar="PATH", help=scope)


def lane_submit(run: Invocation) -> None:
    args, records = run.args, records_here()
    run.mention_doubts()
    rules = policy.load(records.root)
    proof.check_given(args.check, args.scope)
    checks = _run_checks(run, records, rules) if args.check else []
    delivery, reserved = submissions.submit(
        records,
        rules,
        args.branch,
        run.role(),
        brief=args.brief,
        report=args.report,
        checks=checks,
        scope=args.scope,
    )
    mention_reserved(run, reserved)
    finish(run, records, rules, delivery)
    mention_prospects(run, records, rules, delivery)
    run.output.note("channel", _how_to_hear(run, records.channel), channel=records.channel)
    if not all(each.passed for each in checks):
        raise SystemExit(RED)


def _how_to_hear(run: Invocation, channel: str) -> str:
    with suppress(ParleyError, OSError):  # The submission stands, whatever state the store is in.
        if run.args.role in Roster(Store(), channel).members:
            return f"You will be told on {channel} when it lands or comes back."
    return f"To be told if it comes back: {run.join_line(channel, run.args.role)}"


def _run_checks(run: Invocation, records: Records, rules: policy.Policy) -> list[Proof]:
    from parley_client.lane import proving  # Late: only these need an event loop.
    from parley_client.lane.gate import logs

    args = run.args
    tip = submissions.tip_to_check(records, rules, args.branch, run.role(), args.brief, args.report)
    if not tip:
        return []
    run.expect_to_wait()
    texts = list(dict.fromkeys(args.check))
    checks = proving.run(records, rules, tip, texts, partial(mention_kept, run))
    for each in checks:
        if not each.passed and each.log:
            said = body(logs.excerpt(Path(each.log).read_bytes()))
            text = f"{field(each.problem)}.\n{said}".rstrip()
            run.output.note("check_failed", text, log=each.log)
    return checks


def mention_prospects(
    run: Invocation, records: Records, rules: policy.Policy, delivery: Delivery
) -> None:
    """What its producer can mend now, before a review is spent on it."""
    if not delivery.is_open:
        return
    note, branch = run.output.note, delivery.branch
    for each in forecast.setbacks(records.root, records.read(), delivery, rules):
        told = field(f"The lane would send {branch} back: {each.why}. Mend it, and submit again.")
        if each.kind == "check" and each.evidence:
            told += f"\n{body(each.evidence)}"
        note("would_go_back", told, kind=each.kind)
    if paths := delivery.outside_scope:
        told = f"{branch} changes {named(paths)}, outside its scope."
        note("outside_scope", field(told), paths=paths)
    if waits := proof.lacking(delivery, rules):
        told = f"The policy requires {waits}. Give it with: {proof.way_to_give(delivery)}"
        note("proof_needed", field(told))


def declare_lane_cancel(parser: Parser) -> None:
    _add_branch(parser)


def lane_cancel(run: Invocation) -> None:
    args, records = run.args, records_here()
    rules = policy.load(records.root)
    finish(run, records, rules, submissions.cancel(records, rules, args.branch))


def declare_lane_review(parser: Parser) -> None:
    _add_branch(parser)
    parser.flag("--approve", help="the submitted tip may land")
    parser.add_text("--changed", help="it may land with your own commits on top")
    parser.add_text("--reject", help="it goes back, for this reason")
    parser.flag("--auto", help="let an agent review the branch, and improve it")
    parser.add("--agent", help="which agent does that; it implies --auto")
    parser.add("--model", help="with --auto: the agent's model (default: the board's workers')")


def lane_review(run: Invocation) -> None:
    args, records = run.args, records_here()
    run.mention_doubts()
    given: dict[Verdict, str | None] = {
        "approve": "" if args.approve else None,
        "changed": args.changed,
        "reject": args.reject,
    }
    chosen = [(verdict, text) for verdict, text in given.items() if text is not None]
    auto = args.auto or args.agent is not None
    if len(chosen) != (0 if auto else 1):
        raise ParleyError(
            "usage", "Give one of --approve, --changed TEXT, --reject TEXT and --auto."
        )
    if args.model is not None and not auto:
        raise ParleyError("usage", "--model goes only with --auto.")
    rules = policy.load(records.root)
    if auto:
        from parley_client.lane import reviewer  # Late: only this needs an event loop.

        run.expect_to_wait()
        role = args.role or reviewer.ROLE
        delivery = reviewer.review(
            records,
            rules,
            args.branch,
            role,
            agent=args.agent,
            model=args.model,
            note=run.output.note,
            on_kept=partial(mention_kept, run),
        )
    else:
        delivery = submissions.review(records, rules, args.branch, run.role(), *chosen[0])
    finish(run, records, rules, delivery)


def declare_lane_respin(parser: Parser) -> None:
    _add_branch(parser)
    parser.add_text("--why", required=True, help="why a rewake will not do")


def lane_respin(run: Invocation) -> None:
    args, records = run.args, records_here()
    run.mention_doubts()
    rules, role = policy.load(records.root), args.role or setbacks.COORDINATOR
    finish(run, records, rules, submissions.respin(records, rules, args.branch, args.why, role))


def declare_lane_status(parser: Parser) -> None:
    parser.flag("--all", help="list every delivery, and not only the open and the latest")


def lane_status(run: Invocation) -> None:
    args, records = run.args, records_here()
    data = status.status(records, policy.load(records.root), everything=args.all)
    lane = "`land` is running" if data["running"] else "no `land` is running"
    guard = data["guard"]
    if guard == "absent":
        guard += " (no hook keeps others from moving main)"
    head = (
        f"{data['main']} is at {data['tip'][:12]}; {lane}. Guard: {guard}. "
        f"Channel: {data['channel']}"
    )
    rows = [_line(each) for each in data["deliveries"]] or ["No deliveries."]
    rows += [field(hooks.warning(each)) for each in data["hooks"]]
    run.output.result(data, "\n".join([head, *rows]))


def records_here() -> Records:
    return Records(top_level(Path.cwd()))


def mention_reserved(run: Invocation, reserved: list[Reservation]) -> None:
    for each in reserved:
        run.output.note("reserved", field(f"{each}."), path=each.path, role=each.role)


def mention_kept(run: Invocation, refs: list[str]) -> None:
    run.output.note("work_kept", worktrees.kept_in_words(refs), refs=refs)


def finish(run: Invocation, records: Records, rules: policy.Policy, delivery: Delivery) -> None:
    """Tell the channel, and print the delivery as it now stands."""
    announce(records, partial(run.output.note, "channel_behind"))
    if delivery.pull:
        from parley_client.lane import pulls  # Late: it brings all of landing with it.

        try:
            pulls.stop_forge(records.root, rules, delivery)
        except ParleyError as error:
            text = f"The forge may still merge {delivery.pull.url}. Take it out of the queue there."
            run.output.note("still_enqueued", f"{text} {error.message}")
    show(run, records, rules, delivery)


def _add_branch(parser: Parser) -> None:
    parser.add("branch", help="a local branch")


def show(run: Invocation, records: Records, rules: policy.Policy, delivery: Delivery) -> None:
    tips = branches.tips(records.root) if delivery.is_open else {}
    book = records.read() if delivery.is_open else Book([])
    [data] = status.describe(records, book, [delivery], tips, rules)
    run.output.result(data, _line(data))


def _line(delivery: dict[str, Any]) -> str:
    state, setback, facts = delivery["state"], delivery["setback"], []
    if landing := delivery["landing"]:
        state += f" as {landing['commit'][:12]}"
        facts += [landing["acceptance"], landing["gate"]]
    elif setback:
        facts += [setback["why"], setback["archive"] and f"kept as {setback['archive']}"]
    elif review := delivery["review"]:
        facts += [f"reviewed by {review['role']}", review["text"]]
    if (pull := delivery["pull_request"]) and pull["url"] not in (setback or {}).get("why", ""):
        facts.append(pull["url"])
    facts.append(delivery["waits_for"] and f"waits for {delivery['waits_for']}")
    head = f"{delivery['branch']} ({delivery['tip'][:12]}, {delivery['producer']}) {state}"
    summary = ": ".join(filter(None, [head, "; ".join(filter(None, facts))]))
    below = [delivery["held"]] if landing and delivery["held"] else _proof_of(delivery)
    return "\n  ".join(map(field, [summary, *below]))


def _proof_of(delivery: dict[str, Any]) -> list[str]:
    """Only while it may still be judged."""
    if delivery["state"] not in ("queued", "rejected"):
        return []
    checks = [Proof(**each) for each in delivery["checks"]]
    return proof.in_words(delivery["tip"], checks, delivery["scope"], delivery["outside_scope"])
