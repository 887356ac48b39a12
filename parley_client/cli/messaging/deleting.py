"""`parley drop` and `parley admin prune`: the commands that ask first."""

from parley_client.api.session import IN_DOUBT, wake_for
from parley_client.cli.invocation import Invocation
from parley_client.cli.parser import Parser
from parley_client.cli.rendering import plural, preview
from parley_client.errors import ParleyError
from parley_client.operations import dropping, pruning
from parley_client.operations.pruning import IDLE_DAYS
from parley_client.text import command_lines
from parley_client.text.lists import named

_MOST_NAMED = 50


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
        if told := dropped.get("told"):
            wake_for(router, args.channel, told[-1])
            fate += " Its holder and those who wait for it are told."
        if task := dropped.get("task"):
            release = command_lines.command("tasks release", args.channel, task)
            fate += f" What it did to task #{task} stands. To reopen the task: {release}"
        run.output.note("dropped", f"Dropped #{dropped['seq']}. {fate}")


def declare_admin_prune(parser: Parser) -> None:
    parser.add("channels", nargs="*", metavar="channel", help="delete these (default: the idle)")
    parser.add("--days", type=int, metavar="N", help=f"idle for longer than this ({IDLE_DAYS})")
    parser.flag("--dry-run", help="only list them")
    parser.flag("-y", "--yes", help="do not ask")


def admin_prune(run: Invocation) -> None:
    args = run.args
    if args.channels and args.days is not None:
        raise ParleyError("usage", "Give either channels or --days, not both.")
    router, note = run.router(), run.output.note
    days = IDLE_DAYS if args.days is None else args.days
    channels = router.call(pruning.prune_find, days=days, channels=args.channels or None)
    if not channels:
        note("nothing_idle", f"No channel has been idle for more than {plural(days, 'day')}.")
        return
    for each in channels:
        note("idle", _described(each))
    if not args.dry_run and not run.confirm(f"Delete {plural(len(channels), 'channel')}?"):
        return
    deleted = 0
    for each in channels:
        gone = not args.dry_run and router.call(
            pruning.prune, channel=each["channel"], stamp=each["stamp"]
        )
        deleted += gone
        shown = {key: value for key, value in each.items() if key != "stamp"}
        run.output.result({**shown, "deleted": gone})
        if not gone and not args.dry_run:
            note("kept", f"Kept {each['channel']}, which is in use again.")
    note("pruned", f"Deleted {plural(deleted, 'channel')}{' (dry run)' if args.dry_run else ''}.")


def _described(channel: pruning.Preview) -> str:
    size, idle = plural(channel["messageCount"], "message"), plural(channel["idleDays"], "day")
    at_stake = {
        "Members that may be live": [f"{r} ({state})" for r, state in channel["members"].items()],
        "Unread mail": [f"{role} ({count})" for role, count in channel["unread"].items()],
        "Open tasks": [f"#{seq}" for seq in channel["tasks"]],
    }
    lines = [f"  {what}: {named(items, _MOST_NAMED)}" for what, items in at_stake.items() if items]
    return "\n".join([f"{channel['channel']}: {size}, idle {idle}", *lines])
