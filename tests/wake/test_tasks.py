"""A task wakes its holder when it can be started, and not before."""

import pytest

from parley_client.store.channel import open_channel
from parley_client.store.home import Store
from parley_client.wake.mail import unread_mail
from tests.store.local import line


def test_a_waiting_task_wakes_once_it_is_ready_though_it_was_read(scene, world):
    agent = scene.agent()
    b = agent.join("b")
    world.join("x")
    first = world.send("a", "x", "First.", "--task")
    second = world.send("a", "b", "Second.", "--task", "--after", first)
    with open_channel(Store(str(world.store)), "c") as files:
        assert unread_mail(files, files.roster.members["b"]) is None
    assert b.recv() == [second]
    done = world.send("x", "a", "Done.", "--done", first)
    assert agent.text().startswith(f"[Parley #{done + 1} pending · c · b] 1 unread from (parley).")
    world.call("tasks", "release", "c", second)
    assert b.recv(second) == [done + 1, done + 2]


@pytest.mark.parametrize("scene", ["daemon"], indirect=True)
def test_the_daemon_wakes_for_an_old_task_if_the_finisher_died(scene, world):
    agent = scene.agent()
    agent.join("b")
    with (world.channels / "c.jsonl").open("ab", buffering=0) as file:
        file.write(
            line("First.", to="x", task={"event": "new"})
            + line("Second.", task={"event": "new", "after": [1], "waits": [1]}, quiet=True)
            + line("Done.", "a", "x", task={"event": "done", "of": 1, "more": True})
        )
    assert agent.notice() == (4, "b", 1)


def test_a_release_wakes_those_who_may_claim(scene, world):
    agent = scene.agent()
    agent.join("b")
    task = world.send("a", "x", "Work.", "--task")
    world.call("tasks", "release", "c", task)
    assert agent.notice() == (task + 1, "b", 1)
