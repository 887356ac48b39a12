"""What depends on a holder's state: handing over for it, telling it so, and waiting for a state."""

import pytest

from tests.cli.helpers import refused, run, waiting
from tests.support import KILL, until
from tests.wake.agents import Claude, member

pytestmark = pytest.mark.in_process


def bring(agent, state):
    agent.set_state("killed" if state == "gone" else state)
    until(lambda: member(agent.world, "b")["state"] == state, state)


def worker(world, sid="s1"):
    agent = Claude(world, sid)
    agent.set_state("busy")
    agent.join("b")
    return agent


def test_another_session_hands_over_only_a_role_that_is_stuck(routed):
    routed.join("a")
    agent = worker(routed)
    for state in ("busy", "idle"):
        bring(agent, state)
        error = routed.refusal("handoff", "c", "--as", "b", "-m", "Go")
        assert error["code"] == "role_active"
        assert f"is {state}" in error["error"]
        assert "parley send c --as human --to b" in error["error"]
        assert refused(routed, "handoff c --as b --sid a -m Go") == "role_active"
    assert routed.log() == []

    for state, caller in (("blocked", ""), ("limited", "--sid a"), ("gone", "--sid shell")):
        agent.join("b")
        bring(agent, state)
        assert f"wakeable  ·  {state}" in run(routed, "members list c").out
        (preview,) = run(routed, "admin prune c --dry-run --json").json
        assert preview["members"].get("b") == (None if state == "gone" else state)
        run(routed, f"handoff c --as b -m Go {caller}")
        for role in (["--as", "b"], []):
            error = routed.refusal("send", "c", *role, "--to", "a", "-m", "Hi", env=agent.env)
            assert error["code"] == "not_joined"
            assert "handed it over" in error["error"]
            assert "parley join" not in error["error"]
    assert [each["from"] for each in routed.log()] == ["human", "a", "human"]


def test_a_replaced_session_gets_one_notice(scene):
    old, new = scene.agent("old"), scene.agent("new")
    old.join("b")
    new.join("b", "--force")
    until(lambda: old.farewells, "the notice")
    for command in (["recv", "--last-seen", "0"], ["handoff", "-m", "Mine"], ["join"]):
        error = scene.world.refusal(*command, "c", "--as", "b", env=old.env)
        assert error["code"] == "role_taken"
        assert "--force" not in error["error"]
    assert scene.a.send("b") == new.notice()[0]
    assert old.farewells == [f"[Parley · c · b] {error['error']}"]
    assert not new.farewells


def test_a_session_that_was_handed_over_gets_a_notice(scene_without_bridge):
    agent = worker(scene_without_bridge.world)
    bring(agent, "blocked")
    run(agent.world, "handoff c --as b -m Go")
    assert "human handed it over" in until(lambda: agent.farewells, "the notice")[0]


def test_an_agent_that_has_joined_as_human_is_still_woken(scene_without_bridge):
    scene = scene_without_bridge
    agent = scene.agent()
    agent.join("human")
    scene.world.send("human", "a", "From a shell")
    assert scene.a.send("human") == agent.notice()[0]


def test_waiting_for_a_state(routed):
    agent = worker(routed)
    assert refused(routed, "members wait c b --state asleep") == "usage"
    late = run(routed, "members wait c b x --state idle -t 0.01", code=2)
    assert "b is busy, x is vacant" in late.err
    wait = waiting(routed, "members wait c b --state idle --json")
    agent.set_state("idle")
    assert [(each["role"], each["state"]) for each in wait.finish().json] == [("b", "idle")]


def test_a_wait_for_a_state_outlasts_the_daemon(world):
    world.route = "daemon"
    world.start_daemon()
    agent = worker(world)
    wait = waiting(world, "members wait c b --state blocked")
    world.stop_daemon(KILL)
    assert any(b"members.wait: direct" in each for each in iter(wait.process.stderr.readline, b""))
    agent.set_state("blocked")
    assert wait.finish().out.startswith("b\t")
