"""Replies, waiting for one sender, bounded reads, and the inbox that shows their reads."""

import pytest

from tests.cli.helpers import append, refused, run, seqs, waiting

pytestmark = pytest.mark.in_process


def unread(world, role="b"):
    (box,) = run(world, f"inbox --as {role} --json").json
    return box["unread"], box["lastSeen"]


def test_a_reply_names_its_request(pair):
    append(pair, ["one", "two", "three"])
    reply = "send c --as b -m yes --id k --reply-to"
    assert run(pair, f"{reply} 2").out == run(pair, f"{reply} 2").out == "4\n"
    assert unread(pair) == (3, 0)  # It has not shown that it read the first.
    run(pair, "send c --as b -m seen --reply-to 1 --to x")
    assert unread(pair) == (2, 1)
    run(pair, "send c --as b -m begun --ack 3")
    traced = [(m["to"], m["replyTo"], m.get("ack")) for m in pair.log()[3:]]
    assert traced == [(["a"], 2, None), (["x"], 1, None), (["a"], 3, True)]
    assert "#4 · → a · re #2\n" in run(pair, "recv c --as a --last-seen 0").out
    assert refused(pair, f"{reply} 3") == "id_conflict"
    assert refused(pair, "send c --as b -m no --reply-to 4") == "bad_reply"
    assert refused(pair, "send c --as b -m no --reply-to 0 --to a") == "no_such_message"


def test_only_the_named_sender_ends_a_wait(pair):
    pair.join("x")
    asking = waiting(pair, "send c --as a --to b -m q --wait --from b --last-seen 0 --json")
    pair.send("x", "a", "unrelated")
    late = run(pair, "recv c --as a --last-seen 0 --wait --from b -t 0.01", code=2)
    assert (late.out, "--from b --wait" in late.err) == ("", True)
    pair.send("b", "a", "answer")
    assert seqs(asking.finish().json) == [1, 2, 3]
    assert refused(pair, "send c --as a --to b -m q --from b") == "usage"


def test_a_bounded_read_claims_only_what_it_showed(pair):
    append(pair, ["one", "x" * 300, "three", *["more"] * 600])
    first = run(pair, "recv c --as b --last-seen 0 --max-chars 100")
    assert first.out.endswith("#1 · → b\none\n")
    again = "recv c --as b --last-seen 1 --max-bytes 8000 --max-chars 100"
    assert first.err == f"Checkpoint: 1\nTruncated — 602 more messages. Run: parley {again}\n"
    assert unread(pair) == (602, 1)
    assert (pair.channels / "c.b.cursor").read_text() == "1"
    second = run(pair, f"{again} --json --wait")
    assert [(m["text"], m["cut"]) for m in second.json] == [("x" * 100, 200)]
    assert second.notes["cut"]["note"].endswith("messages show c 2 --offset 100 --max-bytes 8000")
    paged = run(pair, "recv c --as b --last-seen 2 --limit 510 --json")
    assert seqs(paged.json) == list(range(3, 513))
    assert paged.notes["checkpoint"]["remaining"] == 91
    assert unread(pair) == (91, 512)
    assert refused(pair, "recv c --as b --last-seen 0 --limit -1") == "usage"


def test_the_inbox_spans_channels_and_its_lines_work(pair):
    run(pair, "join d --as other --sid b --wake never")
    append(pair, ["one"])
    assert run(pair, "inbox --as b").out.splitlines() == [
        "c  ·  b  ·  1 unread  ·  parley recv c --as b --last-seen 0 --max-bytes 8000",
        "d  ·  other  ·  0 unread  ·  "
        "parley recv d --as other --sid b --last-seen 0 --max-bytes 8000",
    ]
