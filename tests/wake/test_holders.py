"""A task's sender hears of a holder that is gone, or has left the task."""

import math

import pytest

from parley_client.store.home import Store
from parley_client.store.records import PARLEY
from parley_client.wake import excuses, holders
from parley_client.wake.couriers import DAEMON, SENDER, Courier
from tests.person.phone import Worker
from tests.wake.agents import Pi, Role


def words(world):
    return [m for m in world.log() if m["from"] == PARLEY and m["id"].startswith("holder-")]


@pytest.mark.parametrize("lapse", [pytest.param("killed", marks=pytest.mark.slow), "idle"])
def test_every_courier_wakes_the_sender_once(scene, lapse):
    agent, worker = scene.agent(), Worker(scene.world)
    lead = agent.join("lead")
    lead.send("w", task=True)
    worker.role.recv()
    worker.set_state(lapse) if lapse == "killed" else worker.has_been(lapse)
    assert scene.timed_notice(agent)[1] == "lead"
    scene.a.send("w", "Anyone there?")
    [word] = words(scene.world)
    assert (word["to"], word["replyTo"]) == (["lead"], 1)
    assert word["text"].startswith("w is gone" if lapse == "killed" else "w has gone idle")
    scene.world.call(*word["text"].rpartition(": parley ")[2].split(), env=agent.env)
    assert scene.world.call("tasks", "c", "--json").json[0]["state"] == "open"


@pytest.mark.slow
@pytest.mark.parametrize("how", ["leave c --as w", "members remove c w --as a"])
def test_the_sender_hears_at_once_of_a_holder_that_leaves(scene, how):
    agent = scene.agent()
    scene.world.join("w")
    agent.join("lead").send("w", task=True)
    scene.world.call(*how.split())
    assert agent.notice()[:2] == (2, "lead")


def test_so_does_one_that_cannot_be_woken(routed):
    routed.join("lead", "w")
    routed.send("lead", "w", "Build it.", "--task")
    routed.call("leave", "c", "--as", "w")
    [word] = routed.recv("lead", 0, "--wait", "-t", 60)
    assert word["text"].startswith("w has left")


def test_a_send_gives_a_killed_bridge_time_to_come_back(world, monkeypatch):
    def send():
        holders.tell_senders(Store(str(world.store)), "c", Courier(SENDER))
        return len(words(world))

    world.join("lead")
    agent = Pi(world, "s1")
    agent.join("w")
    Role(world, "lead").append("w", task=True)
    agent.set_state("killed")
    monkeypatch.setattr(holders, "_GONE_FOR", 3600)
    assert send() == 0
    monkeypatch.setattr(holders, "_GONE_FOR", 0)
    assert send() == 1


class Team:
    """No courier but `look`."""

    def __init__(self, world):
        self.world, self._told = world, 0
        world.join("lead", "peer")
        self.lead, self.peer, self.human = (Role(world, r) for r in ("lead", "peer", "human"))
        self.worker = Worker(world)
        self.worker.has_been("idle")
        self.w = self.worker.role

    def give(self, to="w", **options):
        return self.lead.append(to, task=True, **options)["seq"]

    def look(self):
        """The texts that are new."""
        self.wait = holders.tell_senders(Store(str(self.world.store)), "c", Courier(DAEMON))
        new = words(self.world)[self._told :]
        self._told += len(new)
        return [word["text"] for word in new]


@pytest.fixture
def team(world):
    return Team(world)


def test_an_idle_holder_has_left_only_what_it_has_read_and_had_time_for(team):
    team.give()
    assert team.look() == []
    team.w.recv()
    team.w.append("", "On it.", ack=1)
    team.peer.append("w")
    assert team.look() == []
    team.w.recv(1)
    for state in ("busy", "blocked", "limited"):
        team.worker.has_been(state)
        assert (team.look(), team.wait) == ([], math.inf)
    team.worker.has_been("idle", 1)
    assert team.look() == [] and 0 < team.wait <= 14
    team.worker.has_been("idle")
    assert len(team.look()) == 1
    team.worker.has_been("idle", 30)
    assert team.look() == []


def test_an_idle_holder_gets_time_for_its_command_in_the_background(team):
    team.give()
    team.w.recv()
    record = team.worker.record
    record.write_text(record.read_text().replace('"idle"', '"shell"'))
    assert team.look() == [] and 300 < team.wait <= 600


def test_an_idle_holder_gets_time_for_the_lane_and_then_for_its_answer(team):
    team.give()
    team.w.recv()
    for waits, least, most in [(True, 300, 600), (False, 15, 60)]:
        excuses.give(Store(str(team.world.store)), "c", "w", waits=waits)
        assert team.look() == [] and least < team.wait <= most


def test_an_idle_holder_that_ignores_its_notices_has_left_too(team, monkeypatch):
    team.give()
    assert team.look() == [] and 300 < team.wait <= 600
    monkeypatch.setattr(holders, "_UNANSWERED_FOR", 0)
    [text] = team.look()
    assert text.startswith("w is idle and does not read its mail, and your task #1 ")


def test_a_holder_that_waits_for_another_task_has_not_left(team):
    first = team.give("peer")
    team.give(after=[first])
    team.w.recv()
    assert team.look() == []
    team.peer.append("", "Done.", done=first)
    assert team.look() == []
    team.w.recv(2)
    assert len(team.look()) == 1


def test_nor_has_one_that_waits_for_a_task_of_its_own(team):
    team.give()
    team.w.recv()
    part = team.w.append("peer", task=True)["seq"]
    assert team.look() == []
    team.peer.append("", "Done.", done=part)
    team.w.recv(1)
    assert len(team.look()) == 1


def test_nor_has_one_that_awaits_an_answer(team, monkeypatch):
    team.give()
    team.w.recv()
    team.w.append("human", "May I?")
    asked = team.w.append("peer", "How?")["seq"]
    assert (team.look(), team.wait) == ([], math.inf)
    team.human.append("w", "Yes.")
    team.peer.append("", "I will look.", ack=asked)
    team.w.recv(1)
    assert team.look() == [] and 300 < team.wait <= 600
    monkeypatch.setattr(holders, "_UNANSWERED_FOR", 0)
    [text] = team.look()
    assert f"no answer to its #{asked}" in text


def test_a_session_that_is_gone_only_for_a_moment_is_not_missed(team):
    team.give()
    team.worker.set_state("killed")
    assert team.look() == [] and 0 < team.wait <= 5


def test_each_holding_is_news_once(team, monkeypatch):
    monkeypatch.setattr(holders, "_GONE_FOR", 0)
    monkeypatch.setattr(holders, "_VACANT_FOR", 0)
    team.give()
    team.worker.set_state("killed")
    assert len(team.look()) == 1
    team.world.call("handoff", "c", "--as", "w", "-m", "It died.")
    assert team.look() == []
    successor = Worker(team.world, "w", "s2")
    assert team.look() == []
    successor.end()
    assert len(team.look()) == 1


def test_a_holder_that_leaves_or_hands_over_to_nobody(team, monkeypatch):
    team.give()
    team.give("newcomer")
    team.worker.run("leave", "c", "--as", "w")
    late = team.give()
    [text] = team.look()
    assert text.startswith("w has left, and your task #1 ")
    team.world.call("drop", "c", "--as", "lead", "--seq", late, "--yes")
    Worker(team.world, "w", "s2").run("handoff", "c", "--as", "w", "-m", "Half done.")
    assert team.look() == [] and 30 < team.wait <= 60
    monkeypatch.setattr(holders, "_VACANT_FOR", 0)
    [text] = team.look()
    assert text.startswith("w was handed over, and nobody has joined it")
