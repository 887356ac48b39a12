"""`parley messages log` and `show`."""

from parley_client.api.paging import log_pages
from parley_client.cli.invocation import Invocation
from parley_client.cli.parser import Parser
from parley_client.cli.rendering import Printer, plural, preview, report_cut
from parley_client.cli.times import moment
from parley_client.operations import history
from parley_client.operations.paging import Bounds, fit


def declare_messages_log(parser: Parser) -> None:
    parser.add_channel()
    usual = history.LOG_LIMIT
    parser.add("-n", "--limit", type=int, metavar="N", help=f"how many (default {usual}; 0: all)")
    parser.flag("-f", "--follow", help="then print new messages until interrupted")
    parser.add("--from", dest="sender", metavar="ROLE", help="only this role's messages")
    parser.add("--to", metavar="ROLE", help="only those that reach this role")
    parser.add("--since", type=moment, metavar="WHEN", help="all since then: 2h, 14:00, 2026-01-31")


def messages_log(run: Invocation) -> None:
    args = run.args
    if args.limit is None:
        args.limit = history.LOG_LIMIT if args.since is None else 0
    if args.follow:
        run.expect_to_wait("end")
    router = run.router()
    filters = {"sender": args.sender, "to": args.to, "since": args.since}
    printer = Printer(run.output, lambda message: preview(args.channel, message))
    earlier, last = 0, (0, "")
    if args.follow:  # From the end even if nothing passes the filters, or a prune would go unseen.
        for message in router.call(history.messages_log, channel=args.channel, limit=1)["messages"]:
            last = message["seq"], message["ts"]
    for page in log_pages(router, args.channel, args.limit, **filters):
        earlier = earlier if printer.count else page["earlier"]
        last = max([last, *((each["seq"], each["ts"]) for each in page["messages"][-1:])])
        printer.page(page["messages"], page["damagedLines"])
    printer.report_damage(args.channel)
    if earlier:
        text = f"{plural(earlier, 'earlier message')} hidden; --limit 0 shows all."
        run.output.note("hidden", text, hidden=earlier)
    elif not printer.count:
        such = "such " if any(value is not None for value in filters.values()) else ""
        run.output.note("no_messages", f"{args.channel} has no {such}messages.")
    while args.follow:
        where = {"channel": args.channel, "after": last[0], "after_ts": last[1]}
        new = router.wait(None, history.messages_wait, **where, **filters)
        if new:
            printer.page(new["messages"], new["damagedLines"])
            printer.report_damage(args.channel)
            last = new["messages"][-1]["seq"], new["messages"][-1]["ts"]


def declare_messages_show(parser: Parser) -> None:
    parser.add_channel()
    parser.add("seq", type=int, help="the message's number")
    parser.add("--offset", type=int, default=0, metavar="N", help="skip the first N characters")
    parser.add_max_bytes()


def messages_show(run: Invocation) -> None:
    args = run.args
    bounds = Bounds(max_bytes=args.max_bytes, offset=args.offset)
    bounds.check()
    message = run.router().call(history.messages_show, channel=args.channel, seq=args.seq)
    [part] = fit([message], bounds)
    Printer(run.output).page([part], [])
    if "cut" in part:
        report_cut(run.output, args.channel, part, args.offset)
