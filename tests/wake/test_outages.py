"""Mail is noticed although a daemon, a bridge or a session was away."""

import math
import os
import signal
from unittest.mock import Mock

import pytest

from parley_client.store.home import Store
from parley_client.wake import holders, notices
from parley_client.wake.couriers import DAEMON, Courier
from tests.wake.agents import (
    NEVER_AGAIN,
    Claude,
    Pi,
    Scene,
    await_bridges,
    await_settled,
    configure,
    member,
    suspend,
)

pytestmark = pytest.mark.slow


@pytest.fixture
def a(world):
    configure(world, repeat_seconds=[NEVER_AGAIN])
    return Scene(world, "sender").a


def test_three_sends_while_the_daemon_is_down_cost_one_notice(world, a):
    agent = Claude(world, "s1")
    b = agent.join("b")
    for _ in range(3):
        a.append("b")
    world.start_daemon()
    assert agent.notice() == (3, "b", 1)
    await_settled(world, "b")
    world.stop_daemon(signal.SIGKILL)
    world.start_daemon()
    assert b.recv() == [1, 2, 3]
    world.run(
        "send", "c", "--as", "a", "--to", "b", "-m", "Direct.", env={"PARLEY_DAEMON": "never"}
    )
    assert agent.notice() == (4, "b", 1)


@pytest.mark.parametrize("courier", ["bridge", "attached"])
def test_mail_from_before_a_bridge_started_is_noticed(world, courier):
    a = Scene(world, courier).a
    agent = Pi(world, "s1", started=False)
    agent.join("b")
    for _ in range(3):
        a.send("b")
    await_settled(world, "b", "failed")
    agent.start()
    assert agent.notice() == (3, "b", 1)


def test_a_bridge_outlives_the_daemon_and_attaches_to_the_next(world, a):
    agent = Pi(world, "s1")
    b = agent.join("b")

    def exchange():
        seq = a.append("b")["seq"]
        assert agent.notice() == (seq, "b", 1)
        await_settled(world, "b")
        assert b.recv(seq - 1) == [seq]

    for how in (signal.SIGKILL, signal.SIGTERM):
        world.start_daemon()
        await_bridges(world, 1)
        exchange()
        world.stop_daemon(how)
        exchange()


def test_a_hung_daemon_silences_nobody(world, a):
    world.start_daemon()
    claude, pi = Claude(world, "s1"), Pi(world, "s2")
    claude.join("b")
    pi.join("d")
    await_bridges(world, 1)
    suspend(world, world.daemon)
    world.send("a", "b,d", "Look.")
    assert (claude.notice(), pi.notice()) == ((1, "b", 1), (1, "d", 1))


def test_a_bridge_takes_a_notice_from_a_daemon_that_had_seemed_to_hang(world, a):
    world.start_daemon()
    pi = Pi(world, "s1")
    pi.join("b")
    await_bridges(world, 1)
    suspend(world, world.daemon)
    os.utime(world.store / "locks/states.following", (1, 1))  # As it is once it has hung a while.
    a.router._direct_until = math.inf
    a.append("b")
    assert pi.notice() == (1, "b", 1)
    await_settled(world, "b")
    suspend(world, pi.bridge.process)  # So that the daemon is first.
    pi.run("recv", "c", "--as", "b", "--last-seen", "0", env={"PARLEY_DAEMON": "never"})
    world.daemon.send_signal(signal.SIGCONT)
    a.append("b")
    taken = await_settled(world, "b", "sending", seq=2)
    pi.bridge.process.send_signal(signal.SIGCONT)
    assert pi.notice() == (2, "b", 1)
    assert await_settled(world, "b", seq=2)["at"] == taken["at"], "it was not taken a second time"


def test_a_word_to_a_tasks_sender_that_fails_keeps_no_notice_back(world, a, monkeypatch):
    agent = Claude(world, "s1")
    agent.join("b")
    monkeypatch.setattr(holders, "tell_senders", Mock(side_effect=OSError))
    a.send("b")
    assert agent.notice() == (1, "b", 1)


def test_an_ended_session_is_reported_and_delays_nobody(world, a):
    gone, agent = Claude(world, "s1"), Claude(world, "s2")
    gone.join("b")
    agent.join("d")
    gone.end()
    told = world.run("send", "c", "--as", "a", "--broadcast", "-m", "Look.").err
    assert "b: unreachable, as its Claude Code session has ended" in told
    assert "d: notified." in told
    assert agent.notice() == (1, "d", 1)
    assert (member(world, "b")["wakeable"], member(world, "d")["wakeable"]) == (False, True)


def test_a_resumed_session_is_owed_its_notice_again(scene_without_bridge, world):
    scene = scene_without_bridge
    configure(world, repeat_seconds=[NEVER_AGAIN])
    first = Claude(world, "s1")
    first.join("b")
    scene.a.send("b")
    assert first.notice() == (1, "b", 1)
    first.end()
    resumed = Claude(world, "s1")
    resumed.run("whoami")
    scene.a.send("b")
    assert resumed.notice()[1:] == ("b", 1)


@pytest.mark.parametrize("courier", ["bridge", "attached"])
@pytest.mark.parametrize("repeats", [[NEVER_AGAIN], []], ids=["outstanding", "at rest"])
def test_a_new_bridge_for_the_same_id_is_owed_its_notice_again(world, courier, repeats):
    configure(world, repeat_seconds=repeats)
    scene = Scene(world, courier)
    agent = scene.agent()
    agent.join("b")
    scene.a.send("b")
    assert agent.notice() == (1, "b", 1)
    await_settled(world, "b")
    agent.end()
    agent.start()
    assert agent.notice() == (1, "b", 1)
    await_settled(world, "b")
    scene.a.send("b" if repeats else "nobody")
    assert scene.a.told == ({"b": "already_notified"} if repeats else {})


def test_a_session_that_ended_with_its_bridge_is_not_called_notified(world, a):
    agent = Pi(world, "s1")
    agent.join("b")
    a.send("b")
    await_settled(world, "b")
    agent.end()
    a.send("b")
    assert a.told == {"b": "unreachable"}


def test_a_notice_at_rest_is_still_looked_at_since_its_session_may_be_resumed(world, a):
    configure(world, repeat_seconds=[])
    b = Claude(world, "s1").join("b")
    a.send("b")

    def look():
        return notices.take_due(Store(str(world.store)), channel="c", courier=Courier(DAEMON))

    assert not look().notices and look().wait < math.inf
    b.recv()
    assert look() == notices.Due([], math.inf)
