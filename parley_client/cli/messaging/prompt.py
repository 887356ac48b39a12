"""`parley prompt`: only what an agent cannot learn from `join` and `recv`."""

from parley_client.cli.invocation import Invocation
from parley_client.cli.parser import Parser, roles_in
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
    parser.add_channel()
    parser.add("--with", dest="others", action="append", metavar="ROLES", help="the others, as a,b")


def prompt(run: Invocation) -> None:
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
