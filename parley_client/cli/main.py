"""The `parley` command: finds the command, runs it, and turns its end into an exit code."""

import errno
import sys

from parley_client.cli.commands import COMMANDS
from parley_client.cli.invocation import Invocation
from parley_client.cli.output import Output
from parley_client.cli.parser import VALUED_OPTIONS
from parley_client.errors import ParleyError, is_out_of_memory
from parley_client.transport.router import require_local
from parley_client.version import __version__

_EXIT_CODES = {"timeout": 2, "interrupted": 130}


def main() -> int:
    words, arguments = split(sys.argv[1:])
    output = Output(json="--json" in arguments)
    try:
        _run(words, arguments, output)
    except BrokenPipeError as error:  # Of a pipe, it means that the reader has seen enough.
        return _EXIT_CODES["interrupted"] if error.errno == errno.EIO else 0
    except KeyboardInterrupt:
        return _fail(output, ParleyError("interrupted", "Interrupted."))
    except ParleyError as error:
        return _fail(output, error)
    except OSError as error:
        return _fail(output, ParleyError("io_error", f"{error}."))
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        error.__traceback__ = None  # Its frames hold what filled the memory.
        return _fail(output, ParleyError("out_of_memory", "Out of memory."))
    return 0


def _fail(output: Output, error: ParleyError) -> int:
    output.error(error, plain=error.code in _EXIT_CODES)
    return _EXIT_CODES.get(error.code, 1)


def split(argv: list[str]) -> tuple[str, list[str]]:
    """The command's words, and everything before, between and after them."""
    words: list[str] = []
    rest: list[str] = []
    remaining = iter(argv)
    for argument in remaining:
        if argument.startswith("-"):
            rest.append(argument)
            if argument in VALUED_OPTIONS:
                rest += [value for value in [next(remaining, None)] if value is not None]
        else:
            words.append(argument)
            if " ".join(words) in COMMANDS or len(words) == 2:
                break
    command, others = " ".join(words), list(remaining)
    # A command can also be the first word of another, as `tasks` is.
    at = 0
    while others[at:] and others[at] != "--" and others[at].startswith("-"):
        at += 2 if others[at] in VALUED_OPTIONS else 1
    if others[at:] and f"{command} {others[at]}" in COMMANDS:
        command = f"{command} {others.pop(at)}"
    return command, [*rest, *others]


def _run(words: str, arguments: list[str], output: Output) -> None:
    if words in COMMANDS:
        _run_command(Invocation(words, arguments, output))
    elif not words and "--version" in arguments:
        output.result({"version": __version__}, __version__)
    else:
        from parley_client.cli.overview import explain

        explain(words, arguments, output)


def _run_command(run: Invocation) -> None:
    command, name = COMMANDS[run.words], f"`parley {run.words}`"
    if command.local:
        require_local(name)
    if sys.platform == "win32" and not command.on_windows:
        raise ParleyError("unsupported", f"{name} needs Linux or macOS. On Windows, use WSL.")
    try:
        with run:
            if command.allows_missing_channel:
                run.mention_missing_channel()
            command.run(run)
    except ParleyError as error:
        raise run.explain(error) from error
