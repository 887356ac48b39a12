"""The promises of waking, which hold whoever delivers the notice."""

import json
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from parley_client.operations.paging import Bounds
from parley_client.store import session_states, sessions
from parley_client.store.home import Store
from tests.support import until
from tests.wake.agents import NEVER_AGAIN, Claude, Pi, Role, Scene, await_settled, configure, member


def test_a_notice_names_the_mail_and_its_command_reads_it(scene, world):
    agent = scene.agent()
    agent.join("b")
    world.send("a", "b", "The secret plan.")
    text = agent.text()
    assert text.startswith("[Parley #1 pending · c · b] ")
    assert "secret" not in text and "\n" not in text
    command = text[text.index("parley recv") : text.index("<")].split()
    assert "The secret plan." in agent.run(*command[1:], 0).out


def test_a_channel_in_which_nobody_could_be_woken_gains_a_member_who_can(scene, world):
    world.join("x")
    world.send("a", "x", "Before.")
    agent = scene.agent()
    agent.join("b")
    world.send("a", "b", "After.")
    assert agent.notice() == (2, "b", 1)


def test_no_notice_overtakes_the_briefing_of_a_session_that_is_starting(world):
    scene = Scene(world, "daemon")
    agent = scene.agent()
    agent.join("b")
    start = session_states.start_lock(Store(str(world.store)), member(world, "b")["sid"])
    assert start.acquire(0)
    scene.a.send("b")
    assert scene.a.told == {"b": "left_to_daemon"}
    start.release()
    assert agent.notice() == (1, "b", 1)


def test_twenty_messages_cost_one_notice_and_none_follows_the_read(scene, world):
    configure(world, repeat_seconds=[NEVER_AGAIN])
    agent = scene.agent()
    b = agent.join("b")
    scene.a.send("b")
    assert agent.notice() == (1, "b", 1)
    await_settled(world, "b")
    for _ in range(19):
        scene.a.send("b")
        assert scene.a.told == {"b": "already_notified"}
    # Accepted by the harness, but not read.
    assert member(world, "b")["unread"] == 20
    assert b.recv() == list(range(1, 21))
    assert member(world, "b")["unread"] == 0
    scene.a.send("b")
    assert agent.notice() == (21, "b", 1)


def test_a_swallowed_notice_is_repeated_then_rests_until_new_mail(scene, world):
    configure(world, repeat_seconds=[0.05, 0.1])
    agent = scene.agent()
    agent.join("b")
    scene.a.send("b")
    assert [scene.timed_notice(agent) for _ in range(3)] == [(1, "b", n) for n in (1, 2, 3)]
    await_settled(world, "b")
    assert member(world, "b")["unread"] == 1
    scene.a.send("nobody")
    seq = scene.a.send("b")
    assert agent.notice() == (seq, "b", 1)


@pytest.mark.faults
def test_a_send_that_races_the_end_of_a_recv_is_noticed(scene, world):
    configure(world, limit=1000, repeat_seconds=[NEVER_AGAIN])
    agent = scene.agent()
    b = agent.join("b")
    read = 0
    with ThreadPoolExecutor(1) as pool:
        for _ in range(100):
            sending = pool.submit(scene.a.send, "b")
            read = max([read, *b.recv(read)])
            if read < (seq := sending.result()):
                while agent.notice()[0] < seq:
                    pass
                # Left unread for the next round, in which it is the one being answered.
    assert max([read, *b.recv(read)]) == 100


def test_a_waiters_output_is_not_a_read(scene, world):
    configure(world, grace_seconds=NEVER_AGAIN)
    agent = scene.agent()
    b = agent.join("b")
    waiter = world.start("recv", "c", "--as", "b", "--last-seen", 0, "--wait", env=agent.env)
    until(sessions.waiter_lock(Store(str(world.store)), "c", "b").is_shared)
    scene.a.send("b")
    assert scene.a.told == {"b": "waiting"}
    waiter.finish()
    assert agent.notices.empty()
    configure(world, grace_seconds=0.1)
    scene.a.send("nobody")
    assert scene.timed_notice(agent) == (1, "b", 1)
    assert b.recv(0) == [1]


@pytest.mark.parametrize("proof", [{"to": "a", "last_seen": 1}, {"to": "", "ack": 1}], ids=str)
def test_a_send_can_count_as_the_read(scene, proof):
    agent = scene.agent()
    b = agent.join("b")
    scene.a.send("b")
    assert agent.notice() == (1, "b", 1)
    list(b.session.wait(0, 0, Bounds()))
    b.send(**proof)
    scene.a.send("b")
    assert agent.notice() == (3, "b", 1)


def test_other_sends_do_not_count_as_a_read(scene, world):
    configure(world, repeat_seconds=[NEVER_AGAIN])
    agent = scene.agent()
    b = agent.join("b")
    scene.a.send("b")
    await_settled(world, "b")
    scene.a.send("b")
    b.send("a")
    b.send("", ack=2)  # Not the oldest unread.
    scene.a.send("b")
    assert scene.a.told == {"b": "already_notified"}
    assert member(world, "b")["unread"] == 3


