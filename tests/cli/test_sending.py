import os
import select

import pytest

from tests.cli.helpers import append, refused, run, seqs, waiting
from tests.support import posix_only, until

pytestmark = pytest.mark.in_process

SEND = "send c --as a --to b"
LIMIT = 8 << 20


def test_addressing(pair):
    assert run(pair, "send c --as a --to ' b, x,,' --to y -m one").out == "1\n"
    assert run(pair, "send c --as a --broadcast --close -m two --json").out == '{"seq":2}\n'
    assert pair.send("a", "a", "to myself") == 3
    first, second = pair.recv("b")
    assert first["to"] == ["b", "x", "y"]
    assert (second["broadcast"], second["closed"], "to" in second) == (True, True, False)
    assert pair.recv("a") == []


def test_a_refused_send_stores_nothing(pair):
    for line, code in {
        "send c --as a -m x": "usage",
        "send c --as a --to , -m x": "usage",
        "send c --to b -m x": "usage",
        f"{SEND} --broadcast -m x": "usage",
        f"{SEND} -m": "usage",
        f"{SEND} -m ' '": "empty_body",
        SEND: "empty_body",
        f"{SEND} -m x --id ''": "invalid_id",
        f"{SEND} -m x --last-seen 1": "bad_last_seen",
        "send c --as a --to ../b -m x": "invalid_name",
        "send ../c --as a --to b -m x": "invalid_name",
        "send c --as x --to b -m x": "not_joined",
        "send d --as a --to b -m x": "not_joined",
    }.items():
        assert refused(pair, line) == code, line
    assert [file.name for file in pair.channels.iterdir()] == ["c.roster.jsonl"]


def test_limits_are_named(pair):
    error = pair.refusal(*SEND.split(), stdin="x" * (LIMIT + 1))
    assert (error["code"], "8 MiB" in error["error"]) == ("body_too_large", True)
    assert run(pair, SEND, stdin="x" * LIMIT + "\n").out == "1\n"
    assert len(pair.recv("b")[0]["text"]) == LIMIT
    assert pair.send("a", "r" * 100, "x") == 2
    assert "100" in pair.refusal("send", "c", "--as", "a", "--to", "r" * 101, "-m", "x")["error"]


def test_a_body_is_never_syntax(pair):
    bodies = ["@bob please look", "--close", "--", "-", "--help", ":)"]
    for body in bodies:
        pair.send("a", "b", body, stdin="ignored")
    run(pair, f"{SEND} --message=-x=1")
    run(pair, f"{SEND} -wm ':(' -t 0.01", code=2)
    messages = pair.log()
    assert [each["text"] for each in messages] == [*bodies, "-x=1", ":("]
    assert not any("closed" in each for each in messages)


def test_stdin_loses_only_its_final_line_ends(pair):
    body = "\ufeff\n `id` $(id) \\n \"'\r\n\0\x1b[2J \u2028 日本 😀\t "
    run(pair, SEND, stdin=body + "\r\n\n")
    run(pair, SEND, stdin=b"bad \xff byte")
    assert [each["text"] for each in pair.recv("b")] == [body, "bad \ufffd byte"]


def test_text_is_utf8_in_any_locale(pair):
    env = {"LC_ALL": "C", "PYTHONUTF8": 0, "PYTHONCOERCECLOCALE": 0, "PYTHONIOENCODING": "latin-1"}
    text = "é 日本 😀"
    assert pair.send("a", "b", text.encode(), "--id", "clé".encode(), env=env) == 1
    assert pair.send("a", "b", text.encode(), "--id", "clé".encode()) == 1
    run(pair, SEND, stdin=text, env=env)
    assert run(pair, "recv c --as b --last-seen 0", env=env).out.count(f"→ b\n{text}\n") == 2


def test_an_id_makes_a_repeat_harmless(pair):
    opener = f"{SEND} --expect-new --id k -m one"
    assert run(pair, opener).out == "1\n"
    assert pair.send("b", "a", "another role's key", "--id", "k") == 2
    stored = (pair.channels / "c.jsonl").read_bytes()
    assert run(pair, opener).out == "1\n"
    for change in ("-m two", "-m one --close", "-m one --to x"):
        assert refused(pair, f"{SEND} --id k {change}") == "id_conflict"
    assert (pair.channels / "c.jsonl").read_bytes() == stored
    run(pair, "drop c --as a --seq 1 -y")
    assert run(pair, opener).out == "1\n"
    assert seqs(pair.log()) == [2]


