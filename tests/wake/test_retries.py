"""Notices for roles that are blocked or limited, by each courier."""

import json
import math
import re
import shlex
from contextlib import suppress

import pytest

from parley_client.wake import policy
from parley_client.wake.policy import DELIVERED, LastNotice, Mail
from parley_client.wake.settings import Settings
from tests.support import until
from tests.wake.agents import NEVER_AGAIN, Claude, Scene, await_settled, configure, member

SOON = 0.1
MAIL = Mail(read=0, newest=5, newest_at=0, unshown_at=0, shown_at=0, has_waiter=False)


def enter(scene, agent, written, state=None):
    agent.set_state(written)
    until(lambda: member(scene.world, "b")["state"] == (state or written), written)


def row(world):
    with suppress(FileNotFoundError, ValueError):  # It may be half overwritten.
        return json.loads((world.store / "state/c.notices").read_text())["roles"]["b"]
    return {}


@pytest.mark.slow
def test_a_blocked_role_keeps_its_repeats_for_later(scene):
    configure(scene.world, repeat_seconds=[SOON])
    agent = scene.agent()
    agent.join("b")
    enter(scene, agent, "blocked")
    seq = scene.a.send("b")
    assert agent.notice() == (seq, "b", 1)
    scene.keep_time(lambda: row(scene.world).get("put_off_at"))
    assert agent.notices.empty()
    enter(scene, agent, "busy")
    assert scene.timed_notice(agent) == (seq, "b", 2)


@pytest.mark.slow
def test_a_limited_role_is_tried_until_it_reads_and_then_for_its_task(scene):
    configure(scene.world, repeat_seconds=[NEVER_AGAIN], retry_seconds=[SOON])
    agent = scene.agent()
    b = agent.join("b")
    enter(scene, agent, "limited")
    seq = scene.a.send("b", task=True)
    assert [scene.timed_notice(agent) for _ in range(3)] == [(seq, "b", n) for n in (1, 2, 3)]

    assert b.recv() == [seq]
    texts = []

    def has_two_about_the_task():
        while not agent.notices.empty():
            texts.extend(filter(lambda text: "pending" not in text, [agent.text()]))
        return len(texts) >= 2

    scene.keep_time(has_two_about_the_task)
    assert texts[0].startswith(f"[Parley task #{seq} unfinished · c · b] ")
    assert texts[0] != texts[1], "a harness may drop the same text"
    finish, show = re.search(
        "run: parley (.*) To see it again, run: parley (.*)", texts[0]
    ).groups()
    assert "Look." in agent.run(*show.split()).out
    agent.run(*shlex.split(finish))
    assert agent.run("tasks", "--json").json == []


@pytest.mark.slow
@pytest.mark.parametrize(("written", "state"), [("billing", "limited"), ("busy", "busy")])
def test_no_other_role_is_retried(scene_without_bridge, written, state):
    scene = scene_without_bridge
    configure(scene.world, repeat_seconds=[NEVER_AGAIN], retry_seconds=[SOON])
    agent, other = scene.agent(), scene.agent("s2")
    agent.join("b")
    enter(scene, agent, written, state)
    seq = scene.a.send("b", task=True)
    assert agent.notice() == (seq, "b", 1)
    await_settled(scene.world, "b")
    # Its retries show that the first role's would have been due.
    other.join("other")
    other.set_state("limited")
    scene.a.send("other")
    assert [scene.timed_notice(other)[2] for _ in range(2)] == [1, 2]
    assert agent.notices.empty()


def test_a_limit_that_outlasts_the_age_of_a_notice_is_still_retried(world, monkeypatch):
    a = Scene(world, "sender").a
    configure(world, retry_seconds=[1e-6])
    agent = Claude(world, "s1")
    agent.join("b")
    agent.set_state("limited")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(world.home / ".claude"))
    monkeypatch.setattr(policy, "MAX_AGE", -1)
    seq = a.send("b")  # As after a restart of the session, no notice of it is outstanding.
    assert agent.notice()[:2] == (seq, "b")


def test_the_gaps_grow_to_an_hour_and_go_on_for_days():
    settings, gaps = Settings(), []
    last = LastNotice(seq=5, attempt=1, state=DELIVERED, at=1000.0, run="s")
    for _ in range(60):
        since = last.at + 2  # Each try starts a turn, which fails.
        due = policy.retry_at(last, since, settings, since)
        gaps.append(due - since)
        last = policy.settled(policy.retried(last, MAIL, since, "daemon", "s", due), None, settings)
    assert gaps == [60, 180, 600, 1800] + [3600] * 56

    later = last.at + 5 * 3600
    assert policy.retry_at(last, later, settings, later) == later + 60, "a new limit starts afresh"
    assert policy.retry_at(last, 0, settings, 1000.0) <= 1000 + 3600, "the clock was set back"
    assert policy.retry_at(last, later, Settings(retry_seconds=[]), later) == math.inf
