"""`parley messages search`."""

from typing import cast

from parley_client.api.paging import search_pages
from parley_client.cli.invocation import Invocation
from parley_client.cli.parser import Parser
from parley_client.cli.rendering import PREVIEW, Printer, preview, report_unreadable
from parley_client.operations import searching
from parley_client.text.matching import spans

_LEAD = PREVIEW // 4  # Characters shown ahead of a match that lies deep in a long line.


def _excerpt(hit: searching.Hit, wanted: str) -> str:
    text = hit["text"]
    at, end = next(spans(text, wanted), (0, 0))
    start = text.rfind("\n", 0, at) + 1
    if end > start + PREVIEW:
        start = max(start, at - _LEAD)
    return f"{hit['channel']} · {preview(hit['channel'], hit, start)}"


def declare_messages_search(parser: Parser) -> None:
    parser.add("text", help="plain text, in any letter case (after --, if it begins with -)")
    parser.add("channel", nargs="?", help="the channel's name (default: all)")
    usual, how_many = searching.SEARCH_LIMIT, "how many (default %(default)s; 0: all)"
    parser.add("-n", "--limit", type=int, default=usual, metavar="N", help=how_many)


def messages_search(run: Invocation) -> None:
    args = run.args
    printer = Printer(run.output, lambda hit: _excerpt(cast(searching.Hit, hit), args.text))
    for page in search_pages(run.router(), args.text, args.channel, args.limit):
        printer.page([*page["messages"]], [])
    report_unreadable(run.output, page["unreadable"])
    if page["more"]:
        run.output.note("more", "Older messages match too; --limit 0 shows all.")
    elif not printer.count:
        run.output.note("no_messages", "No message matches.")
