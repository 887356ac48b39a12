"""`parley handoff`."""

from parley_client.cli.invocation import Invocation
from parley_client.cli.messaging.sending import body_of, key_of
from parley_client.cli.parser import Parser
from parley_client.cli.rendering import plural
from parley_client.store.roster import NEVER
from parley_client.text import command_lines


def declare_handoff(parser: Parser) -> None:
    parser.add_channel()
    parser.add_body("-m", "--message", help="the note for the next holder (default: stdin)")
    parser.add("--id", metavar="KEY", help="a repeat with this key changes nothing")


def handoff(run: Invocation) -> None:
    args = run.args
    session = run.session()
    done = session.handoff(body_of(run), key_of(run))
    run.output.result(done)
    waiting = (
        f"the note (#{done['seq']}), {plural(done['unread'], 'unread message')} "
        f"and {plural(len(done['tasks']), 'task')}"
    )
    wake = NEVER if done["wake"] == NEVER else None
    join = command_lines.command("join", args.channel, role=args.role, wake=wake)
    run.output.note(
        "handed_over",
        f"{args.role} on {args.channel} is vacant. Its next holder gets {waiting}.\n"
        f"Its wake type is {done['wake']}; a session with another must add --change-wake.\n"
        f"Have the next session run: {join}",
    )
