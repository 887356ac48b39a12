"""`parley watch`."""

import os
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

from parley_client.cli import hangup
from parley_client.cli.invocation import Invocation
from parley_client.cli.output import is_terminal
from parley_client.cli.parser import Parser
from parley_client.errors import ParleyError
from parley_client.store.names import check_name
from parley_client.store.roster import HUMAN
from parley_client.text import command_lines


def declare_watch(parser: Parser) -> None:
    parser.add("channel", nargs="?", help="the channel to open (default: open on the team)")


def watch(run: Invocation) -> None:
    args = run.args
    channel = None if args.channel is None else check_name("channel", args.channel)
    role = check_name("role", HUMAN if args.role is None else args.role)
    if args.sid is not None:
        raise ParleyError("usage", "The viewer speaks as a session of its own. Leave --sid out.")
    if args.json or not (is_terminal(sys.stdin) and is_terminal(sys.stdout)):
        log = command_lines.command("messages log", channel or "CHANNEL", follow=True)
        raise ParleyError(
            "usage", f"`parley watch` is for a person at a terminal. For text or JSON: {log}"
        )
    # Late: help and completion need no Textual.
    from parley_client.viewer.app import INTERRUPTED, Viewer

    has_hung_up = partial(hangup.any_hung_up, [sys.stdin.fileno(), sys.stdout.fileno()])
    with closing(run.router()) as router, hangup.watching(has_hung_up, _abandon):
        viewer = Viewer(router, channel, role, Path.cwd())
        viewer.run()
    if has_hung_up():
        _abandon()
    if viewer.return_code == INTERRUPTED:
        raise KeyboardInterrupt
    if viewer.return_code:
        raise ParleyError("internal", "The viewer failed. No message was lost.")


def _abandon() -> None:
    """Textual's own way out can wait for ever to write to a terminal that has closed.

    There is no screen left to restore, and the store is safe whenever a process ends.
    """
    os._exit(130)
