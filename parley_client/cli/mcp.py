"""`parley integrations mcp`. Unlike the bridges, it also works through PARLEY_SOCKET."""

from parley_client.cli.invocation import Invocation
from parley_client.cli.updating import mention_update_meanwhile
from parley_client.transport.router import open_router


def integrations_mcp(run: Invocation) -> None:
    args = run.parse()
    from parley_client.bridges import toolbox

    mention_update_meanwhile(run.output)
    toolbox.serve(open_router(lasting=True), args.sid)
