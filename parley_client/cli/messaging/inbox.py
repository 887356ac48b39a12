"""`parley inbox`."""

from parley_client.cli.invocation import Invocation
from parley_client.cli.messaging.membership import about_no_roles, own_session
from parley_client.cli.rendering import report_unreadable
from parley_client.operations import inbox as operation
from parley_client.store.roster import HUMAN
from parley_client.text import command_lines


def inbox(run: Invocation) -> None:
    args = run.args
    router, sid = own_session(run)
    found = router.call(operation.inbox, sid=sid, person=args.role == HUMAN)
    # The line must act as the same session, also where only --as named it.
    for box in found["roles"]:
        named = sid if args.sid is not None or sid == args.role != box["role"] else None
        recv = command_lines.recv(box["channel"], box["role"], named, box["lastSeen"])
        parts = (box["channel"], box["role"], f"{box['unread']} unread", recv)
        run.output.result({**box, "recv": recv}, "  ·  ".join(parts))
    report_unreadable(run.output, found["unreadable"])
    if not any(found.values()):
        run.output.note("no_roles", about_no_roles(router, sid))
