"""Only what reached the reader counts as read. Role b can be woken, and a cannot."""

import json
import os
import re
import shlex
import shutil
import subprocess
import time

import pytest

from parley_client import Channel, Wake
from parley_client.operations import membership
from tests.bridges.test_mcp_tools import Client
from tests.store import dotnet
from tests.store.local import Local
from tests.store.local import line as old_line
from tests.support import MAC, until
from tests.wake.agents import NEVER_AGAIN, Claude, Role, await_settled, configure

# What the strictest harnesses pass on whole.
MOST_BYTES, MOST_LINES = 10_000, 2000


class Pair:
    def __init__(self, world):
        configure(world, repeat_seconds=[NEVER_AGAIN])
        self.world, self.c = world, Local(world, "a")
        self.a, self.agent = Role(world, "a"), Claude(world, "s1")
        self.b = self.agent.join("b")

    def run(self, line, **options):
        return self.agent.run(*shlex.split(line.removeprefix("parley ")), **options)

    def follow(self, text):
        """Run the last command in `text`, as a reader that has lost track."""
        line = re.findall(r"parley (?:recv|messages) .*", text)[-1]
        result = self.run(re.sub(r"<.* or (\d+)>", r"\1", line))
        said = result.out + result.err
        assert len(said.encode()) < MOST_BYTES and said.count("\n") < MOST_LINES
        return result

    def unread(self, role="b"):
        return self.c.members()[role]["unread"]

    def sed(self, script):
        """As `sed -i` does it, whose flag differs between systems."""
        edited = self.c.path.with_name("edited")
        edited.write_bytes(subprocess.check_output(["sed", script, self.c.path]))
        edited.replace(self.c.path)


@pytest.fixture
def pair(world):
    return Pair(world)


@pytest.fixture
def routed_pair(routed):
    return Pair(routed)


def test_mail_that_last_seen_passes_over_stays_unread(routed_pair):
    pair = routed_pair
    pair.a.send("b", "First.")
    assert pair.b.send("a") == 2
    skipped = pair.run("recv c --last-seen 2")
    assert (skipped.out, pair.unread()) == ("", 1)
    assert skipped.err.startswith("No new messages.\n")
    pair.a.send("b", "Third.")
    later = pair.run("recv c --last-seen 2")
    assert "Third." in later.out and "First." not in later.out
    assert later.err.startswith("Checkpoint: 0\n")
    assert "First." in pair.follow(skipped.err.splitlines()[-1]).out
    assert pair.unread() == 0


@pytest.mark.parametrize(
    "line",
    [
        "send c --to a -m x --last-seen 1",
        "send c --to a -m x --last-seen 1 --wait -t 0.01",
        "recv c --last-seen 1 --wait -t 0.01",
    ],
)
def test_no_other_command_passes_over_it_in_silence(pair, line):
    pair.a.send("b", "First.")
    said = pair.run(line, code=None).err
    assert pair.unread() == 1
    assert "First." in pair.follow(said.splitlines()[-1]).out


def test_missed_mail_holds_back_no_notice_of_new_mail(pair):
    pair.a.send("b")
    pair.a.send("b")
    assert (pair.agent.notice(), pair.b.recv(1)) == ((1, "b", 1), [2])
    pair.a.send("b")
    assert "3 unread from a." in pair.agent.text()


def test_a_role_that_cannot_be_woken_is_told_once(pair):
    pair.b.send("a", "First.")
    line = ("recv", "c", "--as", "a", "--last-seen", 1)
    assert "--last-seen 0" in pair.world.run(*line).err.splitlines()[-1]
    assert (pair.unread("a"), pair.world.run(*line).err) == (0, "No new messages.\n")


@pytest.mark.parametrize("role", ["a", "b"])
def test_only_what_was_shown_is_marked_as_replayed(pair, role):
    def recv(last_seen):
        sid = "a" if role == "a" else "s1"
        out = pair.run(f"recv c --as {role} --sid {sid} --last-seen {last_seen}").out
        return re.findall(r"#(\d) .*\[replayed]", out)

    sender = pair.b if role == "a" else pair.a
    for text in "12":
        sender.append(role, text)
    assert recv(1) == []
    sender.append(role, "3")
    assert recv(2) == []
    assert recv(0) == ["2", "3"]
    assert recv(0) == ["1", "2", "3"]


