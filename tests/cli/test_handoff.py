"""A holder's own hand-over. Those that depend on a session's state are in tests/wake."""

import json
import re

import pytest

from tests.cli.helpers import refused, run, seqs

pytestmark = pytest.mark.in_process

CODEX = {"CODEX_THREAD_ID": "thread"}


def advised(world, result, words):
    return run(world, re.search(rf"parley ({words} .*)", result.err)[1])


def roles(world):
    return [each["role"] for each in run(world, "members list c --json").json]


@pytest.mark.parametrize("sid", ["b", "next"])
def test_the_next_holder_gets_the_note_the_mail_and_the_tasks(pair, sid):
    pair.send("a", "b", "Old news")
    pair.send("a", "b", "Write the parser\nin two files", "--task")
    pair.recv("b")
    pair.send("a", "b", "Use tabs")
    run(pair, "send c --as b --broadcast -m Mine")
    (done,) = run(pair, "handoff c --as b --json", stdin="Half done\n\x1b[2J").json
    assert (done["seq"], done["unread"], done["tasks"]) == (5, 1, [2])
    assert roles(pair) == ["a"]

    for _ in range(2):  # As when the daemon dies before it answers.
        joined = run(pair, f"join c --as b --sid {sid} --wake never")
        assert 'left a note, #5: "Half done \\x1b[2J"' in joined.err
        assert "The role has 2 unread messages." in joined.err
    assert "in two files" in advised(pair, joined, "messages show").out
    mail = advised(pair, joined, "recv").out
    assert ("Old news" in mail, "Use tabs" in mail, "Half done" in mail) == (False, True, True)

    forced = run(pair, "join c --as b --sid third --wake never --force")
    assert "Write the parser" in forced.err
    assert "left a note" not in forced.err
    advised(pair, forced, "send")
    assert run(pair, "tasks c --json").json == []


def test_an_unread_note_outlasts_a_forced_join(pair):
    run(pair, "handoff c --as b -m Note")
    run(pair, "join c --as b --sid second --wake never")
    forced = run(pair, "join c --as b --sid third --wake never --force")
    assert "Note" in advised(pair, forced, "recv").out


def test_a_repeat_finishes_a_hand_over_and_makes_no_second(pair):
    line, roster = "handoff c --as b --id k -m Note --json", pair.channels / "c.roster.jsonl"
    before = roster.read_bytes()
    first = run(pair, line).json
    assert run(pair, line).json == first
    roster.write_bytes(before)  # As if it had died between the note and the removal.
    assert run(pair, line).json == first
    assert roles(pair) == ["a"]
    pair.join("b")
    run(pair, line)
    assert refused(pair, "handoff c --as b --id k -m Other") == "id_conflict"
    assert (roles(pair), seqs(pair.log())) == (["a", "b"], [1])


def test_a_refused_hand_over_stores_nothing(pair):
    assert refused(pair, "handoff c --as b --sid other -m Note") == "role_active"
    assert refused(pair, "handoff c --as b -m ' '") == "empty_body"
    assert refused(pair, "handoff c --as nobody -m Note") == "not_joined"
    assert refused(pair, "handoff typo --as b -m Note") == "not_joined"
    assert refused(pair, "handoff c --as human -m Note") == "usage"
    assert (roles(pair), pair.log()) == (["a", "b"], [])


def test_a_role_whose_state_is_unknown_can_still_move_to_another_harness(pair):
    run(pair, "join c --as a --sid lost --wake never --force")
    error = pair.refusal("handoff", "c", "--as", "a", "--sid", "shell", "-m", "Note")["error"]
    assert "hand over with its session id, lost." in error
    run(pair, "handoff c --as a --sid lost -m Note")
    assert "left a note" in pair.run("join", "c", "--as", "a", "--change-wake", env=CODEX).err


def test_only_a_vacant_role_changes_its_wake_type(pair):
    for flags in ("--change-wake", "--force", "--force --change-wake"):
        error = pair.refusal("join", "c", "--as", "b", *flags.split(), env=CODEX)
        assert error["code"] == "wake_immutable"
        assert "--change-wake" in error["error"]
        assert "parley handoff c --as b -m NOTE" in error["error"]
    run(pair, "handoff c --as b -m Note")
    assert "add --change-wake" in pair.refusal("join", "c", "--as", "b", env=CODEX)["error"]
    (joined,) = run(pair, "join c --as b --wake opencode --change-wake --json").json
    assert (joined["wake"], joined["handoff"]["seq"]) == ("opencode", 1)
    # The .NET tool's `send` fails on any other kind of line.
    for event in map(json.loads, (pair.channels / "c.roster.jsonl").read_text().splitlines()):
        assert event["role"] and event["sid"]
        assert event.get("kind") == "remove" or event["wake"] == "never"
