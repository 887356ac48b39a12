"""`parley channels list`."""

from parley_client.api.stores import place_of
from parley_client.cli.invocation import Invocation
from parley_client.cli.rendering import report_unreadable
from parley_client.operations import channels
from parley_client.text import escaping
from parley_client.text.headers import clock


def channels_list(run: Invocation) -> None:
    router = run.router()
    listing = router.call(channels.channels_list)
    for each in listing["channels"]:
        roles = [
            f"{role} ({count} unread)" if count else role for role, count in each["unread"].items()
        ]
        parts = [
            each["channel"],
            f"{each['messageCount']} msg",
            f"last {clock(each['lastActivity'], '%Y-%m-%d %H:%M')}",
            ", ".join(roles) or "no members",
        ]
        run.output.result(each, escaping.field("  ·  ".join(parts)))
    report_unreadable(run.output, listing["unreadable"])
    if not any(listing.values()):
        join = run.join_line("CHANNEL", "ROLE")
        text = f"No channels in the store {place_of(router)}. To start one: {join}"
        run.output.note("no_channels", text)
