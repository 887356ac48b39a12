"""One run of one command: its parsed arguments, and what follows from the global ones."""

import errno
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from parley_client import trace
from parley_client.api import presence
from parley_client.api.session import Session
from parley_client.cli.output import OnClosedPipe, Output, is_terminal
from parley_client.cli.parser import parser_for
from parley_client.errors import Fix, Fixable, ParleyError
from parley_client.store.names import check_name, is_name
from parley_client.text import command_lines
from parley_client.text.command_lines import Blank
from parley_client.transport.router import AnyRouter, open_router

# For `recv_line`, where only the reader knows the number.
SEEN = Blank("<highest seq you have seen>")


class Invocation(ExitStack):
    def __init__(self, words: str, arguments: list[str], output: Output) -> None:
        super().__init__()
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
        router, args = self.router(), self.args
        if args.role is None:
            args.role = self._only_role(router)
        return Session(router, args.channel, self.role(), args.sid)

    def _only_role(self, router: AnyRouter) -> str | None:
        """The one role that this session holds on the channel."""
        from parley_client.operations.membership import whoami  # Late: most calls give --as.

        channel = check_name("channel", self.args.channel)
        sid = presence.own_sid(router, self.args.sid)
        roles = (
            [seat["role"] for seat in router.call(whoami, sid=sid, channel=channel)] if sid else []
        )
        if len(roles) > 1:
            self._parser.error(
                f"this session holds {', '.join(roles)} there; choose with --as ROLE"
            )
        if not roles:
            if sid and self.words != "join":
                presence.refuse_if_replaced(router, channel, sid)
            self.mention_missing_channel()
        return roles[0] if roles else None

    def mention_missing_channel(self) -> None:
        from parley_client.api.stores import about_missing

        if is_name(channel := self.args.channel):
            # A note must not take the place of the command's own error.
            with suppress(ParleyError), closing(self.router()) as router:
                if text := about_missing(router, channel):
                    self.output.note("no_such_channel", text)

    def mention_doubts(
        self,
        fix: str = 'To give the content of a file: "$(cat FILE)"',
        *,
        reads_stdin: bool = False,
    ) -> None:
        """About where the command's texts came from."""
        from parley_client.cli.texts import mention_doubts

        flags = [flag for each in self._parser.declared for flag in each.option_strings]
        mention_doubts(self.output, self.args.texts, flags, reads_stdin=reads_stdin, fix=fix)

    def check_sender(self) -> None:
        if self.args.sender is not None:
            check_name("sender", self.args.sender)
            if not self.args.wait:
                self._parser.error("--from needs --wait")

    def expect_to_wait(self, on_closed_pipe: OnClosedPipe = "go_on") -> None:
        """From here on, SIGTERM and a closed terminal are interruptions like Ctrl+C."""
        from parley_client.cli import hangup

        self.enter_context(hangup.interrupting(self.output, on_closed_pipe))

    @contextmanager
    def reading_terminal(self) -> Iterator[None]:
        """A terminal that closes ends its input, but what was typed so far is no answer."""
        try:
            yield
        except OSError as error:
            if error.errno == errno.EIO:
                raise KeyboardInterrupt from None
            raise
        if not is_terminal(sys.stdin):
            raise KeyboardInterrupt

    def confirm(self, question: str, declined: str = "Nothing was changed.") -> bool:
        if self.args.yes:
            return True
        if not is_terminal(sys.stdin):
            raise ParleyError("confirmation_required", f"{question} Add --yes to confirm.")
        self.output.note("question", f"{question} [y/N]")
        with self.reading_terminal():
            answer = sys.stdin.buffer.readline()
        if answer.strip().lower() in (b"y", b"yes"):
            return True
        self.output.note("declined", declined)
        return False

    def recv_line(self, last_seen: int | Blank, **more: object) -> str:
        args = self.args
        return command_lines.recv(args.channel, args.role, args.sid, last_seen, **more)

    def join_line(self, channel: str, role: str, **more: object) -> str:
        """A `join` that works in this shell, also if it is a person's."""
        if "wake" not in more:
            with suppress(ParleyError):  # Such as a roster that cannot be read, as `join` will say.
                more = {"wake": presence.wake_to_name(self.router(), channel, role), **more}
        return command_lines.command("join", channel, role=role, **more, sid=self.args.sid)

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
        if fix.call == "join":
            name, role = str(arguments.pop("channel")), str(arguments.pop("role"))
            if role == "ROLE":  # The error came before any role was looked at.
                role = self.args.role or role
            return f"{fix.lead} {self.join_line(name, role, **arguments)}"
        channel = [arguments.pop("channel")] if "channel" in arguments else []
        # Only a seat on a channel belongs to a session, and the advice must act as the same one.
        if channel and "role" in arguments and self.args.sid is not None:
            arguments["sid"] = self.args.sid
        return f"{fix.lead} {command_lines.command(fix.call, *channel, **arguments)}"
