import pytest

from tests.cli.helpers import append, refused, run, seqs, waiting
from tests.support import json_lines

pytestmark = pytest.mark.in_process

CODEX = {"CODEX_THREAD_ID": "cx"}
CLAUDE = {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": "cl"}
PI = {"PI_CODING_AGENT": "true", "PI_SESSION_ID": "pi"}


def roster(world):
    return json_lines((world.channels / "c.roster.jsonl").read_text())


def take_over(world, sid):
    return run(world, f"join c --as b --sid {sid} --wake never --force --json").json[0]["takeover"]


def test_join_detects_the_harness_and_the_session(routed):
    cases = [
        (CODEX, "", "codex", "cx"),
        (CLAUDE, "", "claude", "cl"),
        (PI, "", "pi", "pi"),
        (CODEX | CLAUDE, "", "codex", "cx"),
        (CODEX | PI, "", "pi", "pi"),
        (CODEX | {"PARLEY_ID": "mine"}, "", "codex", "mine"),
        (CODEX | {"PARLEY_ID": "mine"}, "--sid flag", "codex", "flag"),
        (CODEX, "--wake NEVER", "never", "cx"),
        (CODEX | {"PARLEY_ID": ""}, "--wake never", "never", "r8"),
    ]
    for number, (env, options, _, _) in enumerate(cases):
        assert run(routed, f"join c --as r{number} {options}", env=env).out == ""
    assert [(each["wake"], each["sid"]) for each in roster(routed)] == [c[2:] for c in cases]


def test_join_does_not_guess_a_harness(routed):
    assert "--wake never" in routed.refusal("join", "c", "--as", "a")["error"]
    for env in ({"PI_CODING_AGENT": "true"} | CODEX, {"CLAUDECODE": "1"}):
        error = routed.refusal("join", "c", "--as", "a", env=env)
        assert error["code"] == "partial_harness"
        assert "shell tool" in error["error"]
    assert refused(routed, "join c --as a --wake claude", env=CODEX) == "wake_conflict"
    assert refused(routed, "join c --as a --wake sometimes") == "usage"
    assert not list(routed.channels.glob("*"))


def test_a_role_has_one_holder_and_one_wake_type(routed):
    for _ in range(2):
        run(routed, "join c --as a", env=CODEX)
    assert refused(routed, "join c --as a --sid other", env=CODEX) == "role_taken"
    assert refused(routed, "join c --as a --force", env=CLAUDE) == "wake_immutable"
    assert len(roster(routed)) == 1
    run(routed, "leave c --as a", env=CODEX)
    assert refused(routed, "join c --as a --wake never") == "wake_immutable"


def test_force_says_how_to_read_what_the_role_missed(routed):
    routed.join("a", "b")
    append(routed, ["read"])
    routed.recv("b")
    append(routed, ["missed", "missed too"])
    said = run(routed, "join c --as b --sid new --wake never --force").err
    assert "2 unread messages" in said
    assert "parley recv c --as b --sid new --last-seen 1 --max-bytes 8000\n" in said
    assert "--last-seen 3" not in said
    assert roster(routed)[-1]["forced"] is True
    assert (routed.channels / "c.new.cursor").read_text() == "3"
    back = run(routed, "recv c --as b --sid new --last-seen 1 --json")
    assert seqs(back.json) == [2, 3]
    assert "replayed" not in back.notes
    assert refused(routed, "send c --as b --to a -m late") == "role_taken"
    assert refused(routed, "recv c --as b --last-seen 0") == "role_taken"


def test_missed_messages_stay_unread_through_restarts_until_read_back(routed):
    routed.join("a", "b")
    append(routed, ["one", "two"])
    assert take_over(routed, "second") == {"unread": 2, "lastSeen": 0}
    assert take_over(routed, "third") == {"unread": 2, "lastSeen": 0}
    routed.recv("b", 0, "--sid", "third")
    assert run(routed, "drop c --as a --seq 1 -y --json").json[0]["readBy"] == ["b"]
    assert take_over(routed, "fourth") == {"unread": 0, "lastSeen": 2}


def test_leave_and_rejoin(routed):
    routed.join("a", "b")
    assert refused(routed, "leave c --as a --sid other") == "role_taken"
    run(routed, "leave c --as a")
    event = {"role": "a", "sid": "a", "kind": "remove", "byRole": "a", "bySid": "a"}
    assert roster(routed)[-1].items() >= event.items()
    for line in ("leave c --as a", "send c --as a --to b -m x", "recv c --as a --last-seen 0"):
        assert refused(routed, line) == "not_joined"
    routed.send("b", "a", "while away")
    run(routed, "join c --as a --sid back --wake never")
    assert "forced" not in roster(routed)[-1]
    assert seqs(routed.recv("a", 0, "--sid", "back")) == [1]
    members = run(routed, "members list c --json").json
    assert [(each["role"], each["owner"]) for each in members] == [("b", False), ("a", True)]


def test_only_the_owner_removes(routed):
    routed.join("a", "b", "x")
    assert refused(routed, "members remove c x --as b") == "not_owner"
    assert refused(routed, "members remove c a --as a") == "owner_not_removable"
    run(routed, "members remove c x --as a")
    assert roster(routed)[-1].items() >= {"role": "x", "kind": "remove", "byRole": "a"}.items()
    assert refused(routed, "members remove c x --as a") == "no_such_member"
    assert refused(routed, "send c --as x --to a -m x") == "not_joined"
    run(routed, "leave c --as a")
    assert refused(routed, "members remove c b --as a") == "not_joined"


def test_whoami_lists_what_this_session_holds(routed):
    for seat in ("c --as a", "d --as b", "e --as gone"):
        run(routed, f"join {seat}", env=CODEX)
    run(routed, "leave e --as gone", env=CODEX)
    routed.join("other")
    assert run(routed, "whoami", env=CODEX).out == "c\ta\twake=codex\nd\tb\twake=codex\n"
    assert run(routed, "whoami --sid nobody").out == ""
    assert refused(routed, "whoami") == "no_session"


def test_members_list_as_text(routed):
    assert run(routed, "members list c").out == ""
    routed.join("a")
    run(routed, "join c --as b --sid 0123456789abcdef --wake never")
    append(routed, ["one", "two"])
    first, second = run(routed, "members list c").out.splitlines()
    assert first == (
        "a  ·  owner  ·  wake never  ·  2 msg  ·  last 03:04:05  ·  sid a"
        "  ·  0 unread  ·  not wakeable"
    )
    assert second.startswith("b  ·  wake never  ·  0 msg")
    assert second.endswith("sid 0123456789ab…  ·  2 unread  ·  not wakeable")


def test_members_wait(routed):
    assert run(routed, "members wait c a -t 0.05", code=2).out == ""
    assert refused(routed, "members wait c a -t -1") == "usage"
    waiter = waiting(routed, "members wait c b a b")
    routed.join("a", "b")
    assert waiter.finish().out == "b\tsid=b\twake=never\na\tsid=a\twake=never\n"
    assert [file.name for file in routed.channels.iterdir()] == ["c.roster.jsonl"]


def test_forcing_a_role_under_the_same_id_counts_its_unread_messages(routed):
    routed.join("a", "b")
    append(routed, ["one"])
    routed.recv("b")
    append(routed, ["two", "three"])
    assert take_over(routed, "b") == {"unread": 2, "lastSeen": 1}
