import json

import pytest

from parley_client.operations.history import messages_log
from parley_client.store.home import Store
from tests.cli.helpers import append, refused, run, seqs, waiting

pytestmark = pytest.mark.in_process


def test_log_shows_the_last_messages(pair):
    append(pair, ["x"] * 1200)
    for option, count in {
        "": 10,
        "-n 1": 1,
        "-n 501": 501,
        "--limit 0": 1200,
        "-n -1": 1200,
    }.items():
        result = run(pair, f"messages log c --json {option}")
        assert seqs(result.json) == list(range(1201 - count, 1201))
        assert result.notes.get("hidden", {"hidden": 0})["hidden"] == 1200 - count
    assert not list(pair.channels.glob("*.cursor"))


def test_log_previews_and_show_prints_in_full(pair):
    append(pair, ["first\nsecond", "x" * 201, "y" * 200])
    text = run(pair, "messages log c").out
    assert "\nfirst\n  … [truncated — full message: parley messages show c 1]\n" in text
    assert f"\n{'x' * 200}\n  … [" in text
    assert text.endswith(f"\n{'y' * 200}\n")
    assert pair.log()[0]["text"] == "first\nsecond"
    assert run(pair, "messages show c 1").out == "a · 03:04:05 · #1 · → b\nfirst\nsecond\n"
    for seq in (0, -1, 4, 2**63 - 1):
        assert refused(pair, f"messages show c {seq}") == "no_such_message"
    assert refused(pair, f"messages show c {2**63}") == "usage"


def test_looking_at_an_unknown_channel_creates_nothing(routed):
    assert routed.log() == []
    assert refused(routed, "messages show c 1") == "no_such_message"
    assert run(routed, "members list c").out == ""
    assert not list(routed.store.rglob("c.*"))


def test_a_record_that_reaches_nobody_is_not_shown_as_a_broadcast(routed):
    routed.join("a")
    (routed.channels / "c.jsonl").write_text('{"from":"a","text":"x","broadcast":false}\n')
    assert "→ nobody" in routed.run("messages", "log", "c").out


def test_log_filters(pair):
    append(pair, ["old"] * 3)
    append(pair, ["timeless"], ts="?")
    append(pair, ["newer"], ts="2021-06-01T12:00:00Z")
    pair.send("b", "a", "reply")
    run(pair, "send c --as b --broadcast -m all")
    for options, expected in {
        "--from b": [6, 7],
        "--to a": [6, 7],
        "--to b -n 2": [4, 5],
        "--since 1h": [6, 7],
        "--since 2021-06-01T12:00Z --from a": [5],
        "--since 2999-01-01": [],
        "--since 0:00 --from a": [],
    }.items():
        result = run(pair, f"messages log c --json {options}")
        assert seqs(result.json) == expected, options
        assert result.notes.get("hidden", {}).get("hidden") == (3 if "-n" in options else None)
    assert refused(pair, "messages log c --since 12") == "usage"


def test_a_page_before_a_seq(pair):
    append(pair, ["x"] * 9)
    for before, expected in {7: [4, 5, 6], 3: [1, 2], 1: [], 99: [7, 8, 9]}.items():
        page = messages_log(Store(str(pair.store)), channel="c", limit=3, before=before)
        assert (seqs(page["messages"]), page["more"]) == (expected, False)
        assert page["earlier"] == min(expected, default=1) - 1


def test_follow_prints_new_messages_reads_none_and_ends_with_its_channel(pair):
    append(pair, ["before"])
    running = waiting(pair, "messages log c --follow --from a --json")
    pair.send("b", "a", "filtered out")
    pair.send("a", "b", "after")
    texts = [json.loads(running.process.stdout.readline())["text"] for _ in range(2)]
    assert texts == ["before", "after"]
    [listed] = run(pair, "channels list --json").json
    assert (listed["messageCount"], listed["unread"]) == (3, {"a": 1, "b": 2})
    run(pair, "admin prune --days 0 -y")
    assert "no_such_message" in running.finish(1).notes


def test_a_follower_that_has_printed_nothing_also_ends_with_its_channel(pair):
    pair.send("a", "b", "filtered out")
    running = waiting(pair, "messages log c --follow --from b --json")
    run(pair, "admin prune --days 0 -y")
    assert "no_such_message" in running.finish(1).notes


def test_search_pages_through_all_channels_newest_first(pair):
    append(pair, ["Größe"] * 600)
    append(pair, ["first line\n" + "ß" * 300 + " GRÖSSE"], channel="d", ts="2020-02-01T00:00:00Z")
    pair.send("a", "b", "größe, dropped")
    run(pair, "drop c --as a -y")
    pair.send("a", "b", "größe")
    found = run(pair, "messages search grösse -n 0 --json").json
    older = [("c", seq) for seq in range(600, 0, -1)]
    assert [(hit["channel"], hit["seq"]) for hit in found] == [("c", 602), ("d", 1), *older]
    newest = run(pair, "messages search grösse c --json")
    assert (len(newest.json), list(newest.notes)) == (50, ["more"])
    assert f"\n… {'ß' * 49} GRÖSSE\n" in run(pair, "messages search grösse d").out
    assert "no_messages" in run(pair, "messages search broadcast --json").notes
    assert refused(pair, "messages search ''") == "usage"


def test_export_keeps_stored_text_from_being_markup(pair):
    body = "````\n# Heading\n<script>\x1b[2J"
    record = {"ts": "2020-01-02T03:04:05Z", "from": "<b>\n*x*", "text": body, "to": ["b"]}
    (pair.channels / "c.jsonl").write_text(json.dumps(record) + "\n")
    assert run(pair, "messages export c").out == (
        "# c\n\n## \\<b\\>\\\\n\\*x\\* · 2020-01-02 03:04:05 +0000 · #1 · → b\n\n"
        "`````text\n````\n# Heading\n<script>\\x1b[2J\n`````\n"
    )
