"""`parley status`: what needs the person, on one screen."""

import time
from collections.abc import Iterator
from pathlib import Path

from parley_client.cli.invocation import Invocation
from parley_client.cli.output import terminal_width
from parley_client.cli.parser import Parser
from parley_client.cli.rendering import report_unreadable, table
from parley_client.lane.location import CHANNEL_PREFIX, ROLE
from parley_client.operations import status as operation
from parley_client.operations.attention import VACANT, vacant
from parley_client.operations.status import RoleStatus, Status
from parley_client.store.names import is_name
from parley_client.store.records import epoch_seconds
from parley_client.store.roster import HUMAN
from parley_client.store.session_states import GONE, UNKNOWN
from parley_client.team.whereabouts import Window, Windows, in_question
from parley_client.text import command_lines, escaping
from parley_client.text.ages import age
from parley_client.text.command_lines import Blank
from parley_client.text.excerpts import excerpt

# So that it fits a screen. Each list says how to see the rest.
_QUESTIONS_SHOWN = 3
_TASKS_SHOWN = 5
# Seconds. What has lain still for longer is history, unless something in it waits.
_RECENT_CHANNEL = 86400
_RECENT_RUN = 7 * 86400
_GAP = "  "


def declare_status(parser: Parser) -> None:
    parser.add("channel", nargs="?", metavar="CHANNEL", help="only this channel")


def status(run: Invocation) -> None:
    router, channel = run.router(), run.args.channel
    found = router.call(operation.status, channel=channel)
    if run.args.json:
        run.output.data(*found["roles"])
        for name, mail in found["forYou"].items():
            text = f"{mail['unread']} unread for you on {name}."
            run.output.note("for_you", text, channel=name, **mail)
    else:
        width = terminal_width()
        found["roles"] += vacant(found["roles"], found["tasks"])
        windows = Windows(router.store, in_question(found["roles"]))
        if channel is None:
            found["roles"] = [each for each in found["roles"] if _is_of_interest(each, windows)]
        shown = [channel] if channel else _in_use(found, windows)
        sections = [
            _for_you(found, width),
            *(_channel(found, name, windows, width) for name in shown),
            _at_rest(found, shown),
            *(_work(width) if router.store else ()),  # Another machine's runs are not in our files.
        ]
        if text := "\n\n".join(filter(None, ("\n".join(lines) for lines in sections))):
            run.output.text(text)
        elif channel is None:
            join = run.join_line("CHANNEL", "ROLE")
            run.output.note("no_channels", f"No role is held. To start a channel: {join}")
        else:
            run.output.note("no_members", f"{channel} has no members.")
    report_unreadable(run.output, found["unreadable"])


def _is_of_interest(role: RoleStatus, windows: Windows) -> bool:
    """The person and the lane each have a section of their own."""
    is_lane = role["channel"].startswith(CHANNEL_PREFIX) and role["role"] == ROLE
    return not (role["role"] == HUMAN or is_lane or windows.is_repeat(role))


def _for_you(found: Status, width: int | None) -> Iterator[str]:
    if total := sum(mail["unread"] for mail in found["forYou"].values()):
        yield f"For you ({total})"
    elif found["roles"]:
        yield "No questions for you."
    for channel, mail in found["forYou"].items():
        shown = mail["questions"][-_QUESTIONS_SHOWN:]
        rows = [
            [f"{channel} #{each['seq']}", each["from"], _since(each["ts"]), each["excerpt"]]
            for each in shown
        ]
        yield from table(rows, width, _GAP)
        recv = command_lines.command("recv", channel, role=HUMAN, last_seen=mail["lastSeen"])
        yield f"{_GAP}Read {'it' if mail['unread'] == 1 else 'all ' + str(mail['unread'])}: {recv}"
        # Only a role reads an answer, and Parley itself is none.
        for each in [each for each in shown if is_name(each["from"])][-1:]:
            answer = command_lines.command(
                "send", channel, role=HUMAN, reply_to=each["seq"], text=Blank("'TEXT'")
            )
            yield f"{_GAP}Answer: {answer}"


