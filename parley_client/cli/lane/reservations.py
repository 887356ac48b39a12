"""`parley lane reserve` and `unreserve`."""

from pathlib import Path

import attrs

from parley_client.cli.invocation import Invocation
from parley_client.cli.lane.queue import records_here
from parley_client.cli.parser import Parser
from parley_client.cli.times import duration
from parley_client.lane import reservations
from parley_client.lane.reservations import Reservation
from parley_client.store.names import check_name
from parley_client.text.escaping import field

# Outlasts a task, and frees a file the same day if its editor has gone.
_DEFAULT_TTL = "4h"


def declare_lane_reserve(parser: Parser) -> None:
    parser.add("paths", nargs="*", metavar="PATH", help="files or directories; none lists all")
    lasts = f"how long it lasts, such as 90s, 30m or 2d (default: {_DEFAULT_TTL})"
    parser.add("--ttl", type=duration, default=_DEFAULT_TTL, metavar="TIME", help=lasts)
    parser.flag(
        "--strict", help="refuse other roles' deliveries that change it, instead of warning"
    )


def lane_reserve(run: Invocation) -> None:
    args, records = run.args, records_here()
    if args.paths:
        role = check_name("role", run.role())
        paths = reservations.from_top(Path.cwd(), args.paths)
        held = reservations.reserve(records, role, paths, args.ttl, strict=args.strict)
    else:
        held = reservations.current(records)
    _show(run, held, [f"{each}." for each in held] or ["Nothing is reserved."])


def declare_lane_unreserve(parser: Parser) -> None:
    parser.add("paths", nargs="*", metavar="PATH", help="default: all that the role has reserved")


def lane_unreserve(run: Invocation) -> None:
    args, records = run.args, records_here()
    role, paths = run.role(), reservations.from_top(Path.cwd(), args.paths)
    with records.locked():
        ended = reservations.release(records, role, paths or None)
    _show(run, ended, [f"Released {each.path}." for each in ended] or ["Nothing to release."])


def _show(run: Invocation, found: list[Reservation], lines: list[str]) -> None:
    if run.output.json:
        run.output.data(*map(attrs.asdict, found))
    else:
        run.output.text("\n".join(map(field, lines)))
