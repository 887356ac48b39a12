"""`parley watch`."""

import sys
from contextlib import closing
from pathlib import Path

from parley_client.cli.invocation import Invocation
from parley_client.cli.output import is_terminal
from parley_client.errors import ParleyError
from parley_client.store.names import check_name

_PERSON = "human"


def watch(run: Invocation) -> None:
    run.add("channel", nargs="?", help="the channel to open (default: the latest active)")
    args = run.parse()
    channel = None if args.channel is None else check_name("channel", args.channel)
    role = check_name("role", _PERSON if args.role is None else args.role)
    if args.sid is not None:
        raise ParleyError("usage", "The viewer speaks as a session of its own. Leave --sid out.")
    if args.json or not (is_terminal(sys.stdin) and is_terminal(sys.stdout)):
        raise ParleyError(
            "usage",
            "`parley watch` is for a person at a terminal. For text or JSON: "
            f"parley messages log {channel or 'CHANNEL'} --follow",
        )
    from parley_client.viewer.app import Viewer  # Late: help and completion need no Textual.

    with closing(run.router()) as router:
        viewer = Viewer(router, channel, role, Path.cwd())
        viewer.run()
    if viewer.return_code:
        raise ParleyError("internal", "The viewer failed. No message was lost.")
