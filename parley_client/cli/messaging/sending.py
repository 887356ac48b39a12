"""`parley send`."""

import os
import sys
from typing import TYPE_CHECKING

from parley_client.api.session import new_id, unconfirmed
from parley_client.cli.invocation import Invocation
from parley_client.cli.output import is_terminal
from parley_client.cli.parser import Parser, roles_in
from parley_client.cli.texts import stdin_holds_data
from parley_client.errors import ParleyError
from parley_client.operations.sending import (
    LONG_BODY,
    MAX_BODY,
    Sent,
    body_too_large,
    check_addressing,
    check_task_options,
)
from parley_client.store.records import refuse_utf16
from parley_client.text.escaping import field

if TYPE_CHECKING:
    from parley_client.wake.sender import Report

# Seconds of silence on stdin, after which a caller may have forgotten to give a body.
_SILENCE = 2.0
_BODY_FROM_STDIN = "To send stdin or a file (< FILE), leave -m out."

_WAKE_STATUSES = {
    "notified": "notified.",
    "already_notified": "already notified, and has not read yet.",
    "read": "has read it.",
    "waiting": "is listening, so no notice is needed yet.",
    "slowed": "was woken too often, so its notices are slowed. The message is delivered.",
    "left_to_daemon": "left to the daemon to notify.",
    "left_to_bridge": "left to its bridge to notify.",
    "unconfirmed": "the notice is not confirmed. The message is delivered.",
    "unreachable": "unreachable, as {reason}. The message is delivered.",
}


def declare_send(parser: Parser) -> None:
    parser.add_channel()
    parser.add(
        "--to", action="append", default=[], metavar="ROLES", help="comma-separated; repeatable"
    )
    parser.flag("--broadcast", help="send to every other role")
    parser.add("--ack", type=int, metavar="SEQ", help="acknowledge SEQ with a one-line -m status")
    parser.add("--reply-to", type=int, metavar="SEQ", help="answer SEQ; by default to its sender")
    parser.flag("--task", help="mark it as work: one --to holds it, else the first to --ack")
    after = "with --task: hold it back until task SEQ is done; repeatable"
    parser.add("--after", type=int, action="append", default=[], metavar="SEQ", help=after)
    parser.add("--done", type=int, metavar="SEQ", help="finish task SEQ, and tell its sender")
    parser.add_body("-m", "--message", help="the body (default: stdin)")
    parser.flag("--close", help="mark the message as needing no reply")
    parser.flag("--quiet", help="raise no notice; it is read with the next message that does")
    parser.flag("--expect-new", help="refuse if the channel is already in use")
    parser.add("--id", metavar="KEY", help="a repeat with this key stores nothing new")
    parser.add("--last-seen", type=int, metavar="SEQ", help="the highest seq that you have seen")
    parser.flag("-w", "--wait", help="then wait for a message and print it")
    parser.add_sender()
    parser.add_timeout()


def send(run: Invocation) -> None:
    args = run.args
    session = run.session()
    to = roles_in(args.to)
    check_addressing(
        to, args.broadcast, args.ack, args.close, args.expect_new, args.reply_to, args.done
    )
    others = {"ack": args.ack, "reply_to": args.reply_to, "close": args.close, "quiet": args.quiet}
    check_task_options(args.task, args.after, args.done, **others)
    run.check_sender()
    if args.ack is not None and (args.wait or args.message is None):
        raise ParleyError("usage", "--ack needs -m STATUS, and cannot be combined with --wait.")
    text = body_of(run)
    key = key_of(run)
    if args.wait:
        run.expect_to_wait()
    try:
        sent = session.send(
            text,
            key,
            to=to,
            broadcast=args.broadcast,
            ack=args.ack,
            reply_to=args.reply_to,
            close=args.close,
            expect_new=args.expect_new,
            last_seen=args.last_seen,
            quiet=args.quiet,
            task=args.task,
            after=args.after,
            done=args.done,
        )
    except KeyboardInterrupt:
        raise unconfirmed("interrupted", "Interrupted.", key) from None
    try:
        run.output.result({"seq": sent["seq"]}, str(sent["seq"]))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ParleyError(
            "io_error",
            f"Cannot write to stdout: {error.strerror}. #{sent['seq']} is delivered, so do not "
            "send it again.",
        ) from error
    finally:
        report_wakes(run, session.wake(sent))
    # Only now, so that a pipe's writer has had time to begin.
    run.mention_doubts(_BODY_FROM_STDIN, reads_stdin=args.message is None)
    _report(run, sent)
    if args.wait:
        from parley_client.cli.messaging.receiving import await_reply

        await_reply(run, session, sent)