def test_old_mail_can_be_skipped_on_purpose(pair):
    pair.a.send("b")
    assert pair.run("recv c --last-seen 1 --skip-unread").err == "No new messages.\n"
    assert pair.unread() == 0


def test_what_lies_past_the_bound_stays_unread(routed_pair):
    pair = routed_pair
    for text in ("Short.", "x" * 40_000, "STOP: do not push", "y" * 40_000):
        pair.a.append("b", text)
    whole = pair.run("recv c --last-seen 0")
    assert len(whole.out) > 80_000
    assert (pair.unread(), "Checkpoint: 1\n" in whole.err) == (3, True)
    assert "You have not been shown" in pair.run("recv c --last-seen 4").err
    first = pair.follow(whole.err)
    assert "STOP: do not push" in pair.follow(first.err).out
    assert pair.unread() == 1
    assert len(pair.run("recv c --last-seen 0 --json").json) == 4
    assert pair.unread() == 0
    assert "stay unread" not in pair.run("recv c --last-seen 0").err


@pytest.mark.parametrize("unit", ["日本", "a\n", "\x1b"], ids=["wide", "lines", "escaped"])
def test_a_long_body_is_read_in_parts_and_its_sender_is_told(pair, unit):
    body = unit * 3500 + "."
    sent = pair.world.run("send", "c", "--as", "a", "--to", "b", "--json", stdin=body)
    assert "send its path" in sent.notes["long_body"]["note"]
    parts = [pair.follow(pair.agent.text())]
    assert pair.unread() == 0
    while cut := re.search("Truncated — #1 .*", parts[-1].err):
        parts.append(pair.follow(cut[0]))
    printed = "".join(part.out.partition("\n")[2].removesuffix("\n") for part in parts)
    assert len(parts) > 1 and printed == body.replace("\x1b", r"\x1b")


def test_a_message_whose_header_overruns_the_bound_can_be_read(pair):
    pair.a.send(",".join(["b", *(f"worker-{n:04}" for n in range(700))]), "Hello.")
    assert pair.follow(pair.agent.text()).out.endswith("\nHello.\n")
    assert pair.unread() == 0


@pytest.mark.parametrize("how", [">/dev/full", ">&-", "--wait >/dev/full"])
def test_output_that_was_never_written_is_not_read(routed_pair, how):
    if MAC:  # It has no such device. A descriptor that is open for reading fails a write too.
        how = how.replace(">/dev/full", "1</dev/null")
    pair, world = routed_pair, routed_pair.world
    pair.a.send("b")
    assert pair.agent.notice() == (1, "b", 1)
    world.spawn("sh", "-c", f"parley recv c --last-seen 0 {how}", env=pair.agent.env).finish(1)
    assert "You have not been shown #1" in pair.run("recv c --last-seen 1").err
    await_settled(world, "b")
    configure(world, repeat_seconds=[0.01])
    until(lambda: pair.a.send("nobody") and not pair.agent.notices.empty())
    assert pair.agent.notice() == (1, "b", 2)


def test_a_reader_that_has_gone_or_is_killed_has_read_nothing(pair):
    pair.a.send("b")
    pair.a.append("b", "x" * 200_000)
    line = ("recv", "c", "--last-seen", 0, "--json")
    reader, writer = os.pipe()
    blocked = pair.world.start(*line, env=pair.agent.env, stdout=writer).process
    os.read(reader, 1)
    blocked.kill()
    os.close(reader)
    pair.agent.run(*line, stdout=writer)
    os.close(writer)
    assert pair.unread() == 2


@pytest.mark.parametrize("count", [1, 3])
def test_a_removed_last_line_keeps_its_seq(pair, count):
    for _ in range(count):
        pair.a.append("b")
    pair.b.recv()
    pair.sed("$d")
    assert (pair.a.send("b"), pair.a.told) == (count + 1, {"b": "notified"})
    assert (pair.unread(), pair.b.recv(count)) == (1, [count + 1])


def test_so_does_one_of_the_dotnet_tool_that_is_cut_off_in_place(pair):
    pair.a.append("b")
    size = pair.c.path.stat().st_size
    pair.c.append(dotnet.message("a", "a", "Oops.", "b"))
    pair.b.recv()
    os.truncate(pair.c.path, size)
    assert pair.b.recv(2) == []
    assert (pair.a.send("b"), pair.b.recv(2)) == (3, [3])


