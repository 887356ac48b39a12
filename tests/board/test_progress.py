import os
import re
from contextlib import suppress

import pytest

from tests.board import sample


def in_terminal(board, *flags):
    ours, theirs = os.openpty()
    running = board.start(*flags, stdout=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    printed = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):  # Linux ends with EIO.
        while chunk := terminal.read(4096):
            printed += chunk
    running.finish()
    return printed.decode().replace("\r\n", "\n")


def screen(printed):
    """What remains once each erasure has been carried out."""
    first, *rest = re.split(r"\r\x1b\[(\d+)A\x1b\[J", printed.replace("\x1b[A\n", ""))
    lines = first.splitlines()
    for count, text in zip(rest[::2], rest[1::2], strict=True):
        lines[-int(count) :] = text.splitlines()
    return lines


@pytest.mark.slow
def test_a_terminal_has_a_live_row_for_each_unit_and_keeps_only_the_history(board):
    board.plan(sample.unit("a", goal="Clear \x1b[2J\nit."), "b")
    printed = in_terminal(board)
    assert re.search(r"  a  done\n  b  building, attempt 1 of 2, 0:\d\d\nround 1 of 3", printed)
    lines = screen(printed)
    assert lines[:5] == [
        "started",
        "plan ready: a, b",
        "critic: GOOD",
        "baseline checked: Red before any work: `./check a b` exited with 1",
        r"a: assigned: Clear \x1b[2J\nit.",
    ]
    assert not [line for line in lines if line.startswith(("  ", "round")) or "\x1b" in line]


@pytest.mark.slow
def test_no_user_prints_plain_lines(board):
    board.plan("a")
    printed = in_terminal(board, "--no-user")
    assert "a: building\n" in printed and "\x1b" not in printed
