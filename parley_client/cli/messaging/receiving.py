"""`parley recv`, and the second half of `parley send --wait`."""

from collections.abc import Iterable

from parley_client.api.session import Session
from parley_client.cli.invocation import SEEN, Invocation
from parley_client.cli.parser import Parser
from parley_client.cli.rendering import Printer, plural
from parley_client.errors import ParleyError
from parley_client.operations.receiving import Received
from parley_client.store.records import Message
from parley_client.store.roster import NEVER
from parley_client.text import command_lines


def declare_recv(parser: Parser) -> None:
    parser.add_channel()
    seen = "the highest seq in your context, or 0"
    parser.add("--last-seen", type=int, required=True, metavar="SEQ", help=seen)
    parser.flag("-w", "--wait", help="wait until there is a message")
    parser.add_sender()
    parser.add_timeout()
    parser.add("--limit", type=int, default=0, metavar="N", help="print at most N messages")
    parser.add(
        "--max-chars", type=int, default=0, metavar="N", help="print about N characters at most"
    )


def recv(run: Invocation) -> None:
    args = run.args
    run.check_sender()
    session = run.session()
    limit, max_chars = args.limit, args.max_chars
    bounds = {"limit": limit or None, "max_chars": max_chars or None}
    if not args.wait:
        pages = session.receive(args.last_seen, limit=limit, max_chars=max_chars)
        if not _print(run, session, pages, **bounds):
            run.output.note("no_messages", "No new messages.")
        return
    run.expect_to_wait()
    pages = session.wait(
        args.last_seen, args.timeout, sender=args.sender, limit=limit, max_chars=max_chars
    )
    if not _print(run, session, pages, **bounds):
        again = run.recv_line(args.last_seen, **bounds, sender=args.sender, wait=True)
        raise ParleyError("timeout", f"No message in {args.timeout:g} s. To go on: {again}")


def await_reply(run: Invocation, session: Session, seq: int, shown: int) -> None:
    args = run.args
    # Fixed now: an answer that is lost on its way here has moved what the role was "last shown".
    start = min(shown, seq) if args.last_seen is None else None
    pages = session.wait(
        args.last_seen, args.timeout, newer_than=seq, start=start, sender=args.sender
    )
    seen = SEEN if args.last_seen is None else args.last_seen
    again = run.recv_line(seen, sender=args.sender, wait=True)
    advice = f"#{seq} is delivered, so do not send it again. To go on: {again}"
    try:
        replied = _print(run, session, pages)
    except ParleyError as error:
        raise ParleyError(error.code, f"{run.explain(error)}\n{advice}") from error
    if not replied:
        raise ParleyError("timeout", f"No reply in {args.timeout:g} s. {advice}")


def _print(run: Invocation, session: Session, pages: Iterable[Received], **bounds: object) -> bool:
    """Whether there was any message. `bounds` are the options that a next `recv` should keep."""
    printer = Printer(run.output)
    checkpoint = replayed = remaining = 0
    closed: list[int] = []
    cut: list[Message] = []
    wake, recorded = NEVER, True
    for page in pages:
        printer.page(page["messages"], page["damagedLines"])
        checkpoint = page["messages"][-1]["seq"] if page["messages"] else checkpoint
        closed += [message["seq"] for message in page["messages"] if message.get("closed")]
        replayed += page["replayed"]
        wake, recorded, remaining = page["wake"], page["recorded"], page["remaining"]
        cut += [message for message in page["messages"] if "cut" in message]
    note = run.output.note
    for message in cut:
        seq, left_out = message["seq"], message["cut"]
        show = command_lines.command("messages show", run.args.channel, seq)
        text = f"Truncated — #{seq} has {plural(left_out, 'more character')}. Run: {show}"
        note("cut", text, seq=seq, cut=left_out)
    printer.report_damage(run.args.channel)
    if checkpoint and wake != NEVER and not recorded and (fix := session.sandbox_advice()):
        note("not_recorded", f"This read was not recorded. {fix}")
    if replayed:
        note("replayed", f"Replayed {plural(replayed, 'message')} shown to this role before.")
    if closed:
        note("closed", f"#{closed[-1]} is [closed]: do not reply to it.")
    # Without --last-seen we cannot know that everything up to here has reached the reader.
    if checkpoint and run.args.last_seen is not None:
        listen = f"To listen, in the foreground: {run.recv_line(checkpoint, **bounds, wait=True)}"
        advice = listen if wake == NEVER else "Await the next notice."
        if remaining:
            more = plural(remaining, "more message")
            advice = f"Truncated — {more}. Run: {run.recv_line(checkpoint, **bounds)}"
        text = f"Checkpoint: {checkpoint}\n{advice}"
        note("checkpoint", text, checkpoint=checkpoint, remaining=remaining)
    return checkpoint > 0
