"""A command's parser, with the options that every command has."""

import argparse
from itertools import takewhile
from typing import Any, NoReturn

from parley_client.cli.commands import COMMANDS
from parley_client.cli.output import Output
from parley_client.errors import ParleyError

# The global options that take a value, which may stand before the command's words.
VALUED_OPTIONS = ("--as", "--sid", "--log-level")

# argparse would take a text such as "--close" or "--" for syntax, so it gets the text behind this.
# No real argument can hold it.
_GUARD = "\0"


def parser_for(words: str, output: Output) -> "Parser":
    parser = Parser(words, output)
    COMMANDS[words].declare(parser)
    parser.add("--as", dest="role", help="the role that you act as")
    parser.add("--sid", metavar="ID", help="session id (default: PARLEY_ID, harness, role)")
    parser.flag("--json", help="one JSON object per line, on both streams")
    parser.add("--log-level", metavar="LEVEL", default="", help="debug shows diagnostics")
    return parser


class _Text(argparse.Action):
    """Also lists each value in `texts`, with its argument's name."""

    def __call__(self, parser: object, args: argparse.Namespace, value: Any, *_: Any) -> None:
        setattr(args, self.dest, value)
        if value is not None:
            name = self.option_strings[0] if self.option_strings else self.dest.upper()
            args.texts = (*args.texts, (name, value))


class Parser(argparse.ArgumentParser):
    def __init__(self, words: str, output: Output) -> None:
        super().__init__(
            prog=f"parley {words}",
            description=COMMANDS[words].summary + ".",
            epilog=f"example:\nparley {words} {COMMANDS[words].example}".rstrip(),
            formatter_class=_formatter,
            allow_abbrev=False,
        )
        self.register("type", int, _integer)
        self.set_defaults(texts=())
        self.declared: list[argparse.Action] = []
        self._output = output
        self._required_later: list[argparse.Action] = []
        self._text_flags: tuple[str, str] | None = None

    def add(self, *names: str, **options: Any) -> None:
        self.declared.append(self.add_argument(*names, **options))

    def flag(self, *names: str, help: str) -> None:
        self.add(*names, action="store_true", help=help)

    def add_required_later(self, *names: str, **options: Any) -> None:
        """A required option whose absence the action reports, with advice that we cannot give."""
        self.add(*names, **options)
        self._required_later.append(self.declared[-1])

    def add_text(self, *names: str, **options: Any) -> None:
        """Free text. Its command calls `Invocation.mention_doubts`."""
        self.add(*names, action=_Text, **{"metavar": "TEXT", **options})

    def add_body(self, short: str, long: str, *, help: str) -> None:
        """A text that is taken as it is, even if it looks like a flag."""
        self._text_flags = short, long
        self.add_text(short, long, type=lambda text: text.removeprefix(_GUARD), help=help)

    def add_channel(self) -> None:
        self.add("channel", help="the channel's name (after --, if it begins with -)")

    def add_timeout(self) -> None:
        limit = "stop waiting and exit 2 after this long (default: no limit)"
        self.add("-t", "--timeout", type=_seconds, metavar="SECONDS", help=limit)

    def add_max_bytes(self) -> None:
        self.add("--max-bytes", type=int, default=0, metavar="N", help="print at most N bytes")

    def add_sender(self) -> None:
        self.add("--from", dest="sender", metavar="ROLE", help="only ROLE's message ends the wait")

    def parse(self, arguments: list[str]) -> argparse.Namespace:
        if self._text_flags:
            arguments = _guard_text(arguments, *self._text_flags)
        for argument in takewhile(lambda each: each != "--", arguments):
            # Python 3.11's argparse makes an empty list of such a value, past every check.
            option, equals, value = argument.partition("=")
            if option.startswith("-") and (value if equals else option[2:]) == "--":
                self.error(f"{argument}: an option's value cannot be --")
        args, left_over = self.parse_known_args(arguments)
        # Perhaps only words that an option stood between. This way is slower.
        return self.parse_intermixed_args(arguments) if left_over else args

    def print_help(self, file: object = None) -> None:
        for action in self._required_later:
            action.required = True
        self._output.text(self.format_help().rstrip())

    def error(self, message: str) -> NoReturn:
        if message.endswith("required: channel"):  # As it is for a name that passed for a flag.
            message += " (put it last, after --, if it begins with -)"
        message = message.replace(_GUARD, "")[:200]
        stray = message.removeprefix("unrecognized arguments: ")
        if stray != message and self._text_flags:
            message += f". Give the body on stdin, or in quotes after {self._text_flags[0]}"
        elif stray != message and any(isinstance(each, _Text) for each in self.declared):
            message += ". A text must be one argument, in quotes"
        raise ParleyError("usage", f"{message[:1].upper()}{message[1:]}. See: {self.prog} --help")


def roles_in(lists: list[str]) -> list[str]:
    """Of an option that takes `a,b` and can be repeated."""
    return [role.strip() for roles in lists for role in roles.split(",") if role.strip()]


def _guard_text(arguments: list[str], short: str, long: str) -> list[str]:
    guarded: list[str] = []
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--":
            return [*guarded, argument, *remaining]
        name, equals, value = argument.partition("=")
        if name in (short, long):
            text = value if equals else next(remaining, None)
        else:
            text = argument.removeprefix(short) if argument.startswith(short) else None
        guarded.append(argument if text is None else f"{long}={_GUARD}{text}")
    return guarded


def _formatter(prog: str) -> argparse.HelpFormatter:
    # A fixed width, since asking the terminal for its own would import `shutil`.
    return argparse.RawDescriptionHelpFormatter(prog, max_help_position=28, width=100)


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
