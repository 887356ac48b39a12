"""`parley recv`, and the second half of `parley send --wait`.

The notes after the messages are for a model that may know nothing else. The last one says what
to do next, and gives the command.
"""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from parley_client.api.reading import Reading
from parley_client.api.session import Session
from parley_client.cli.invocation import SEEN, Invocation
from parley_client.cli.parser import Parser
from parley_client.cli.rendering import Printer, plural, report_cut
from parley_client.errors import ParleyError
from parley_client.lane.location import CHANNEL_PREFIX, ROLE
from parley_client.operations.paging import Bounds
from parley_client.operations.read_positions import Missed
from parley_client.operations.receiving import Received
from parley_client.store.records import OFFERS, Message
from parley_client.store.roster import HANDOFF_SID, HUMAN
from parley_client.text import command_lines
from parley_client.text.command_lines import SHOWN_WHOLE, Blank

if TYPE_CHECKING:
    from parley_client.operations.sending import Sent


def declare_recv(parser: Parser) -> None:
    parser.add_channel()
    seen = "the highest seq that you have read, or 0"
    parser.add_required_later("--last-seen", type=int, metavar="SEQ", help=seen)
    parser.flag("-w", "--wait", help="wait until there is a message")
    parser.add_sender()
    parser.add_timeout()
    parser.add("--limit", type=int, default=0, metavar="N", help="print at most N messages")
    parser.add(
        "--max-chars", type=int, default=0, metavar="N", help="print about N characters at most"
    )
    parser.add_max_bytes()
    parser.flag(
        "--skip-unread", help="count all mail up to --last-seen as read, even if never shown"
    )


def recv(run: Invocation) -> None:
    args = run.args
    run.check_sender()
    session = run.session()
    if args.last_seen is None:
        raise _needs_last_seen(run, session)
    bounds = Bounds(args.limit, args.max_chars, args.max_bytes)
    bounds.check()
    reader = _Reader(run, session, bounds, skip_unread=args.skip_unread)
    if not args.wait:
        reader.print(reader.reading.receive(bounds))
        if not reader.reading.last_printed:
            run.output.note("no_messages", "No new messages.")
        reader.advise()
        return
    run.expect_to_wait("interrupt")
    reader.reading.check()
    if not run.output.json:  # Now too: a harness shows what a long command has printed so far.
        reader.mention_missed()
    reader.print(reader.reading.wait(args.timeout, bounds, sender=args.sender))
    if not reader.reading.last_printed:
        again = reader.line(args.last_seen, sender=args.sender, wait=True)
        raise reader.timeout(f"No message in {args.timeout:g} s. To go on: {again}")
    reader.advise()


def await_reply(run: Invocation, session: Session, sent: "Sent") -> None:
    args, seq = run.args, sent["seq"]
    reader = _Reader(run, session, Bounds())
    # Fixed now: an answer that is lost on its way here has moved what the role was "last shown".
    start = min(sent["shown"], seq) if args.last_seen is None else None
    seen = SEEN if args.last_seen is None else args.last_seen
    if missed := sent["missed"]:
        seen = missed["first"] - 1
    again = reader.line(seen, sender=args.sender, wait=True)
    advice = f"#{seq} is delivered, so do not send it again. To go on: {again}"
    try:
        reader.print(
            reader.reading.wait(
                args.timeout, Bounds(), newer_than=seq, start=start, sender=args.sender
            )
        )
    except ParleyError as error:
        raise ParleyError(error.code, f"{run.explain(error)}\n{advice}") from error
    if not reader.reading.last_printed:
        raise reader.timeout(f"No reply in {args.timeout:g} s. {advice}")
    reader.advise()


def _needs_last_seen(run: Invocation, session: Session) -> ParleyError:
    from parley_client.operations.inbox import inbox

    boxes = session.router.call(
        inbox, sid=session.sid, channel=session.channel, person=session.role == HUMAN
    )["roles"]
    if not boxes:
        run.mention_missing_channel()
    read = next((box["lastSeen"] for box in boxes if box["role"] == session.role), 0)
    line = run.recv_line(read, sender=run.args.sender, wait=run.args.wait)
    return ParleyError(
        "usage", f"Give --last-seen: the highest seq that you have read. If unsure, run: {line}"
    )


