"""`parley recv`, and the second half of `parley send --wait`."""

from collections.abc import Iterable

from parley_client.api.session import Session
from parley_client.cli.invocation import SEEN, Invocation, options
from parley_client.cli.rendering import Printer, plural
from parley_client.errors import ParleyError
from parley_client.operations.receiving import Received
from parley_client.store.records import Message
from parley_client.store.roster import NEVER


def recv(run: Invocation) -> None:
    run.add_channel()
    seen = "the highest seq in your context, or 0"
    run.add("--last-seen", type=int, required=True, metavar="SEQ", help=seen)
    run.flag("-w", "--wait", help="wait until there is a message")
    run.add_sender()
    run.add_timeout()
    run.add("--limit", type=int, default=0, metavar="N", help="print at most N messages")
    run.add(
        "--max-chars", type=int, default=0, metavar="N", help="print about N characters at most"
    )
    args = run.parse()
    run.check_sender()
    session = run.session()
    limit, max_chars = args.limit, args.max_chars
    bounds = options({"--limit": limit or None, "--max-chars": max_chars or None})
    if not args.wait:
        pages = session.receive(args.last_seen, limit=limit, max_chars=max_chars)
        if not _print(run, session, pages, bounds):
            run.output.note("no_messages", "No new messages.")
        return
    run.expect_to_wait()
    pages = session.wait(
        args.last_seen, args.timeout, sender=args.sender, limit=limit, max_chars=max_chars
    )
    if not _print(run, session, pages, bounds):
        again = run.recv_command(args.last_seen) + bounds + options({"--from": args.sender})
        raise ParleyError("timeout", f"No message in {args.timeout:g} s. To go on: {again} --wait")


def await_reply(run: Invocation, session: Session, seq: int, shown: int) -> None:
    args = run.args
    # Fixed now: an answer that is lost on its way here has moved what the role was "last shown".
    start = min(shown, seq) if args.last_seen is None else None
    pages = session.wait(
        args.last_seen, args.timeout, newer_than=seq, start=start, sender=args.sender
    )
    again = run.recv_command(SEEN if args.last_seen is None else args.last_seen)
    again += options({"--from": args.sender})
    advice = f"#{seq} is delivered, so do not send it again. To go on: {again} --wait"
    try:
        replied = _print(run, session, pages)
    except ParleyError as error:
        raise ParleyError(error.code, f"{error}\n{advice}") from error
    if not replied:
        raise ParleyError("timeout", f"No reply in {args.timeout:g} s. {advice}")


def _print(run: Invocation, session: Session, pages: Iterable[Received], bounds: str = "") -> bool:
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
        show = f"parley messages show {run.args.channel} {seq}"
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
        listen = f"To listen, in the foreground: {run.recv_command(checkpoint)}{bounds} --wait"
        advice = listen if wake == NEVER else "Await the next notice."
        if remaining:
            more = plural(remaining, "more message")
            advice = f"Truncated — {more}. Run: {run.recv_command(checkpoint)}{bounds}"
        text = f"Checkpoint: {checkpoint}\n{advice}"
        note("checkpoint", text, checkpoint=checkpoint, remaining=remaining)
    return checkpoint > 0
