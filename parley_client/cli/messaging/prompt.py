"""`parley prompt`: an orientation for an agent that is to join, or a briefing for one that has."""

import json
import os
import sys

from parley_client.api import presence
from parley_client.cli.invocation import Invocation
from parley_client.cli.parser import Parser, roles_in
from parley_client.errors import ParleyError
from parley_client.operations.membership import whoami
from parley_client.store.names import check_name
from parley_client.text import command_lines
from parley_client.text.command_lines import Blank

_ORIENTATION = """\
You are {role} on the Parley channel {channel}, where you talk with {company}.
Run these two once, then do as their output says:
{join}
{recv}
Send one whole thought at a time:
{send}
To answer message SEQ, put --reply-to SEQ in place of --to. Add --close if you need no reply.
To give out work, add --task. When a task of yours is finished, put --done SEQ in place of --to.
If only the person can decide something, send your question --to human, and go on with what does \
not depend on the answer. It comes as a message. Nobody may be watching your terminal.
--last-seen is the last Checkpoint that recv printed, never the seq of a notice or of your own \
message. Run a notice's command as written. If join says that you will be woken, end your turn \
instead of using --wait. After a timeout, do not send again. Do not answer a [closed] message."""


def declare_prompt(parser: Parser) -> None:
    own = "the channel to join (default: print this session's briefing)"
    parser.add("channel", nargs="?", help=own)
    parser.add("--with", dest="others", action="append", metavar="ROLES", help="the others, as a,b")


def prompt(run: Invocation) -> None:
    if run.args.channel is not None:
        _orient(run)
    elif run.args.others or run.args.role:
        raise ParleyError("usage", "Give the channel too: parley prompt CHANNEL --as ROLE")
    else:
        _brief(run)


def _brief(run: Invocation) -> None:
    from parley_client.cli.messaging.membership import about_no_roles
    from parley_client.team import briefing  # Late: an orientation needs no store.

    router = run.router()
    sid = presence.own_sid(router, run.args.sid)
    if not (found := sid and briefing.of_session(router, sid)):
        cause = about_no_roles(router, sid) if sid else "This shell belongs to no agent's session."
        fix = "For a text that tells an agent how to join: parley prompt CHANNEL --as ROLE"
        raise ParleyError("not_joined" if sid else "no_session", f"{cause} {fix}")
    data = {"roles": found.roles, "tasks": found.tasks, "prompt": found.text}
    run.output.result(data, found.text)


def remind(run: Invocation) -> None:
    """A harness's hook for a session that starts. With no role, it prints nothing."""
    try:
        event = json.loads(sys.stdin.buffer.read())
        session, source = str(event["session_id"]), event.get("source")
    except (ValueError, RecursionError, KeyError, TypeError) as error:
        raise ParleyError("usage", "A harness runs this, with its JSON on stdin.") from error
    if source == "resume" and os.environ.get("PARLEY_MEMBER"):
        return  # Its team briefs it at each start.
    router = run.router()
    sid = presence.own_sid(router, run.args.sid) or session
    if router.call(whoami, sid=sid):
        from parley_client.team import briefing  # Late: most sessions hold no role.

        if found := briefing.of_session(router, sid):
            run.output.text(found.text)


def _orient(run: Invocation) -> None:
    args = run.args
    channel, role = check_name("channel", args.channel), check_name("role", run.role())
    given = dict.fromkeys(roles_in(args.others or []))
    others = [check_name("role", name) for name in given if name != role]
    to = others[0] if others else "ROLE"
    text = _ORIENTATION.format(
        role=role,
        channel=channel,
        company=", ".join(others) or "other agents",
        join=command_lines.command("join", channel, role=role),
        recv=command_lines.recv(channel, role, None, 0),
        send=command_lines.command("send", channel, role=role, to=to, text=Blank("'TEXT'")),
    )
    run.output.result({"channel": channel, "role": role, "with": others, "prompt": text}, text)
