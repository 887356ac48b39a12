"""`parley join`, `leave`, `whoami` and `members`."""

from parley_client.api import presence, stores
from parley_client.api.outlook import caveat, outlook
from parley_client.cli.invocation import SEEN, Invocation
from parley_client.cli.parser import Parser
from parley_client.cli.rendering import plural, report_damage
from parley_client.cli.task_notes import finishing
from parley_client.errors import ParleyError
from parley_client.harnesses import identity
from parley_client.harnesses.table import WAKE_TYPES
from parley_client.operations import membership
from parley_client.store.roster import NEVER
from parley_client.store.session_states import STATES
from parley_client.store.tasks import WAITING
from parley_client.text import command_lines, escaping
from parley_client.text.command_lines import Blank
from parley_client.text.headers import clock
from parley_client.transport.router import AnyRouter

_SID_SHOWN = 12


def declare_join(parser: Parser) -> None:
    parser.add_channel()
    types = "|".join((identity.DETECT, *WAKE_TYPES))
    parser.add("--wake", default=identity.DETECT, metavar="TYPE", help=f"{types}; fixed per role")
    parser.flag("--change-wake", help="give a vacant role this session's wake type")
    parser.flag("--force", help="take the role from a session that is gone")


def join(run: Invocation) -> None:
    args = run.args
    session = run.session()
    if args.force:  # It expects to find the role there.
        run.mention_missing_channel()
    joined = session.join(args.wake, args.force, args.change_wake)
    run.output.result(joined)
    note, wake = run.output.note, joined["wake"]
    note("joined", f"Joined {args.channel} as {args.role}.\nWake type: {wake}.")
    if session.choice.passed_over and wake != NEVER:
        other = session.choice.passed_over[0]
        note(
            "harness_guessed",
            f"This shell also shows a session of {other.title}, and {wake} was chosen. If that is "
            f"wrong, join under another role with --wake {other.name}.",
        )
    will_be_woken, endpoint = outlook(session, joined)
    if endpoint:
        note("endpoint", f"Endpoint: {endpoint}.")
    if said := caveat(session, joined):
        note("caveat", said)
    _mention_inheritance(run, joined)
    then = f"listen, in the foreground: {run.recv_line(SEEN, wait=True)}"
    if will_be_woken:
        then = "carry on or end your turn: a notice will wake you. Do not use --wait."
    if membership.has_work(joined):
        then = f"do your {'task' if len(joined['tasks']) == 1 else 'tasks'}. Afterwards, {then}"
    note("next", f"Catch up once: {run.recv_line(membership.catch_up_from(joined))}\nThen {then}")
    # Late: no other command here needs it.
    from parley_client.cli.admin.updating import mention_update

    mention_update(run.output)


def _mention_inheritance(run: Invocation, joined: membership.Joined) -> None:
    """With the catching up that follows, it must be enough for a model that knows nothing else."""
    args, note = run.args, run.output.note
    if left := joined["handoff"]:
        author = "Its last holder" if left["from"] == args.role else escaping.field(left["from"])
        text = f"This role was handed over. {author} left a note, #{left['seq']}: "
        note("handoff", text + _quoted(left["excerpt"]), seq=left["seq"])
    if mail := joined["takeover"] or joined["handoff"]:
        note("takeover", f"The role has {plural(mail['unread'], 'unread message')}.")
    if not (tasks := joined["tasks"]):
        return
    lines = [f"You hold {plural(len(tasks), 'task')}. Look first for work already done."]
    described = membership.described(joined)
    for task in described:
        waits = ", not to be started until a message says so" if task["state"] == WAITING else ""
        show = command_lines.command(
            "messages show", args.channel, task["seq"], max_bytes=command_lines.SHOWN_WHOLE
        )
        sender = escaping.field(task["from"])
        lines.append(f"#{task['seq']} from {sender}{waits}: {_quoted(task['excerpt'])}")
        lines.append(f"  Read it whole: {show}")
    if len(tasks) > len(described):
        lines.append(f"To list the rest: {command_lines.command('tasks', args.channel)}")
    lines.append(finishing(run, tasks[0]["seq"] if len(tasks) == 1 else Blank("SEQ")))
    note("tasks", "\n".join(lines), tasks=[task["seq"] for task in tasks])


def _quoted(excerpt: str) -> str:
    return f'"{escaping.field(excerpt)}"'


def declare_leave(parser: Parser) -> None:
    parser.add_channel()