@pytest.mark.parametrize("script", ["1,2d", "2,3d"])
@pytest.mark.parametrize("writer", ["parley", ".NET"])
def test_removing_earlier_lines_makes_no_later_message_read(pair, script, writer):
    def write(text):
        if writer == "parley":
            return pair.a.append("b", text)
        return pair.c.append(dotnet.message("a", "a", text, "b"))

    for text in "1234":
        write(text)
    pair.a.send("nobody")
    pair.b.recv()
    pair.sed(script)
    assert pair.unread() == 0
    for text in ("New.", "Newer."):
        write(text)
    assert pair.unread() == 2
    pair.agent.notices.queue.clear()
    pair.a.send("nobody")
    assert re.findall("New.*", pair.follow(pair.agent.text()).out) == ["New.", "Newer."]


@pytest.mark.parametrize("back", ["between the others", "in place of the last"])
def test_lines_that_come_back_were_not_read(pair, back):
    for text in ("One.", "Lost.", "Lost too."):
        pair.a.append("b", text)
    backup = pair.c.path.read_bytes()
    pair.sed("2,3d")
    pair.a.append("b", "Four.")
    assert pair.b.recv() == [1, 4]
    last = pair.c.path.read_bytes().splitlines(keepends=True)[-1]
    pair.c.path.write_bytes(backup + last if back == "between the others" else backup)
    assert pair.unread() >= 3
    assert "Lost too." in pair.follow(pair.run("inbox").out).out
    assert pair.unread() == 0


@pytest.mark.parametrize("kept_in", ["cursor", "unmarked row"])
def test_a_position_that_names_no_message_covers_no_newer_one(pair, kept_in):
    for text in "1234":
        pair.c.append(old_line(text))
    pair.b.recv()
    positions = pair.c.state / "c.positions"
    if kept_in == "cursor":
        positions.unlink()
    else:
        stored = json.loads(positions.read_text())
        row = {key: stored["roles"]["b"][key] for key in ("since", "read", "shown")}
        positions.write_text(json.dumps({"transcript": stored["transcript"], "roles": {"b": row}}))
    for path in (*pair.world.channels.glob("*.cursor"), *pair.c.state.glob("*.positions")):
        os.utime(path, (time.time() - 60,) * 2)
    pair.sed("2,3d")
    assert pair.unread() == 0
    for text in ("New.", "Newer."):
        pair.c.append(dotnet.message("a", "a", text, "b"))
    assert pair.unread() == 2
    pair.a.recv()  # Another role's read saves the same file.
    assert pair.unread() == 2


def test_a_drop_by_the_dotnet_tool_makes_nothing_unread(pair):
    for text in "123":
        pair.a.append("b", text)
    pair.b.recv()
    pair.a.append("b", "Oops.")
    dotnet.drop(pair.c.path)
    assert pair.unread() == 0


def test_a_copied_store_is_the_same_conversation(pair, world):
    for text in "123":
        pair.a.append("b", text)
    pair.run("recv c --last-seen 0 --limit 1")
    pair.run("recv c --last-seen 1 --limit 1 --wait")
    shutil.copytree(world.store, world.home / "copy")
    world.store = world.env["PARLEY_HOME"] = world.home / "copy"
    assert Local(world).members()["b"]["unread"] == 2


def test_a_forced_join_keeps_the_mail_and_gives_one_instruction(routed_pair):
    pair = routed_pair
    pair.a.append("b", "Read.")
    pair.b.recv()
    pair.a.append("b", "Unread.")
    pair.agent = Claude(pair.world, "s2")
    said = pair.run("join c --as b --force").err
    assert (pair.unread(), said.count("parley recv")) == (1, 1)
    [joined] = pair.run("join c --as b --force --json").json
    assert (joined["lastSeen"], joined["takeover"]) == (2, {"unread": 1, "lastSeen": 1})
    assert (pair.world.channels / "c.s2.cursor").read_text() == "2"
    assert pair.follow(said).out.endswith("#2 · → b\nUnread.\n")
    assert pair.unread() == 0


def test_a_reader_that_has_lost_track_is_told_where_it_was(pair):
    pair.a.append("b", "Old.")
    pair.b.recv()
    for role in ("x", "y"):
        pair.c.join(role)
        pair.c.send(f"From {role}.", role=role)
    pair.a.send("b", "From a.")
    notice = pair.agent.text()
    assert "] 3 unread from a, y, x. " in notice
    refusal = pair.run("recv c", code=1).err
    first, again = pair.follow(refusal), pair.follow(notice)
    assert "Old." not in first.out and first.out.count("From") == 3
    assert (first.out.count("[replayed]\n"), again.out.count("[replayed]\n")) == (0, 3)


