"""One run of one command: its parser, its global options, and what follows from them."""

import argparse
import sys
from typing import Any, NoReturn

from parley_client import trace
from parley_client.api.session import Session
from parley_client.cli.commands import COMMANDS, LOCAL_MODULES
from parley_client.cli.output import Output, is_terminal
from parley_client.errors import ParleyError
from parley_client.store.names import check_name
from parley_client.transport.router import AnyRouter, open_router, require_local

VALUED_OPTIONS = ("--as", "--sid", "--log-level")
# For `recv_command`, where only the reader knows the number.
SEEN = "<highest seq you have seen>"


def _formatter(prog: str) -> argparse.HelpFormatter:
    # A fixed width, since asking the terminal for its own would import `shutil`.
    return argparse.RawDescriptionHelpFormatter(prog, max_help_position=28, width=100)


class _Parser(argparse.ArgumentParser):
    output: Output

    def print_help(self, file: object = None) -> None:
        self.output.text(self.format_help().rstrip())

    def error(self, message: str) -> NoReturn:
        raise ParleyError(
            "usage", f"{message[:1].upper()}{message[1:200]}. See: {self.prog} --help"
        )


def _integer(text: str) -> int:
    # The daemon takes no larger number, and the routes must answer alike.
    if abs(int(text)) >= 2**63:
        raise argparse.ArgumentTypeError("the number is too large")
    return int(text)


def _seconds(text: str) -> float | None:
    try:
        if 0 <= float(text) < 2**31:
            return float(text) or None
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("give a number of seconds, or 0 for no limit")


class Invocation:
    def __init__(self, words: str, arguments: list[str], output: Output) -> None:
        command = COMMANDS[words]
        self._is_local = command.module.partition("_")[0] in LOCAL_MODULES
        self.arguments = arguments
        self.output = output
        self._parser = _Parser(
            prog=f"parley {words}",
            description=command.summary + ".",
            epilog=f"example:\nparley {words} {command.example}".rstrip(),
            formatter_class=_formatter,
            allow_abbrev=False,
        )
        self._parser.output = output
        self._parser.register("type", int, _integer)
        self.add = self._parser.add_argument
        self.args = argparse.Namespace()

    def flag(self, *names: str, help: str) -> None:
        self.add(*names, action="store_true", help=help)

    def add_channel(self) -> None:
        self.add("channel", help="the channel's name")

    def add_timeout(self) -> None:
        limit = "stop waiting and exit 2 after this long (default: no limit)"
        self.add("-t", "--timeout", type=_seconds, metavar="SECONDS", help=limit)

    def add_sender(self) -> None:
        self.add("--from", dest="sender", metavar="ROLE", help="only ROLE's message ends the wait")

    def check_sender(self) -> None:
        if self.args.sender is not None:
            check_name("sender", self.args.sender)
            if not self.args.wait:
                self._parser.error("--from needs --wait")

    def parse(self) -> argparse.Namespace:
        self.add("--as", dest="role", help="the role that you act as")
        self.add("--sid", metavar="ID", help="session id (default: PARLEY_ID, harness, role)")
        self.flag("--json", help="one JSON object per line, on both streams")
        self.add("--log-level", metavar="LEVEL", default="", help="debug shows diagnostics")
        for argument in self.arguments:
            # Python 3.11's argparse makes an empty list of such a value, past every check.
            option, equals, value = argument.partition("=")
            if option.startswith("-") and (value if equals else option[2:]) == "--":
                self._parser.error(f"{argument}: an option's value cannot be --")
        self.args, left_over = self._parser.parse_known_args(self.arguments)
        if left_over:  # Perhaps only words that an option stood between. This way is slower.
            self.args = self._parser.parse_intermixed_args(self.arguments)
        self.output.json = self.args.json
        self._start_tracing()
        if self._is_local:
            require_local(f"`{self._parser.prog}`")
        return self.args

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

    def recv_command(self, last_seen: Any) -> str:
        return recv_command(self.args.channel, self.args.role, self.args.sid, last_seen)


def recv_command(channel: str, role: str, sid: str | None, last_seen: Any) -> str:
    return f"parley recv {channel}" + options(
        {"--as": role, "--sid": sid, "--last-seen": last_seen}
    )


def roles_in(lists: list[str]) -> list[str]:
    """Of an option that takes `a,b` and can be repeated."""
    return [role.strip() for roles in lists for role in roles.split(",") if role.strip()]


def options(values: dict[str, Any]) -> str:
    """Those that have a value, as they are typed, each after a space."""
    return "".join(
        f" {name}{'=' if str(value).startswith('-') else ' '}{value}"
        for name, value in values.items()
        if value is not None
    )
