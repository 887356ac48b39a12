"""`parley drop` and `parley admin prune`: the commands that ask first."""

from parley_client.api.session import IN_DOUBT
from parley_client.cli.invocation import Invocation
from parley_client.cli.parser import Parser
from parley_client.cli.rendering import plural, preview
from parley_client.errors import ParleyError
from parley_client.operations import dropping, pruning


def declare_drop(parser: Parser) -> None:
    parser.add_channel()
    parser.add("--seq", type=int, metavar="N", help="the message (default: the channel's last)")
    parser.flag("--force", help="drop it whoever sent it")
    parser.flag("-y", "--yes", help="do not ask")


def drop(run: Invocation) -> None:
    args = run.args
    sid = None if args.force and args.role is None else run.session().sid
    router = run.router()
    target = {"channel": args.channel, "role": args.role, "sid": sid, "force": args.force}
    message = router.call(dropping.drop_find, seq=args.seq, **target)
    if message is None:
        run.output.note("no_messages", f"{args.channel} has no messages.")
        return
    if not args.yes:
        run.output.note("preview", preview(args.channel, message))
    if run.confirm(f"Drop #{message['seq']}?"):
        try:
            dropped = router.call(dropping.drop, seq=message["seq"], **target)
        except ParleyError as error:
            if error.code not in IN_DOUBT:
                raise
            advice = f"The drop is not confirmed. Repeat it with --seq {message['seq']}"
            raise ParleyError(error.code, f"{error}\n{advice}") from error
        run.output.result(dropped)
        readers = ", ".join(dropped["readBy"])
        fate = (
            f"Already read by {readers}; send a correction." if readers else "Nobody had read it."
        )
        run.output.note("dropped", f"Dropped #{dropped['seq']}. {fate}")


def declare_admin_prune(parser: Parser) -> None:
    days = pruning.IDLE_DAYS
    parser.add(
        "--days", type=int, default=days, metavar="N", help=f"idle for longer than this ({days})"
    )
    parser.flag("--dry-run", help="only list them")
    parser.flag("-y", "--yes", help="do not ask")


def admin_prune(run: Invocation) -> None:
    args = run.args
    router, note = run.router(), run.output.note
    channels = router.call(pruning.prune_find, days=args.days)
    if not channels:
        note("nothing_idle", f"No channel has been idle for more than {plural(args.days, 'day')}.")
        return
    for each in channels:
        facts = f"{plural(each['messageCount'], 'message')}, idle {plural(each['idleDays'], 'day')}"
        note("idle", f"{each['channel']}: {facts}")
    if not args.dry_run and not run.confirm(f"Delete {plural(len(channels), 'channel')}?"):
        return
    deleted = 0
    for each in channels:
        gone = not args.dry_run and router.call(
            pruning.prune, channel=each["channel"], days=args.days
        )
        deleted += gone
        run.output.result({**each, "deleted": gone})
        if not gone and not args.dry_run:
            note("kept", f"Kept {each['channel']}, which is in use again.")
    note("pruned", f"Deleted {plural(deleted, 'channel')}{' (dry run)' if args.dry_run else ''}.")