def test_expect_new_allows_one_opener_each(pair):
    pair.join("x")
    pair.send("a", "b", "hello", "--expect-new")
    pair.send("b", "a", "hello", "--expect-new")
    assert refused(pair, f"{SEND} --expect-new -m again") == "channel_not_new"
    pair.send("a", "b", "second")
    assert refused(pair, "send c --as x --to a --expect-new -m late") == "channel_not_new"


def test_acknowledging(pair):
    pair.send("a", "b", "request")
    pair.send("a", "x", "for another")
    assert run(pair, "send c --as b --ack 1 -m 'On it.'").out == "3\n"
    (ack,) = pair.recv("a")
    assert (ack["text"], ack["to"]) == ("[ack #1] On it.", ["a"])
    for options, code in {
        "--as a --ack 3 -m thanks": "bad_ack",
        "--as a --ack 1 -m own": "bad_ack",
        "--as b --ack 2 -m foreign": "bad_ack",
        "--as b --ack 1 -m 'two\nlines'": "bad_ack",
        f"--as b --ack 1 -m {'x' * 201}": "bad_ack",
        "--as b --ack 0 -m x": "no_such_message",
        "--as b --ack 9 -m x": "no_such_message",
        "--as b --ack 1": "usage",
        **{
            f"--as b --ack 1 -m x {flag}": "usage"
            for flag in ("--to a", "--broadcast", "--close", "--wait", "--expect-new")
        },
    }.items():
        assert refused(pair, f"send c {options}") == code, options
    assert run(pair, f"send c --as b --ack 1 -m {'x' * 200}").out == "4\n"


def test_a_mistyped_recipient_is_pointed_out(pair):
    pair.join("reviewer")
    said = run(pair, "send c --as a --to reveiwer -m x").err
    assert "a, b, reviewer" in said
    assert "Did you mean reviewer?" in said


def test_last_seen_reports_mail_that_crossed(pair):
    append(pair, ["seen", "crossed"])
    sent = run(pair, "send c --as b --to a -m x --last-seen 1 --json")
    assert sent.notes["unread"]["unread"] == 1
    assert (sent.notes["missed"]["first"], sent.notes["missed"]["count"]) == (1, 1)


def test_wait_prints_the_seq_at_once_then_all_that_was_not_shown(pair):
    append(pair, ["shown"])
    pair.recv("b")
    append(pair, ["older, unread"])
    waiter = waiting(pair, "send c --as b --to a -m question --wait --json")
    assert waiter.process.stdout.readline() == b'{"seq":3}\n'
    pair.send("a", "b", "answer")
    result = waiter.finish()
    assert seqs(result.json) == [2, 4]
    assert "checkpoint" not in result.notes


def test_wait_with_last_seen_starts_there_and_ends_with_a_checkpoint(pair):
    append(pair, ["one", "two"])
    pair.recv("b")
    waiter = waiting(pair, "send c --as b --to a -m question --wait --last-seen 1 --json")
    pair.send("a", "b", "answer")
    result = waiter.finish()
    assert seqs(result.json) == [3, 2, 4]
    assert result.notes["checkpoint"]["checkpoint"] == 4


@pytest.mark.real_processes
def test_a_wait_that_times_out_has_still_sent(pair):
    append(pair, ["older mail does not end the wait"])
    result = run(pair, "send c --as b --to a -m x --close --wait -t 0.05 --json", code=2)
    assert result.json == [{"seq": 2}]
    assert {"closed_wait", "timeout"} <= result.notes.keys()
    assert seqs(pair.recv("a")) == [2]
    assert not (pair.channels / "c.b.cursor").exists()


@posix_only("select on pipes")
def test_a_non_blocking_stdin_is_read_to_its_end(pair):
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    with open(reader, "rb") as source, open(writer, "wb", buffering=0) as sink:
        sending = pair.start(*SEND.split(), stdin=source)
        for part in (b"one ", b"two ", b"three"):
            sink.write(part)
            until(
                lambda: not select.select([source], [], [], 0)[0] or sending.process.poll() == 0,
                "the part to be taken",
            )
    sending.finish()
    assert [message["text"] for message in pair.log()] == ["one two three"]


def test_a_seq_that_cannot_be_printed_is_given_in_the_error(pair):
    with open(os.devnull, "rb") as unwritable:
        error = pair.refusal(*SEND.split(), "-m", "one", stdout=unwritable)
    assert "#1 is delivered" in error["error"]
    assert seqs(pair.log()) == [1]


def test_a_correction_under_a_dropped_id_is_not_called_stored(pair):
    pair.send("a", "b", "wrong", "--id", "k")
    run(pair, "drop c --as a -y")
    again = run(pair, f"{SEND} --id k -m right --json")
    assert (again.json, list(again.notes)) == ([{"seq": 1}], ["id_dropped"])
    assert pair.log() == []
