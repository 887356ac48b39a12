"""`parley prompt`: only what an agent cannot learn from `join` and `recv`."""

from parley_client.cli.invocation import Invocation, options, roles_in
from parley_client.store.names import check_name

_ORIENTATION = """\
You are {role} on the Parley channel {channel}, where you talk with {company}.
Run these two once, then do as their output says:
parley join {seat}
parley recv {seat} --last-seen 0
Send one whole thought at a time:
parley send {seat}{to} -m 'TEXT'
To answer message SEQ, put --reply-to SEQ in place of --to. Add --close if you need no reply.
--last-seen is the highest seq whose message you can see in your context; a wake notice does not \
count. Run a notice's command as written. If join says that you will be woken, end your turn \
instead of using --wait. After a timeout, do not send again. Do not answer a [closed] message."""


def prompt(run: Invocation) -> None:
    run.add_channel()
    run.add("--with", dest="others", action="append", metavar="ROLES", help="the others, as a,b")
    args = run.parse()
    channel, role = check_name("channel", args.channel), check_name("role", run.role())
    given = dict.fromkeys(roles_in(args.others or []))
    others = [check_name("role", name) for name in given if name != role]
    text = _ORIENTATION.format(
        role=role,
        channel=channel,
        company=", ".join(others) or "other agents",
        seat=channel + options({"--as": role}),
        to=options({"--to": others[0] if others else "ROLE"}),
    )
    run.output.result({"channel": channel, "role": role, "with": others, "prompt": text}, text)
