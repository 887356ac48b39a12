"""What we advise runs as printed, and only the command line speaks of flags."""

import ast
import re
import shlex

import pytest

from tests.cli.helpers import run
from tests.support import REPOSITORY

pytestmark = pytest.mark.in_process

SEAT = "--as=-b --sid=-s"


def follow(world, text, start):
    """Run the first command in `text` that begins so."""
    line = re.search(rf"parley ({start} .*?)\]?$", text, re.M)[1]
    return run(world, re.sub("<.*>", "0", line))


def test_advice_runs_for_names_that_begin_with_a_dash(world):
    run(world, "join --as a --wake never -- -mych")
    run(world, f"join {SEAT} --wake never -- -mych")
    run(world, f"leave {SEAT} -- -mych")
    refused = run(world, f"recv {SEAT} --last-seen 0 -- -mych", code=1)
    joined = follow(world, refused.err, "join")
    run(world, f"send --as a --to=-b -m {'long' * 60} -- -mych")
    read = follow(world, joined.err, "recv")
    assert "longlong" in read.out
    run(world, "send --as a --to=-b -m --close -- -mych")
    assert follow(world, read.err, "recv").out.endswith("\n--close\n")
    run(world, "send --as a --to=-b -m third -- -mych")
    assert "third" in follow(world, run(world, "inbox --sid=-s").out, "recv").out
    assert "long" * 60 in follow(world, run(world, "messages log -- -mych").out, "messages").out
    prompt = run(world, "prompt --as a --with=-b -- -mych").out
    assert follow(world, prompt, "send").out == "4\n"


def test_a_channel_that_was_taken_for_a_flag_gets_a_hint(world):
    for line in ("send -mych --as a --to b -m x", "send -mych --as a --to b", "leave -mych --as a"):
        error = run(world, line, code=1).err
        assert "after --" in error and "x00" not in error, error


def test_an_error_from_below_is_worded_in_flags(pair):
    assert "--last-seen 9 is past" in run(pair, "recv c --as a --last-seen 9", code=1).err
    error = run(pair, "send c --as a --ack 1 --expect-new -m x", code=1).err
    assert "--ack cannot be combined with --expect-new" in error
    error = run(pair, "join c --as a --sid new --wake never", code=1).err
    assert shlex.split(error)[-9:-1] == [
        "join",
        "c",
        "--as",
        "a",
        "--wake",
        "never",
        "--force",
        "--sid",
    ]


def test_no_error_below_the_faces_names_a_flag():
    faces = {"cli", "viewer", "bridges"}
    raised = []
    for path in (REPOSITORY / "parley_client").rglob("*.py"):
        if faces.isdisjoint(path.relative_to(REPOSITORY).parts):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Raise):
                    raised.append((path.name, ast.unparse(node)))
    assert len(raised) > 100
    # The flags of other programs, such as git, are theirs to be advised.
    ours = [
        each for each in raised if re.search(r"(?<![\w-])--[a-z]", re.sub(r"\bgit .*", "", each[1]))
    ]
    assert ours == []
