"""A text argument is always taken as it is. These notes are for a caller who expected otherwise."""

import os
import stat
import sys
from collections.abc import Container, Sequence

from parley_client.cli.output import Output

STDIN_NAMES = ("-", "@-", "/dev/stdin", "@/dev/stdin", "/dev/fd/0")


def mention_doubts(
    output: Output,
    given: Sequence[tuple[str, str]],
    flags: Container[str],
    *,
    reads_stdin: bool,
    fix: str,
) -> None:
    """`given` has each text with its argument's name. `fix` says how to give a file's content."""
    texts = dict(given)
    for name, text in texts.items():
        if (count := sum(each == name for each, _ in given)) > 1:
            output.note("text_repeated", f"{name} was given {count} times. Only the last counts.")
        if text in flags:
            output.note("text_literal", f"{name} took {text} as its text, and not as an option.")
        elif text not in STDIN_NAMES and _points_at_file(text):
            output.note("text_literal", f"{name} is the text {text}: no file was read. {fix}")
    if dashes := [name for name, text in texts.items() if text in STDIN_NAMES]:
        literal = f"{dashes[0]} is the text {texts[dashes[0]]!r}"
        output.note("stdin_not_read", f"{literal}: stdin was not read. {fix}")
    elif not reads_stdin and stdin_holds_data():
        output.note("stdin_not_read", f"There is input on stdin, but stdin was not read. {fix}")


def _points_at_file(text: str) -> bool:
    """As curl, the AWS CLI or a shell would take it. A plain path, or @role, is ordinary text."""
    if "\n" in text:
        return False
    if text.startswith(("$(cat ", "$(<")):
        return text.endswith(")")
    if text.startswith(("@", "<")) and os.path.isfile(os.path.expanduser(text[1:].strip())):
        return True
    looks_like_path = "/" in text or "." in text.rstrip(".")
    return text.startswith(("@", "file://")) and " " not in text and looks_like_path


def stdin_holds_data() -> bool:
    """Takes nothing from it, and never waits: an agent's shell often leaves an idle pipe there."""
    try:
        if sys.stdin is None:
            return False
        status = os.fstat(fd := sys.stdin.fileno())
        if stat.S_ISREG(status.st_mode):
            # A file that is partly read is someone else's, such as a `while read` loop's.
            return status.st_size > 0 and os.lseek(fd, 0, os.SEEK_CUR) == 0
        return not stat.S_ISCHR(status.st_mode) and _has_queued_bytes(fd)
    except OSError:
        return False


def _has_queued_bytes(fd: int) -> bool:
    """Of a pipe or a socket. `select` would also say yes to one that has ended empty."""
    if sys.platform == "win32":
        return False
    import fcntl
    import termios

    return any(fcntl.ioctl(fd, termios.FIONREAD, bytes(4)))