def test_auto_repliers_are_slowed_and_lose_nothing(scene, world):
    configure(world, limit=3, window_seconds=NEVER_AGAIN)
    agents = {"b": scene.agent("s1"), "d": scene.agent("s2")}
    roles = {role: agent.join(role) for role, agent in agents.items()}
    for turn, (sender, to) in enumerate(["bd", "db"] * 5):
        seq = roles[sender].send(to, f"Thanks, take {turn}!")
        if turn < 6:
            assert agents[to].notice() == (seq, to, 1)
            await_settled(world, to)
        else:
            assert roles[sender].told == {to: "slowed"}
        assert roles[to].recv(seq - 1) == [seq]
    seq = scene.a.send("b")
    assert all(agent.notices.empty() for agent in agents.values())
    configure(world, limit=3, window_seconds=0.2)
    scene.a.send("nobody")
    assert scene.timed_notice(agents["b"]) == (seq, "b", 1)


def test_four_wakes_at_once_all_arrive(scene, world):
    agent = scene.agent()
    channels = ["c0", "c1", "c2", "c3"]
    for channel in channels:
        Role(world, "a", channel=channel).session.join("never", False)
        agent.join("b", channel=channel)
    together = threading.Barrier(4)

    def send(channel):
        together.wait()
        return Role(world, "a", channel=channel).send("b")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(send, channels)) == [1] * 4
    assert sorted(agent.text().split(" · ")[1] for _ in channels) == channels


def test_two_roles_on_one_id_are_woken_separately(scene):
    agent = scene.agent()
    parent, child = agent.join("parent"), agent.join("child")
    parent.send("child")
    assert agent.notice() == (1, "child", 1)
    child.send("parent")
    assert agent.notice() == (2, "parent", 1)
    assert (child.recv(), parent.recv()) == ([1], [2])
    scene.a.send("", broadcast=True)
    assert {agent.notice(), agent.notice()} == {(3, "parent", 1), (3, "child", 1)}


def test_every_spelling_of_the_store_wakes(scene, world):
    agent = scene.agent()
    b = agent.join("b")
    (world.home / "link").symlink_to(world.store)
    for home in (f"{world.store}/", world.home / "link"):
        env = {"PARLEY_HOME": home, "TMPDIR": world.home, "XDG_RUNTIME_DIR": None}
        seq = world.send("a", "b", "Look.", env=env)
        assert agent.notice() == (seq, "b", 1)
        b.recv()


def test_a_borrowed_sid_is_woken_and_told_to_use_it(scene):
    agent = scene.agent()
    agent.join("b", "--sid", "mine")
    scene.a.send("b")
    assert " --as b --sid mine " in agent.text()


def test_a_forced_join_is_owed_a_notice_of_the_roles_mail(scene, world):
    gone = Pi(world, "gone", started=False) if scene.bridged else Claude(world, "gone")
    gone.join("b")
    scene.a.send("b")
    agent = scene.agent()
    agent.join("b", "--force")
    assert scene.timed_notice(agent) == (1, "b", 1)
    assert member(world, "b")["unread"] == 1


def test_old_mail_and_what_a_dotnet_cursor_covers_raise_no_notice(scene, world):
    agent = scene.agent()
    agent.join("b")
    agent.join("d")
    wake = member(world, "b")["wake"]
    (world.channels / "c.s1.cursor").write_text("1")
    now = json.loads((world.channels / "c.roster.jsonl").read_text().splitlines()[-1])["ts"]
    with (world.channels / "c.roster.jsonl").open("a") as roster:
        print(json.dumps({"ts": now, "role": "net", "sid": "s1", "wake": wake}), file=roster)
    lines = [
        json.dumps({"ts": ts, "from": "a", "sid": "a", "text": "Hi.", "to": [to]}) + os.linesep
        for ts, to in ((now, "net"), ("2020-01-01T00:00:00.0000000+00:00", "b"))
    ]
    (world.channels / "c.jsonl").write_text("".join(lines))
    scene.a.send("d")
    assert agent.notice() == (3, "d", 1)
    scene.a.send("b,net")
    assert {agent.notice(), agent.notice()} == {(4, "b", 1), (4, "net", 1)}


def test_a_dropped_message_does_not_silence_its_correction(scene, world):
    configure(world, repeat_seconds=[NEVER_AGAIN])
    agent = scene.agent()
    b = agent.join("b")
    scene.a.send("b")
    assert agent.notice() == (1, "b", 1)
    world.run("drop", "c", "--as", "a", "--yes")
    assert b.recv() == []
    scene.a.send("b")
    assert agent.notice() == (2, "b", 1)


def test_a_notice_does_not_outlive_a_pruned_channel(scene, world):
    configure(world, repeat_seconds=[NEVER_AGAIN])
    agent = scene.agent()
    agent.join("b")
    scene.a.send("b")
    assert agent.notice() == (1, "b", 1)
    await_settled(world, "b")
    for file in world.channels.iterdir():  # As the .NET tool does it, which leaves our state.
        file.unlink()
    scene.a.session.join("never", False)
    agent.join("b")
    scene.a.send("b")
    assert agent.notice() == (1, "b", 1)


def test_repeats_differ_and_no_name_is_taken_for_an_option(world):
    configure(world, repeat_seconds=[0.01, 0.01])
    scene, agent = Scene(world, "sender"), Claude(world, "s1")
    agent.run("join", "--as=-b", "--sid=-s", "--", "-mych")
    scene.a = Role(world, "a", channel="-mych")
    scene.a.session.join("never", False)
    scene.a.send("-b", "The plan.")
    scene.keep_time(lambda: agent.notices.qsize() == 3)
    texts = [agent.text() for _ in range(3)]
    assert len(set(texts)) == 3
    for text in texts:
        command = re.sub("<.*>", "0", text[text.index("parley recv") :]).partition(" (attempt")[0]
        assert "The plan." in agent.run(*command.split()[1:]).out
