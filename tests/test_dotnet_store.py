"""A store in the .NET tool's format reads the same here, and stays readable there."""

import re
import shutil

import pytest

from tests.support import REPOSITORY, json_lines

RECORDED = REPOSITORY.parent / "shared" / "data"
FIXTURE = REPOSITORY / "tests" / "fixtures" / "dotnet"
OUR_KEYS = {"owner", "unread", "wakeable", "wakeProblem", "id"}
OUR_KEYS |= {"state", "since", "detail", "directory", "branch"}
OUR_COLUMNS = re.compile(
    r"  ·  owner|  ·  \d+ unread  ·  (not )?wakeable(  ·  (unknown|gone) \(.*\))?$"
    r"| · \[replayed\]$",
    re.MULTILINE,
)


def in_our_words(text):
    """The deliberate differences: a renamed command, and control characters shown escaped."""
    for control in "\u2028\u2029\x85\x1b\x7f":
        text = text.replace(control, ascii(control)[1:-1])
    return text.replace("parley show", "parley messages show")


@pytest.mark.skipif(not RECORDED.is_dir(), reason="no recorded output of the .NET tool")
def test_every_recorded_case(routed):
    cases = json_lines((RECORDED / "dotnet-store.expected.jsonl").read_text("utf-8"))
    assert cases
    for case in cases:
        for file in [*routed.channels.glob("*"), *routed.store.glob("state/*")]:
            file.unlink()
        routed.channels.mkdir(parents=True, exist_ok=True)
        for file in (RECORDED / "dotnet-store" / "channels").iterdir():
            shutil.copyfile(file, routed.channels / file.name)
        result = routed.run(*case["args"], code=case["exit"])
        if "text" in case:
            assert OUR_COLUMNS.sub("", result.out) == in_our_words(case["text"]), case["args"]
            continue
        for ours, theirs in zip(result.json, case["json"], strict=True):
            if ack := re.match(r"\[ack #(\d+)\] ", theirs.get("text", "")):
                theirs |= {"replyTo": int(ack[1]), "ack": True}
            assert {k: v for k, v in ours.items() if k not in OUR_KEYS} == theirs, case["args"]


@pytest.fixture
def plan(routed):
    shutil.copytree(FIXTURE, routed.store, dirs_exist_ok=True)
    return routed


def test_messages_are_numbered_and_decoded(plan):
    assert plan.run("messages", "show", "plan", 1, "--json").json == [
        {
            "seq": 1,
            "ts": "2024-03-01T09:01:00.1000000+00:00",
            "from": "lead",
            "sid": "lead-1",
            "text": 'Café "a+b" <x/> 🚀\n\tnext',
            "to": ["dev", "qa"],
        }
    ]
    shown = plan.run("messages", "show", "plan", 4, env={"TZ": "EET-2"}).out
    assert shown == "qa · 11:04:00 · #4 · → lead · [closed]\nfinished\n"


def test_the_roster_and_cursors_are_replayed(plan):
    members = plan.run("members", "list", "plan", "--json").json
    keys = ("role", "sid", "wake", "owner", "messageCount", "unread")
    assert [tuple(member[key] for key in keys) for member in members] == [
        ("qa", "qa", "never", False, 1, 2),
        ("dev", "dev-2", "codex", False, 0, 1),
        ("lead", "lead-2", "claude", True, 2, 2),
    ]
    refusal = plan.refusal("join", "plan", "--as", "temp", "--wake", "never")
    assert refusal["code"] == "wake_immutable"


def test_delivery_follows_session_changes(plan):
    def seqs(role, sid):
        return [each["seq"] for each in plan.recv(role, 0, "--sid", sid, channel="plan")]

    assert seqs("lead", "lead-2") == [2, 4]
    assert seqs("dev", "dev-2") == [1, 2, 3]
    assert (plan.channels / "plan.dev-2.cursor").read_bytes() == b"4"


def test_only_what_the_cursor_has_passed_is_marked_as_replayed(plan):
    (plan.channels / "plan.dev-2.cursor").write_bytes(b"2")
    shown = plan.run("recv", "plan", "--as", "dev", "--sid", "dev-2", "--last-seen", 0).out
    headers = re.findall(r"^\w+ · [\d:]+ · #(\d) · → [\w,]+(.*)$", shown, re.MULTILINE)
    assert headers == [("1", " · [replayed]"), ("2", " · [replayed]"), ("3", "")]


def test_what_we_add_is_in_the_same_format(plan):
    before = (plan.channels / "plan.jsonl").read_bytes()
    assert plan.send("qa", "lead", "é<'>/", "--close", channel="plan") == 5
    after = (plan.channels / "plan.jsonl").read_bytes()
    assert after.startswith(before)
    (record,) = json_lines(after.removeprefix(before).decode("ascii"))
    assert list(record) == ["ts", "from", "sid", "text", "to", "closed", "seq", "id"]
    assert record["text"] == "é<'>/"
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{7}\+00:00", record["ts"])
    assert sorted(file.name for file in plan.channels.iterdir()) == sorted(
        file.name for file in (FIXTURE / "channels").iterdir()
    )
