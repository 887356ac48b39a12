"""`parley integrations`: the MCP server, bridges and hooks. Harnesses run these, not people."""

import json
import sys

from parley_client.cli.admin.updating import mention_update_meanwhile
from parley_client.cli.invocation import Invocation
from parley_client.cli.parser import Parser
from parley_client.errors import ParleyError
from parley_client.harnesses import identity
from parley_client.harnesses.interfaces import Approval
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
    from parley_client.bridges.succession import succeeding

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
        with succeeding(router, harness, session):
            frames.serve(router, harness, session)


def declare_approve(parser: Parser) -> None:
    parser.add_argument("harness", help="the harness whose hook gives its request on stdin")


def approve(run: Invocation) -> None:
    harness = BY_NAME.get(run.args.harness)
    approval: Approval | None = harness.module("approval") if harness else None
    if approval is None:
        raise ParleyError("usage", f"No harness named {run.args.harness!r:.40} has such a hook.")
    try:
        request = json.loads(sys.stdin.buffer.read())
    except (ValueError, RecursionError) as error:
        raise ParleyError("usage", "A harness runs this, with its JSON on stdin.") from error
    run.output.text(json.dumps(approval.answer(request)))
