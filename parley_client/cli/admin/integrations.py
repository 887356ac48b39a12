"""`parley integrations`: the MCP server and the bridges. Harnesses run these, not people."""

from parley_client.cli.admin.updating import mention_update_meanwhile
from parley_client.cli.invocation import Invocation
from parley_client.errors import ParleyError
from parley_client.harnesses import identity
from parley_client.harnesses.table import BY_NAME
from parley_client.store.names import check_name
from parley_client.transport.router import open_router


def integrations_mcp(run: Invocation) -> None:
    from parley_client.bridges.mcp import toolbox  # Late: help and completion need no trio.

    mention_update_meanwhile(run.output)
    run.expect_to_wait("end")
    toolbox.serve(open_router(lasting=True), run.args.sid)


def bridge(run: Invocation) -> None:
    from parley_client.bridges import frames
    from parley_client.bridges.mcp import bridge as mcp

    harness = BY_NAME[run.words.removeprefix("integrations ")]
    session = run.args.sid or identity.session_of(harness) or identity.session_id(None, None)
    if not session:
        raise ParleyError(
            "no_session", f"{harness.title} starts this command. To run it by hand, give --sid ID."
        )
    check_name("session id", session)
    mention_update_meanwhile(run.output)
    run.expect_to_wait("end")
    router = open_router()
    if harness.bridge == "mcp":
        mcp.serve(router.store, harness, session)
    else:
        frames.serve(router, harness, session)