def leave(run: Invocation) -> None:
    args = run.args
    run.output.result(run.session().leave())
    run.output.note("left", f"{args.role} has left {args.channel}.")


def own_session(run: Invocation) -> tuple[AnyRouter, str]:
    """The route and the session id, for a command that names no channel."""
    router = run.router()
    sid = presence.own_sid(router, run.args.sid, run.args.role)
    if sid is None:
        raise ParleyError("no_session", "This shell has no session id. Give --sid ID or --as ROLE.")
    return router, sid


def about_no_roles(router: AnyRouter, sid: str) -> str:
    return f"Session {sid} holds no role in the store {stores.place_of(router)}."


def whoami(run: Invocation) -> None:
    router, sid = own_session(run)
    seats = router.call(membership.whoami, sid=sid)
    for seat in seats:
        run.output.result(seat, f"{seat['channel']}\t{seat['role']}\twake={seat['wake']}")
    if not seats:
        run.output.note("no_roles", about_no_roles(router, sid))


def declare_members_list(parser: Parser) -> None:
    parser.add_channel()


def members_list(run: Invocation) -> None:
    args = run.args
    listing = run.router().call(membership.members_list, channel=args.channel)
    for member in listing["members"]:
        sid = member["sid"]
        parts = [
            member["role"],
            "owner" if member["owner"] else "",
            f"wake {member['wake']}",
            f"{member['messageCount']} msg",
            f"last {clock(member['lastActivity'])}",
            f"sid {sid[:_SID_SHOWN]}{'…' if len(sid) > _SID_SHOWN else ''}",
            f"{member['unread']} unread",
            "wakeable" if member["wakeable"] else "not wakeable",
            "" if member["wake"] == NEVER else _state_of(member),
        ]
        run.output.result(member, "  ·  ".join(filter(None, parts)))
    report_damage(run.output, f"{args.channel}.roster.jsonl", listing["damagedRosterLines"])
    if not listing["members"]:
        run.output.note("no_members", f"{args.channel} has no members.")


def _state_of(member: membership.Member) -> str:
    detail = member["detail"]
    return f"{member['state']} ({escaping.field(detail)})" if detail else member["state"]


def declare_members_wait(parser: Parser) -> None:
    parser.add_channel()
    parser.add("roles", nargs="+", help="the roles to wait for")
    parser.add("--state", choices=STATES, metavar="STATE", help=f"until all are {'|'.join(STATES)}")
    parser.add_timeout()


def members_wait(run: Invocation) -> None:
    args = run.args
    run.expect_to_wait("interrupt")
    router, roles = run.router(), list(dict.fromkeys(args.roles))

    def wait(timeout: float | None, roles: list[str]) -> list[membership.Seat]:
        found = router.wait(
            timeout, membership.members_wait, channel=args.channel, roles=roles, state=args.state
        )
        return found or []

    if not (seats := wait(args.timeout, roles)):
        if args.state:
            raise _not_in_state(run, router, roles)
        seats = [seat for role in roles for seat in wait(0, [role])]
    held = {seat["role"] for seat in seats}
    if missing := [role for role in roles if role not in held]:
        text = f"Still missing after {args.timeout:g} s: {', '.join(missing)}."
        why = None if held else stores.about_missing(router, args.channel)
        raise ParleyError("timeout", f"{text} {why}" if why else text)
    for seat in seats:
        run.output.result(seat, f"{seat['role']}\tsid={seat['sid']}\twake={seat['wake']}")


def _not_in_state(run: Invocation, router: AnyRouter, roles: list[str]) -> ParleyError:
    args = run.args
    members = router.call(membership.members_list, channel=args.channel)["members"]
    states = {member["role"]: _state_of(member) for member in members}
    now = ", ".join(f"{role} is {states.get(role, 'vacant')}" for role in roles)
    text = f"Not {args.state} after {args.timeout:g} s: {now}."
    why = None if members else stores.about_missing(router, args.channel)
    return ParleyError("timeout", f"{text} {why}" if why else text)


def declare_members_remove(parser: Parser) -> None:
    parser.add_channel()
    parser.add("member", help="the role to remove")


def members_remove(run: Invocation) -> None:
    args = run.args
    session = run.session()
    removed = session.router.call(
        membership.members_remove,
        channel=session.channel,
        role=session.role,
        sid=session.sid,
        member=args.member,
        repeat=False,
    )
    run.output.result(removed)
    run.output.note("removed", f"Removed {args.member} from {args.channel}.")
