"""`parley channels list`."""

from parley_client.cli.invocation import Invocation
from parley_client.cli.rendering import report_unreadable
from parley_client.operations import channels, perform
from parley_client.store.home import TRANSCRIPT, Store
from parley_client.text import escaping
from parley_client.text.headers import clock


def channels_list(run: Invocation) -> None:
    run.parse()
    router = run.router()
    # First, so that a channel that is made meanwhile does not look unreadable.
    stored = router.store and perform(Store.channel_names, router.store, {"suffix": TRANSCRIPT})
    listing = router.call(channels.channels_list)
    for each in listing:
        roles = [
            role + f" ({count} unread)" * bool(count) for role, count in each["unread"].items()
        ]
        parts = [
            each["channel"],
            f"{each['messageCount']} msg",
            f"last {clock(each['lastActivity'], '%Y-%m-%d %H:%M')}",
            ", ".join(roles) or "no members",
        ]
        run.output.result(each, escaping.field("  ·  ".join(parts)))
    report_unreadable(run.output, sorted(set(stored or ()) - {each["channel"] for each in listing}))
    if not (listing or stored):
        run.output.note("no_channels", "No channels. To start one: parley join CHANNEL --as ROLE")