def key_of(run: Invocation) -> str:
    """From --id, or else a new one."""
    given = run.args.id
    return new_id() if given is None else os.fsencode(given).decode("utf-8", "replace")


def body_of(run: Invocation) -> str:
    """From -m, or else stdin."""
    if run.args.message is not None:
        data = os.fsencode(run.args.message)
    elif sys.stdin is None:
        data = b""
    else:
        most = MAX_BODY + len(b"\r\n")
        data = _typed(run, most + 1) if is_terminal(sys.stdin) else _piped(run, most + 1)
        if len(data) > most:
            raise body_too_large()
    if not data.strip():
        why = "stdin held no text. Give it there, or with -m TEXT."
        if run.args.message is not None:
            why = f"-m has no text, and stdin was not read. {_BODY_FROM_STDIN}"
        raise ParleyError("empty_body", f"The message is empty: {why}")
    refuse_utf16(data, "The body")
    text = data.decode("utf-8", "replace")
    if "\ufffd" in text and text.encode() != data:  # Not refused: a cut log may end mid-character.
        run.output.note("not_utf8", "The body is not UTF-8, so some characters became U+FFFD.")
    return text


def _typed(run: Invocation, limit: int) -> bytes:
    end = "Ctrl+Z and Enter" if sys.platform == "win32" else "Ctrl+D"
    run.output.note("reading_stdin", f"Type the message, then {end}.")
    with run.reading_terminal():
        if sys.platform == "win32":  # Only Python's own reader gets UTF-8 from a console.
            return sys.stdin.buffer.read(limit)
        return _read(sys.stdin.fileno(), limit)


def _piped(run: Invocation, limit: int) -> bytes:
    """A slow writer cannot be told from an idle pipe, so we wait, but say what for."""
    if sys.platform != "win32" and not stdin_holds_data():
        import select

        if not select.select([sys.stdin], [], [], _SILENCE)[0]:
            text = "Waiting for the body on stdin. If none is coming, interrupt, and use -m TEXT."
            run.output.note("reading_stdin", text)
    return _read(sys.stdin.fileno(), limit)


def _read(fd: int, limit: int) -> bytes:
    """Up to the end of input. A buffered read stops short of that on a non-blocking pipe."""
    data = bytearray()
    while len(data) < limit:
        try:
            if not (chunk := os.read(fd, 1 << 16)):
                break
            data += chunk
        except BlockingIOError:
            import select

            select.select([fd], [], [])
    return bytes(data)


def report_wakes(run: Invocation, reports: "list[Report]") -> None:
    for report in reports:
        text = _WAKE_STATUSES[report["status"]].format(reason=report["reason"])
        if report["state"] != "unknown":
            detail = f" ({field(report['detail'])})" if report["detail"] else ""
            text += f" State: {report['state']}{detail}."
        run.output.note("wake", f"{report['role']}: {text}", **report)


def _report(run: Invocation, sent: Sent) -> None:
    note, args = run.output.note, run.args
    if sent["dropped"]:
        note(
            "id_dropped",
            f"Nothing was sent: #{sent['seq']} had that --id and was dropped. Use a new id.",
        )
    elif sent["repeated"] and args.id is not None:
        note("repeated", f"Already stored as #{sent['seq']}; nothing was added.")
    if sent["task"] and not sent["dropped"]:
        from parley_client.cli.task_notes import report_sent

        report_sent(run, sent["task"], sent["freed"])
    for role in sent["absent"]:
        from difflib import get_close_matches

        others = {each.lower(): each for each in sent["members"] if each != args.role}
        near = [others[each] for each in get_close_matches(role.lower(), others, 1)]
        note(
            "not_a_member",
            f"{role} has not joined {args.channel}; the message waits for it. Members: "
            f"{', '.join(sent['members'])}.{''.join(f' Did you mean {each}?' for each in near)}",
            role=role,
        )
    if args.sender not in (None, *sent["members"], *sent["absent"]):
        members = ", ".join(sent["members"])
        text = f"--from {args.sender} has not joined {args.channel}. Members: {members}."
        note("not_a_member", text, role=args.sender)
    if args.wait and args.close:
        note("closed_wait", "--close says that no reply is needed, yet --wait waits for one.")
    if sent["long"]:
        note("long_body", LONG_BODY)
    if missed := sent["missed"]:
        from parley_client.cli.messaging.receiving import about_missed

        if sent["unread"] and not args.wait:
            note("unread", f"Unread for you: {sent['unread']}.", unread=sent["unread"])
        note("missed", about_missed(missed, run.recv_line(missed["first"] - 1)), **missed)
    elif sent["unread"] and not args.wait:
        text = f"Unread for you: {sent['unread']}. Run: {run.recv_line(args.last_seen)}"
        note("unread", text, unread=sent["unread"])
