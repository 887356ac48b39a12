"""`parley tasks` and `parley tasks release`."""

from parley_client.api import presence
from parley_client.api.session import new_id
from parley_client.api.tasks import release_task
from parley_client.cli.invocation import Invocation
from parley_client.cli.messaging.sending import report_wakes
from parley_client.cli.output import terminal_width
from parley_client.cli.parser import Parser
from parley_client.cli.rendering import report_unreadable, table
from parley_client.operations import tasks as operations
from parley_client.store.roster import HUMAN
from parley_client.store.tasks import WAITING
from parley_client.text.ages import age
from parley_client.text.headers import numbered

_COLUMNS = ("channel", "seq", "from", "holder", "state", "age", "task")


def declare_tasks(parser: Parser) -> None:
    parser.add("channel", nargs="?", metavar="CHANNEL", help="only this channel")
    parser.flag("--all", help="list those that are done too")
    parser.epilog = f"{parser.epilog}\n\nTo reopen one: parley tasks release CHANNEL SEQ"


def tasks(run: Invocation) -> None:
    args = run.args
    found = run.router().call(operations.tasks_list, channel=args.channel, done_too=args.all)
    if not found["tasks"]:
        text = "There are no tasks." if args.all else "No task is waiting, open or claimed."
        run.output.note("no_tasks", text)
    elif args.json:
        run.output.data(*found["tasks"])
    else:
        width = terminal_width()
        run.output.text("\n".join(table([_COLUMNS, *map(_row, found["tasks"])], width)))
    report_unreadable(run.output, found["unreadable"])


def _row(task: operations.Listed) -> list[str]:
    waits = f"(after {numbered(task['waitsFor'])}) " if task["waitsFor"] else ""
    return [
        task["channel"],
        f"#{task['seq']}",
        task["from"],
        task["holder"] or "-",
        task["state"],
        age(task["age"]),
        waits + task["title"],
    ]


def declare_tasks_release(parser: Parser) -> None:
    parser.add_channel()
    parser.add("seq", type=int, help="the task's number")
    parser.add("--id", metavar="KEY", help="a repeat with this key stores nothing new")


def tasks_release(run: Invocation) -> None:
    args = run.args
    if args.role is None and presence.own_sid(run.router(), args.sid) is None:  # A plain shell.
        args.role = HUMAN
    session = run.session()
    released = release_task(session, args.seq, new_id() if args.id is None else args.id)
    try:
        run.output.result(released, str(released["seq"]))
    finally:
        report_wakes(run, session.wake_for(released["seq"]))
    when = " once the tasks that it waits for are done" if released["state"] == WAITING else ""
    run.output.note("released", f"Released task #{args.seq}. Any role may claim it{when}.")
