"""`parley status`."""

import shlex

from tests.store.local import line
from tests.support import posix_only, until
from tests.wake.agents import Claude


def advised(text, lead):
    [found] = [each.partition(lead)[2] for each in text.splitlines() if lead in each]
    return shlex.split(found)[1:]


def states(world):
    return {each["role"]: each["state"] for each in world.run("status", "--json").json}


def test_one_object_per_role(routed):
    routed.join("a", "b")
    routed.join("z", channel="other")
    routed.send("a", "b", "Build it.", "--task")
    keys = ["channel", "role", "wake", "state", "since", "detail", "unread", "tasks"]
    assert [[each[key] for key in keys] for each in routed.run("status", "--json").json] == [
        ["c", "a", "never", "unknown", None, None, 0, []],
        ["c", "b", "never", "unknown", None, None, 1, [1]],
        ["other", "z", "never", "unknown", None, None, 0, []],
    ]
    assert [each["role"] for each in routed.run("status", "other", "--json").json] == ["z"]


def test_the_person_and_the_lane_are_not_listed_as_agents(world):
    world.join("a", "human")
    world.join("lane", "a", channel="lane-x")
    world.send("lane", "a", "Landed.", channel="lane-x")
    assert [row.split()[0] for row in world.run("status").out.splitlines() if "never" in row] == [
        "a",
        "a",
    ]
    read = world.run("recv", "lane-x", "--as", "a", "--last-seen", "0")
    assert "Landed." in read.out and "To reply" not in read.out + read.err


def test_questions_come_first_and_stay_until_they_are_printed(routed):
    routed.join("a")
    routed.send("a", "human", "Postgres\nor \x1b[31mSQLite?")
    text = routed.run("status").out
    assert text.startswith("For you (1)\n  c #1  a  ")
    assert "Postgres or \\x1b[31mSQLite?" in text
    assert "for_you" in routed.run("status", "--json").notes
    assert "SQLite?" in routed.run(*advised(text, "Read it: ")).out
    routed.run(*advised(text, "Answer: "))
    assert [(each["from"], each["to"]) for each in routed.log()[1:]] == [("human", ["a"])]
    assert routed.run("status").out.startswith("No questions for you.\n")


@posix_only("the stand-in for Claude Code has a Unix socket")
def test_roles_that_need_the_person_are_marked(routed):
    routed.join("lead")
    wanted = {"w1": "busy", "w2": "idle", "w3": "blocked", "w4": "limited", "w5": "killed"}
    for role, state in wanted.items():
        agent = Claude(routed, f"session-{role}")
        agent.set_state("busy")
        agent.join(role)
        if state == "killed":
            routed.send("lead", role, "Build it.", "--task")
        agent.set_state(state)
    until(lambda: states(routed) == {"lead": "unknown", **wanted, "w5": "gone"})
    text = routed.run("status").out
    marked = [each.split()[1:3] for each in text.splitlines() if each.startswith("!")]
    assert marked == [["w3", "blocked"], ["w4", "limited"], ["w5", "gone"]]
    assert "permission prompt" in text and "Build it." in text
    routed.run(*advised(text, "free the role: "))
    assert "w5" not in states(routed)
    text = routed.run("status").out
    assert ["!", "w5", "vacant", "#1"] in map(str.split, text.splitlines())
    assert "Tell an agent to join c as w5." in text
    Claude(routed, "next").join("w5")
    assert "vacant" not in routed.run("status").out


def test_no_answer_is_advised_to_parleys_own_message(world):
    world.join("a")
    world.send("a", "human", "Which?")
    world.send("human", "a", "Build it.", "--task")
    world.call("leave", "c", "--as", "a")
    text = world.run("status").out
    assert "a has left" in text
    world.run(*advised(text, "Answer: "))
    assert world.log()[-1]["replyTo"] == 1


def test_long_lists_and_old_channels_leave_room(world):
    world.join("a", "b")
    for number in range(7):
        world.send("a", "b", f"Part {number}.", "--task")
        world.send("a", "human", f"Question {number}?")
    claim = '{"ts":"2020-01-01T00:00:00Z","role":"old","sid":"old","wake":"never"}\n'
    (world.channels / "done.roster.jsonl").write_text(claim)
    (world.channels / "done.jsonl").write_bytes(line("Long ago."))
    text = world.run("status").out
    assert len(text.splitlines()) < 24 and " old " not in text
    assert "For you (7)" in text and "1 channel has been quiet" in text
    assert len(world.run(*advised(text, "and 2 more: "), "--json").json) == 7
    assert " old " in world.run("status", "done").out
    assert "old" in states(world)


def test_an_empty_store_and_an_unreadable_channel(world):
    assert "No role is held" in world.run("status").err
    assert list(world.run("status", "typo", "--json").notes) == ["no_such_channel"]
    assert world.refusal("status", "a/b")["code"] == "invalid_name"
    world.join("a")
    world.join("z", channel="odd")
    world.call("leave", "odd", "--as", "z")
    assert "odd has no members" in world.run("status", "odd").err
    (world.channels / "odd.jsonl").write_text("{}\n", "utf-16")
    result = world.run("status")
    assert "  a  " in result.out and "odd" in result.err


def test_a_title_that_is_cut_says_so(world):
    world.join("a", "b")
    for length in (80, 81):
        world.send("a", "b", "x" * length + "\nMore.", "--task")
    titles = [each["title"] for each in world.run("tasks", "--json").json]
    assert titles == ["x" * 80, "x" * 79 + "…"]
