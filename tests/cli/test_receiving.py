import signal

import pytest

from tests.cli.helpers import append, refused, run, seqs, waiting
from tests.support import posix_only, until

pytestmark = pytest.mark.in_process

RECV = "recv c --as b --last-seen"


def test_text_and_checkpoint(pair):
    append(pair, ["one\nmore", "two"])
    pair.send("a", "x", "for another")
    result = run(pair, f"{RECV} 0")
    assert result.out == "a · 03:04:05 · #1 · → b\none\nmore\n\na · 03:04:05 · #2 · → b\ntwo\n"
    assert result.err.startswith("Checkpoint: 2\n")
    assert f"parley {RECV} 2 --max-bytes 8000 --wait\n" in result.err
    assert (pair.channels / "c.b.cursor").read_text() == "3"
    empty = run(pair, f"{RECV} 2 -t 5")
    assert (empty.out, empty.err) == ("", "No new messages.\n")


def test_a_woken_role_is_given_no_listener(pair):
    run(pair, "join c --as x --wake codex")
    pair.send("a", "x", "bye", "--close")
    said = run(pair, "recv c --as x --last-seen 0").err
    assert "Checkpoint: 1" in said
    assert "[closed]" in said
    assert "--wait" not in said


def test_only_a_real_replay_is_called_one(pair):
    append(pair, ["one"])
    pair.send("b", "a", "mine")
    pair.recv("b")
    append(pair, ["three"])
    assert run(pair, f"{RECV} 1 --json").notes.keys() == {"checkpoint"}
    again = run(pair, f"{RECV} 0 --json")
    assert seqs(again.json) == [1, 3]
    assert "replayed" in again.notes


def test_last_seen_is_required_and_checked(pair):
    append(pair, ["one"])
    for line in ("recv c --as b", f"{RECV} one", f"{RECV} {2**63}"):
        assert refused(pair, line) == "usage"
    for value in ("-1", "2", "2 --wait", 2**63 - 1):
        assert refused(pair, f"{RECV} {value}") == "bad_last_seen"


@pytest.mark.parametrize("wait", ["", "--wait"])
def test_a_long_backlog_comes_whole(pair, wait):
    append(pair, ["small"] * 1100 + ["x" * 600_000] * 3)
    result = run(pair, f"{RECV} 0 --json {wait}")
    assert seqs(result.json) == list(range(1, 1104))
    assert result.notes.keys() == {"checkpoint"}
    assert result.notes["checkpoint"]["checkpoint"] == 1103


def test_a_wait_ends_only_for_this_roles_mail(pair):
    assert run(pair, f"{RECV} 0 -w -t 0.05", code=2).out == ""
    waiter = waiting(pair, f"{RECV} 0 --wait --timeout 0 --json")
    pair.send("a", "x", "for another")
    run(pair, "send c --as b --broadcast -m own")
    pair.send("a", "b", "for you")
    assert seqs(waiter.finish().json) == [3]
    # Nobody may have been watching the waiter.
    assert run(pair, "members list c --json").json[1]["unread"] == 1


@posix_only("signals; tests/windows presses Ctrl+C")
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM], ids=lambda how: how.name)
def test_an_interrupted_wait_exits_130(pair, how):
    for line in (f"{RECV} 0 -w", "send c --as b --to a -m x -w", "members wait c x"):
        waiter = waiting(pair, f"{line} --json")
        waiter.process.send_signal(how)
        assert "interrupted" in waiter.finish(130).notes


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("join c --as b --sid new --wake never --force", "role_taken"),
        ("members remove c b --as a", "not_joined"),
    ],
)
def test_a_waiter_that_loses_its_role_stops(pair, line, code):
    append(pair, ["one"])
    waiter = pair.start(*RECV.split(), 1, "--wait", "--json")
    until(lambda: run(pair, "members list c --json").json[1]["unread"] == 0, "the first look")
    run(pair, line)
    result = waiter.finish(1)
    assert (result.out, list(result.notes)) == ("", [code])


def test_two_roles_on_one_session_can_talk(routed):
    routed.env["PARLEY_ID"] = "shared"
    routed.join("a", "b")
    run(routed, "send c --as a --broadcast -m one --expect-new")
    assert seqs(routed.recv("b")) == [1]
    routed.send("b", "a", "two", "--expect-new")
    run(routed, "send c --as b --ack 1 -m three")
    received = run(routed, "recv c --as a --last-seen 0 --json")
    assert (seqs(received.json), list(received.notes)) == ([2, 3], ["checkpoint"])
    assert refused(routed, "drop c --as a -y") == "not_own_message"
