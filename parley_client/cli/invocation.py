"""One run of one command: its parsed arguments, and what follows from the global ones."""

import re
import sys

from parley_client import trace
from parley_client.api.session import Session
from parley_client.cli.output import Output, is_terminal
from parley_client.cli.parser import parser_for
from parley_client.errors import Fix, Fixable, ParleyError
from parley_client.store.names import check_name
from parley_client.text import command_lines
from parley_client.text.command_lines import Blank
from parley_client.transport.router import AnyRouter, open_router

# For `recv_line`, where only the reader knows the number.
SEEN = Blank("<highest seq you have seen>")


class Invocation:
    def __init__(self, words: str, arguments: list[str], output: Output) -> None:
        self.words = words
        self.output = output
        self._parser = parser_for(words, output)
        self.args = self._parser.parse(arguments)
        output.json = self.args.json
        self._start_tracing()

    def _start_tracing(self) -> None:
        try:
            wanted = trace.is_wanted()
        except ParleyError as error:
            self.output.note(error.code, error.message)
            wanted = False
        if wanted or self.args.log_level.lower() in ("debug", "trace", "verbose"):
            trace.listeners.append(lambda text: self.output.note("trace", f"trace: {text}"))
        if wanted:
            trace.keep_log("parley")

    def router(self) -> AnyRouter:
        return open_router()

    def role(self) -> str:
        if self.args.role is None:
            self._parser.error("give the role with --as ROLE")
        return str(self.args.role)

    def session(self) -> Session:
        role = self.role()
        return Session(self.router(), self.args.channel, role, self.args.sid)

    def check_sender(self) -> None:
        if self.args.sender is not None:
            check_name("sender", self.args.sender)
            if not self.args.wait:
                self._parser.error("--from needs --wait")

    def expect_to_wait(self) -> None:
        """Harnesses end a command with SIGTERM; that is an interruption like Ctrl+C."""
        import signal

        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if sys.platform == "win32":
            signal.signal(signal.SIGBREAK, signal.default_int_handler)

    def confirm(self, question: str) -> bool:
        if self.args.yes:
            return True
        if not is_terminal(sys.stdin):
            raise ParleyError("confirmation_required", f"{question} Add --yes to confirm.")
        self.output.note("question", f"{question} [y/N]")
        if sys.stdin.buffer.readline().strip().lower() in (b"y", b"yes"):
            return True
        self.output.note("declined", "Nothing was changed.")
        return False

    def recv_line(self, last_seen: int | Blank, **more: object) -> str:
        args = self.args
        return command_lines.recv(args.channel, args.role, args.sid, last_seen, **more)

    def explain(self, error: ParleyError) -> ParleyError:
        """An error from below, in the command line's terms. See `parley_client.errors`."""
        if isinstance(error, Fixable):
            text = f"{self._with_flags(error.cause)} {self._as_command(error.fix)}"
        else:
            text = self._with_flags(error.message)
        return ParleyError(error.code, text)

    def _with_flags(self, text: str) -> str:
        own = {a.dest: a.option_strings[-1] for a in self._parser.declared if a.option_strings}
        return re.sub(r"`(\w+)`", lambda name: own.get(name[1], name[0]), text)

    def _as_command(self, fix: Fix) -> str:
        arguments = dict(fix.arguments)
        if not fix.call:
            return f"{fix.lead} {command_lines.flags(**arguments)}"
        channel = [arguments.pop("channel")] if "channel" in arguments else []
        # Only a seat on a channel belongs to a session, and the advice must act as the same one.
        if channel and "role" in arguments and self.args.sid is not None:
            arguments["sid"] = self.args.sid
        return f"{fix.lead} {command_lines.command(fix.call, *channel, **arguments)}"