def _in_use(found: Status, windows: Windows) -> list[str]:
    """Those that need the person first."""
    roles, recently = found["roles"], time.time() - _RECENT_CHANNEL
    names = [each["channel"] for each in roles if windows.needs_person(each)]
    names += [each["channel"] for each in roles if each["state"] not in (GONE, UNKNOWN)]
    names += [task["channel"] for task in found["tasks"]]
    names += [c for c, ts in found["lastActivity"].items() if (epoch_seconds(ts) or 0) > recently]
    return list(dict.fromkeys(names))


def _at_rest(found: Status, shown: list[str]) -> list[str]:
    count = len({each["channel"] for each in found["roles"]}.difference(shown))
    channels = "1 channel has" if count == 1 else f"{count} channels have"
    rest = f"{channels} been quiet for over a day, with no live session or task."
    return [f"{rest} See: {command_lines.command('channels list')}"] if count else []


def _channel(found: Status, channel: str, windows: Windows, width: int | None) -> Iterator[str]:
    roles = [each for each in found["roles"] if each["channel"] == channel]
    tasks = [each for each in found["tasks"] if each["channel"] == channel]
    if roles or tasks:
        yield channel
    lines = table([_role_row(each) for each in roles], None, _GAP)
    for role, line in zip(roles, lines, strict=True):
        yield f"!{line[1:]}" if windows.needs_person(role) else line
        if role["detail"]:
            yield f"{_GAP * 3}{escaping.field(role['detail'])}"
        if windows.needs_person(role):
            yield from (f"{_GAP * 3}{each}" for each in _advice(role, windows.of(role)))
    held = {each["role"] for each in roles}
    tasks.sort(key=lambda task: task["holder"] in held)  # The others are in no role's line.
    rows = [
        [f"#{t['seq']}", t["state"], t["holder"] or "", age(t["age"]), t["title"]]
        for t in tasks[:_TASKS_SHOWN]
    ]
    yield from table(rows, width, _GAP)
    if rest := tasks[_TASKS_SHOWN:]:
        yield f"{_GAP}and {len(rest)} more: {command_lines.command('tasks', channel)}"


def _advice(role: RoleStatus, window: Window | None) -> Iterator[str]:
    channel, name, state = role["channel"], role["role"], role["state"]
    if window:
        if window.key:
            yield f"Its window: {escaping.field(window.way)}"
        if state in (GONE, VACANT) and window.is_running:
            yield f"It may be starting there. If not: {window.restart}"
        elif state in (GONE, VACANT):
            yield f"Start it again: {window.resume}"
    elif state == GONE:
        handoff = command_lines.command("handoff", channel, role=name, note=Blank("'NOTE'"))
        yield f"Resume its session, or free the role: {handoff}"
    elif state == VACANT:
        yield f"Tell an agent to join {channel} as {name}."


def _role_row(role: RoleStatus) -> list[str]:
    tasks = [f"#{seq}" for seq in role["tasks"]]
    place = _shortened(role["directory"] or "")
    return [
        role["role"],
        role["state"],
        _since(role["since"]),
        role["wake"],
        f"{role['unread']} unread" if role["unread"] else "",
        f"{len(tasks)} tasks" if len(tasks) > 3 else " ".join(tasks),
        f"{place} ({role['branch']})" if role["branch"] else place,
    ]


def _shortened(directory: str) -> str:
    path = Path(directory)
    return str("~" / path.relative_to(Path.home())) if Path.home() in path.parents else directory


def _work(width: int | None) -> Iterator[list[str]]:
    from parley_client import work  # Late: `--json` does without.

    runs = work.runs(changed_since=time.time() - _RECENT_RUN)
    for title, items in (("Board", runs), ("Lane", work.deliveries(Path()))):
        if current := [each for each in items if not each.is_over]:
            rows = [[each.state, excerpt(each.name)] for each in current]
            lines = [title]
            for item, line in zip(current, table(rows, width, _GAP), strict=True):
                lines += [line, _GAP * 3 + escaping.field("; ".join(item.details))]
            yield lines


def _since(ts: str | None) -> str:
    moment = epoch_seconds(ts or "")
    return "" if moment is None else age(time.time() - moment)