class _Reader:
    def __init__(
        self, run: Invocation, session: Session, bounds: Bounds, *, skip_unread: bool = False
    ) -> None:
        self._run = run
        self._session = session
        self._bounds = bounds
        # JSON is for programs, which get all of it.
        self.reading = Reading(
            session, run.args.last_seen, for_a_model=not run.output.json, skip_unread=skip_unread
        )
        self._closed = 0
        self._cut: list[Message] = []
        self._to_answer: list[int] = []

    def line(self, last_seen: int | Blank, **more: object) -> str:
        """The next `recv`, with the reader's own bounds."""
        limit, max_chars, max_bytes, _ = self._bounds
        return self._run.recv_line(
            last_seen,
            limit=limit or None,
            max_chars=max_chars or None,
            max_bytes=min(max_bytes or SHOWN_WHOLE, SHOWN_WHOLE),
            **more,
        )

    def print(self, pages: Iterable[Received]) -> None:
        run, output = self._run, self._run.output
        printer, replayed = Printer(output), 0
        about_tasks: list[Message] = []
        for page in pages:
            messages = page["messages"]
            if messages and sys.stdout is None:
                raise ParleyError("io_error", "Stdout is closed, so nothing was read.")
            printer.page(messages, page["damagedLines"], replayed=page["replayedSeqs"])
            self.reading.record()
            replayed += len(page["replayedSeqs"])
            for each in messages:
                if "cut" in each:
                    self._cut.append(each)
                if "task" in each:
                    about_tasks.append(each)
                if each.get("closed"):
                    self._closed = each["seq"]
                elif _invites_reply(run.args.channel, each):
                    self._to_answer.append(each["seq"])
        for each in self._cut:
            report_cut(output, run.args.channel, each)
        printer.report_damage(run.args.channel)
        unrecorded = printer.count and self.reading.can_be_woken and not self.reading.recorded
        if unrecorded and (fix := self._session.sandbox_advice()):
            output.note("not_recorded", f"This read was not recorded. {fix}")
        if replayed:
            text = f"Replayed {plural(replayed, 'message')} shown to this role before."
            output.note("replayed", text)
        if about_tasks:
            from parley_client.cli import task_notes  # Late: most reads bring none.

            task_notes.advise(run, about_tasks)

    def advise(self) -> None:
        reading, note = self.reading, self._run.output.note
        if self._closed:
            note("closed", f"#{self._closed} is [closed]: do not reply to it.")
        # Without --last-seen we cannot know that everything up to here has reached the reader.
        if reading.last_printed and self._run.args.last_seen is not None:
            checkpoint, remaining = reading.checkpoint, reading.remaining
            text = "\n".join([f"Checkpoint: {checkpoint}", *self._next_steps()])
            note("checkpoint", text, checkpoint=checkpoint, remaining=remaining)
        if reading.missed:
            self.mention_missed()
        elif over := reading.overflow:
            text = (
                f"This output is long enough to be cut, so #{over['first']} and later stay unread."
            )
            note("unread", f"{text} Run: {self.line(over['first'] - 1)}", unread=over["count"])

    def _next_steps(self) -> list[str]:
        reading, args = self.reading, self._run.args
        if reading.missed or reading.overflow:
            return []
        if reading.remaining:
            more = plural(reading.remaining, "more message")
            lead = f"After the rest of #{self._cut[-1]['seq']}, run" if self._cut else "Run"
            return [f"Truncated — {more}. {lead}: {self.line(reading.checkpoint)}"]
        is_person = args.role == HUMAN and not reading.can_be_woken
        steps = [] if is_person else ["Act on these messages before you end your turn."]
        if self._to_answer:
            seq = self._to_answer[0] if len(self._to_answer) == 1 else Blank("SEQ")
            reply = command_lines.command(
                "send",
                args.channel,
                role=args.role,
                sid=args.sid,
                reply_to=seq,
                text=Blank("'TEXT'"),
            )
            steps.append(f"To reply: {reply}")
        if args.wait or not reading.can_be_woken:
            steps.append(
                f"To listen, in the foreground: {self.line(reading.checkpoint, wait=True)}"
            )
        return steps

    def mention_missed(self) -> None:
        if missed := self.reading.missed:
            text = about_missed(missed, self.line(missed["first"] - 1))
            self._run.output.note("missed", text, **missed)

    def timeout(self, text: str) -> ParleyError:
        if missed := self.reading.missed:
            text += "\n" + about_missed(missed, self.line(missed["first"] - 1))
        return ParleyError("timeout", text)


def _invites_reply(channel: str, message: Message) -> bool:
    if channel.startswith(CHANNEL_PREFIX) and message["from"] == ROLE:  # The lane reads no mail.
        return False
    is_offer = "task" in message and message["task"]["event"] in OFFERS
    return not (is_offer or "ack" in message or message["sid"] == HANDOFF_SID)


def about_missed(missed: Missed, recv_line: str) -> str:
    first, count = missed["first"], missed["count"]
    which = f"#{first}" if count == 1 else f"{count} messages, from #{first} on"
    return f"You have not been shown {which}. Run: {recv_line}"
