"""`parley messages export`."""

from parley_client.api.paging import log_pages
from parley_client.cli.invocation import Invocation
from parley_client.cli.parser import Parser
from parley_client.cli.rendering import Printer
from parley_client.text import markdown


def declare_messages_export(parser: Parser) -> None:
    parser.add_channel()


def messages_export(run: Invocation) -> None:
    args = run.args
    printer = Printer(run.output, markdown.section)
    for page in log_pages(run.router(), args.channel, 0):
        if page["messages"] and not printer.count and not args.json:
            run.output.text(markdown.title(args.channel) + "\n")
        printer.page(page["messages"], page["damagedLines"])
    printer.report_damage(args.channel)
    if not printer.count:
        run.output.note("no_messages", f"{args.channel} has no messages.")
