import json
import os

import pytest

from tests.cli.helpers import append, refused, run, seqs
from tests.support import posix_only

pytestmark = pytest.mark.in_process


def lines(world):
    return (world.channels / "c.jsonl").read_bytes().splitlines()


def answer(world, line, typed):
    keyboard, terminal = os.openpty()
    try:
        running = world.start(*line.split(), stdin=terminal, bufsize=0)
        assert any(b"[y/N]" in each for each in iter(running.process.stderr.readline, b""))
        os.write(keyboard, typed)
        running.finish()
    finally:
        os.close(keyboard)
        os.close(terminal)


def test_drop_blanks_one_record_in_place(pair):
    for text in ("one", "not meant to be sent", "three"):
        pair.send("a", "b", text)
    before, inode = lines(pair), (pair.channels / "c.jsonl").stat().st_ino
    assert run(pair, "drop c --as a --seq 2 -y --json").json == [{"seq": 2, "readBy": []}]
    after = lines(pair)
    assert (pair.channels / "c.jsonl").stat().st_ino == inode
    assert (after[0], len(after[1]), after[2]) == (before[0], len(before[1]), before[2])
    kept = {key: value for key, value in json.loads(before[1]).items() if key != "to"}
    assert json.loads(after[1]) == kept | {"text": "", "broadcast": False}
    assert seqs(pair.log()) == seqs(pair.recv("b")) == [1, 3]
    for line in ("messages show c 2", "send c --as b --ack 2 -m x", "drop c --as a --seq 9 -y"):
        assert refused(pair, line) == "no_such_message"


def test_a_reader_of_a_dropped_message_gets_the_correction(pair):
    pair.join("x")
    pair.send("a", "b", "one")
    pair.send("a", "b,x", "wrong")
    pair.recv("b")
    result = run(pair, "drop c --as a -y")
    assert result.out == ""
    assert "read by b;" in result.err
    assert (pair.channels / "c.b.cursor").read_text() == "1"
    assert pair.send("a", "b", "right") == 3
    assert seqs(pair.recv("b", 2)) == [3]


def test_drop_needs_ownership_and_consent(pair):
    assert "no messages" in run(pair, "drop c --as a -y").err
    append(pair, ["one", "two"])
    assert refused(pair, "drop c --as b -y") == "not_own_message"
    assert refused(pair, "drop c --as a --sid other -y") == "not_own_message"
    assert refused(pair, "drop c -y") == "usage"
    assert refused(pair, "drop c --as a", stdin="y\n") == "confirmation_required"
    run(pair, "drop c --force -y")
    assert seqs(pair.log()) == [1]
    run(pair, "join c --as a --sid new --wake never --force")
    run(pair, "drop c --as a -y")
    assert pair.log() == []


@posix_only("pseudo-terminals")
@pytest.mark.parametrize("line", ["drop c --as a", "admin prune"])
def test_the_prompt_defaults_to_no(pair, line):
    append(pair, ["one"])
    for typed, left in ((b"\n", [1]), (b"\x04", [1]), (b"y\n", [])):
        answer(pair, line, typed)
        assert seqs(pair.log()) == left


def test_prune_deletes_only_idle_channels(pair):
    append(pair, ["old"])
    pair.recv("b")
    pair.join("a", channel="c2")
    pair.send("a", "b", "fresh", channel="c2")
    pair.join("a", channel="silent")
    before = set(pair.channels.iterdir())
    assert refused(pair, "admin prune") == "confirmation_required"
    assert refused(pair, "admin prune --days -1 -y") == "usage"
    assert run(pair, "admin prune --days 99999 -y --json").json == []
    (idle,) = run(pair, "admin prune --dry-run -y --json").json
    assert (idle["channel"], idle["deleted"]) == ("c", False)
    assert set(pair.channels.iterdir()) == before
    assert run(pair, "admin prune -y").out == ""
    assert set(pair.channels.iterdir()) == {f for f in before if not f.name.startswith("c.")}
    pair.join("b", "a")
    assert pair.send("a", "b", "anew", "--expect-new") == 1
    assert run(pair, "recv c --as b --last-seen 0 --json").notes.keys() == {"checkpoint"}


def test_drop_names_a_reader_that_has_left(pair):
    pair.send("a", "b", "secret")
    pair.recv("b")
    run(pair, "leave c --as b")
    assert run(pair, "drop c --as a -y --json").json == [{"seq": 1, "readBy": ["b"]}]