def test_the_footer_says_how_to_reply(pair):
    pair.a.send("b")
    footer = pair.follow(pair.agent.text()).err
    assert "before you end your turn" in footer
    pair.run(re.search("parley send .*", footer)[0])
    assert [(each["text"], each["replyTo"]) for each in pair.c.page("a")["messages"]] == [
        ("TEXT", 1)
    ]


def test_the_role_may_be_left_out_only_while_it_is_clear(pair):
    assert pair.run("send c --to a -m x").out == "1\n"
    pair.agent.join("d")
    assert "b, d there" in pair.run("send c --to a -m x", code=1).err
    assert "--as ROLE" in pair.run("send other --to a -m x", code=1).err


def test_a_quiet_message_raises_no_notice_of_its_own(scene, world):
    agent = scene.agent()
    b = agent.join("b")
    b.send("a")
    world.run("send", "c", "--as", "a", "--ack", 1, "-m", "On it.", "--quiet")
    scene.a.send("b", quiet=True)
    scene.a.send("nobody")
    seq = scene.a.send("b")
    assert agent.notice() == (seq, "b", 1)
    assert b.recv() == [2, 3, seq]


def test_the_library_reports_wakes_and_waits_for_a_reply(pair, world):
    told = []
    with Channel("c", "a", home=world.store) as a:
        asked = a.send("Why?", to="b", on_wake=told.append)
        no_record = "Claude Code shows no record of it"
        assert told == [Wake(role="b", status="notified", reason=None, detail=no_record)]
        pair.b.send("", "Looking.", ack=asked)
        pair.b.send("a", "Unrelated.")
        assert a.wait(0, reply_to=asked, timeout=0) == []
        pair.b.send("", "Because.", reply_to=asked)
        assert [each.seq for each in a.wait(0, reply_to=asked, timeout=0)] == [2, 3, 4]


def test_the_tool_keeps_the_same_rules(pair):
    client = Client(pair.world, "claude-code", pair.agent.env)
    seat = {"channel": "c", "role": "b"}
    for text in ("First.", "日" * 5000):
        pair.a.append("b", text)
    skipped = client.use("recv", **seat, last_seen=2)
    assert (skipped["checkpoint"], skipped["messages"]) == (0, [])
    assert "last_seen 0" in skipped["next"]
    assert client.use("recv", **seat, last_seen=0, max_chars=0)["checkpoint"] == 1
    assert client.use("inbox")["roles"][0]["unread"] == 1
    [cut] = client.use("recv", **seat, last_seen=1)["messages"]
    assert len(cut["text"].encode()) < MOST_BYTES - 1000 and cut["cut"]
    assert (client.hang_up(), pair.unread()) == (0, 0)


def test_the_tool_skips_no_part_of_a_new_message(pair):
    client = Client(pair.world, "claude-code", pair.agent.env)
    seat = {"channel": "c", "role": "b"}
    for text in ("x" * 7000, "STOP"):
        pair.a.append("b", text)
    assert "offset 6000" in client.use("recv", **seat, last_seen=0)["next"]
    assert "start of #2" in client.use("recv", failed=True, **seat, last_seen=1, offset=6000)
    assert (client.hang_up(), pair.unread()) == (0, 1)


def test_the_tool_does_not_wait_while_mail_is_missed(pair):
    pair.b.send("a", "Which branch?")
    seq = pair.a.append("b")["seq"]
    told = Client(pair.world).use("recv", channel="c", role="a", last_seen=seq, wait=600)
    assert "You have not been shown #1" in told["next"]


def test_a_role_keeps_its_position_while_many_others_come_and_go(pair):
    pair.a.append("b", "Read.")
    pair.a.append("b", "Read, and then dropped.")
    pair.b.recv()
    pair.a.append("b", "Unread.")
    pair.run("leave c")
    for number in range(60):
        seat = {"role": f"r{number}", "sid": "s"}
        pair.c.join(**seat)
        pair.c.do(membership.leave, **seat)
    (pair.world.channels / "c.s1.cursor").unlink()
    assert len(json.loads((pair.c.state / "c.positions").read_text())["roles"]) < 30
    assert pair.c.drop(2)["readBy"] == ["b"]
    pair.agent.join("b")
    assert pair.unread() == 1
