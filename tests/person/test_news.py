"""What is news for the person, one look at a time."""

import json
import math
import time

import pytest

from parley_client.store.home import Store
from parley_client.team import record
from parleyd import news
from tests.person.phone import Worker

pytestmark = pytest.mark.in_process


@pytest.fixture
def look(world):
    """Returns the texts that are news since it was last called."""
    world.join("lead")

    def look(oldest=0):
        found = news.look(Store(str(world.store)), channel="c", told=look.marks, oldest=oldest)
        look.marks, look.wait = found.marks, found.wait
        return [each.text for each in found.news]

    look.marks = {}
    return look


def test_each_question_is_told_once_unless_it_is_old_or_read(world, look):
    world.send("lead", "human", "Old?")
    assert look(oldest=time.time() + 1) == []
    world.send("lead", "human", "Read?")
    world.recv("human")
    world.call("send", "c", "--as", "lead", "--broadcast", "-m", "For nobody in particular.")
    world.send("lead", "human", "Ship\nit?\x1b[2J")
    assert look() == ["lead on c (#4): Ship it?\\x1b[2J"]
    world.send("lead", "human", "Well?")
    assert look() == ["lead on c (#5): Well?"]
    world.call("drop", "c", "--as", "lead", "--seq", 5, "--yes")
    assert look() == []
    world.recv("human", 2)
    assert (look(), look.marks, look.wait) == ([], {}, math.inf)


def test_a_clock_that_was_set_back_repeats_nothing(world, look):
    early = {"ts": "2999-01-01T00:00:00Z", "from": "lead", "text": "First?", "to": ["human"]}
    (world.channels / "c.jsonl").write_text(json.dumps(early) + "\n")
    world.send("lead", "human", "Second?")
    assert len(look()) == 2
    assert look() == []
    world.call("drop", "c", "--as", "lead", "--seq", 2, "--yes")
    assert look() == []


def test_quiet_mail_and_a_task_that_waits_are_no_news(world, look):
    world.join("w")
    world.send("lead", "w", "Build it.", "--task")
    world.send("lead", "human", "Try it.", "--task", "--after", 1)
    world.send("lead", "human", "For the record.", "--quiet")
    assert look() == []
    world.call("send", "c", "--as", "w", "--done", 1, "-m", "Built.")
    [text] = look()
    assert "Task #2 is ready" in text


def test_a_holder_is_one_line_also_with_many_tasks_from_the_person(world, look):
    world.join("w")
    for _ in range(3):
        world.send("human", "w", "Build it.", "--task")
    world.call("leave", "c", "--as", "w")
    assert look() == ["w on c has left. It holds tasks #1, #2, #3."]
    assert len(world.recv("human")) == 3


def test_a_channel_that_was_pruned_starts_afresh(world, look):
    world.send("lead", "human", "First?")
    assert look()
    for file in world.channels.iterdir():
        file.unlink()
    world.join("lead")
    world.send("lead", "human", "Second?")
    assert look() == ["lead on c (#1): Second?"]


def test_a_prompt_is_news_after_half_a_minute_and_so_is_the_next(world, look):
    worker = Worker(world)
    worker.has_been("blocked", 10)
    assert look() == [] and 0 < look.wait <= 20
    worker.has_been("blocked", 31)
    assert look() == ["w on c is blocked: permission prompt"]
    assert look() == []
    worker.has_been("asking", 30)
    assert look() == ["w on c is blocked: question"]


def test_a_member_is_told_of_on_its_teams_channel_and_not_on_the_lanes(world, look):
    record.save(Store(str(world.store)), record.Team("c", "/", [], lane_channel="lane-x"))
    for worker in (Worker(world), Worker(world, "stranger")):
        worker.has_been("blocked", 31)
    world.run("leave", "c", "--as", "stranger", "--sid", "s-stranger")
    for role in ("w", "stranger"):
        world.run("join", "lane-x", "--as", role, "--sid", f"s-{role}", "--wake", "claude")
    on_lane = news.look(Store(str(world.store)), channel="lane-x", told={}, oldest=0).news
    assert [each.role for each in on_lane] == ["stranger"]
    assert look() == ["w on c is blocked: permission prompt"]


def test_a_limit_is_news_again_only_after_a_turn_that_worked(world, look):
    worker = Worker(world)
    worker.set_state("limited")
    assert look() == ["w on c has stopped on a limit: You have hit your usage limit"]
    for state, seconds in (("busy", 200), ("limited", 1), ("idle", -60), ("limited", 1)):
        worker.has_been(state, seconds)
        assert look() == []
    worker.has_been("idle")
    assert look() == []
    worker.set_state("limited")
    assert len(look()) == 1
    world.send("lead", "w", "More work.")
    worker.role.recv()
    assert len(look()) == 1
    worker.set_state("billing")
    [text] = look()
    assert "billing error" in text and "Credit balance is too low" in text


def test_only_a_holder_is_missed_and_once_for_each_holding(world, look, monkeypatch):
    monkeypatch.setattr(news.holders, "_GONE_FOR", 0)
    worker, idler = Worker(world), Worker(world, "idler")
    world.send("lead", "w", "Build it.", "--task")
    assert look() == []
    for each in (worker, idler):
        each.set_state("killed")
    assert look() == ["w on c is gone. It holds task #1."]
    assert look() == []
    successor = Worker(world, "w", "s2", "--force")
    assert look() == []
    successor.end()
    assert len(look()) == 1


def test_a_sender_that_no_courier_serves_hears_of_a_vacant_role(world, look, monkeypatch):
    monkeypatch.setattr(news.holders, "_VACANT_FOR", 0)
    world.join("w")
    world.send("lead", "w", "Build it.", "--task")
    world.call("handoff", "c", "--as", "w", "-m", "Half done.")
    what = "was handed over, and nobody has joined it"
    assert look() == [f"w on c {what}. It holds task #1."]
    assert world.recv("lead")[0]["text"].startswith(f"w {what}, and your task #1 is not done.")


def test_a_channel_that_only_looks_like_a_runs_is_no_news(world):
    world.join("board", channel="board-r")
    world.call("send", "board-r", "--as", "board", "--broadcast", "-m", "GOOD: all is well")
    assert news.look(Store(str(world.store)), channel="board-r", told={}, oldest=0).news == []


def test_what_a_stranger_stored_stays_one_short_line(world, look):
    record = {"ts": "2999-01-01T00:00:00Z", "from": "a\0\n" * 500, "text": "?", "to": ["human"]}
    (world.channels / "c.jsonl").write_text(json.dumps(record) + "\n")
    [text] = look()
    assert text.isprintable() and len(text) == 300


def test_a_burst_is_joined_for_each_event():
    burst = [news.Notification("mail", "c", f"w{n}", f"Question {n}") for n in range(100)]
    mail, gone = news.joined([*burst, alone := news.Notification("gone", "c", "w", "Gone")])
    assert gone == alone and mail[:3] == ("mail", "c", None)
    assert mail.text.split("\n")[4:] == ["Question 4", "And more. See: parley status"]
