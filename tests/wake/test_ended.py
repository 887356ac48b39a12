"""A session that has ended is told from one that never had its bridge."""

import subprocess

import pytest

from tests.support import posix_only, until
from tests.wake.agents import Agent, Claude, Pi, member

pytestmark = [pytest.mark.in_process, posix_only("forked bridges")]

VARIABLES = {"pi": "PI_SESSION_ID", "opencode": "PARLEY_OPENCODE_SESSION"}


def session(world, harness):
    agent = Pi(world, "s1", started=False)
    agent.env = {VARIABLES[harness]: "s1"}
    return agent


def kill(running):
    running.process.kill()
    running.process.wait()


def reason(world):
    """What a sender is told, once the outcome is known."""

    def report():
        sent = world.run("send", "c", "--as", "a", "--to", "b", "-m", "x", "--json")
        return sent.notes["wake"]["reason"]

    return until(report)


@pytest.mark.parametrize("harness", VARIABLES)
def test_a_killed_session_has_ended(routed, harness):
    routed.join("a")
    agent = session(routed, harness)
    agent.join("b")
    for problem in (reason(routed), member(routed, "b")["wakeProblem"]):
        assert f"parley setup {harness}" in problem and "ended" not in problem
    agent.start(command=harness)
    assert member(routed, "b")["wakeable"]
    agent.notice()
    kill(agent.bridge)
    for problem in (reason(routed), member(routed, "b")["wakeProblem"]):
        assert "session has ended" in problem and "setup" not in problem


def test_also_if_it_had_no_notice_yet_but_not_while_it_runs_a_command(routed):
    routed.join("a")
    agent = Pi(routed, "s1")
    agent.join("b")
    kill(agent.bridge)
    assert "Pi session has ended" in reason(routed)
    assert "parley setup pi" in agent.run("join", "c", "--as", "b").err


@pytest.mark.faults
def test_a_claude_code_that_had_only_its_bridge(world):
    world.join("a")
    env = {"CLAUDE_CODE_SESSION_ID": "s1"}
    script = "parley integrations claude; exit"
    harness = world.spawn("sh", "-c", script, env=env, stdin=subprocess.PIPE, bufsize=0)
    agent = Agent(world, "s1", env | {"CLAUDE_PID": harness.process.pid})
    agent.join("b")
    assert "no inbox is known" in member(world, "b")["wakeProblem"]
    harness.process.stdin.write(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')
    until(lambda: [lock for lock in world.store.glob("locks/*.bridge") if lock.stat().st_size])
    kill(harness)
    harness.finish(None)  # That closes the bridge's input, and waits for the end of its output.
    assert "Claude Code session has ended" in reason(world)


def test_detection_and_the_probe_are_traced(routed):
    env = {"PARLEY_TRACE": "1"}
    outside = routed.run("join", "c", "--as", "a", env=env, code=1).err
    assert "PI_SESSION_ID unset" in outside and "harness detection: no harness found" in outside
    agent = Claude(routed, "s1")
    agent.end()
    env["CLAUDE_CODE_MESSAGING_TOKEN"] = "secret"
    said = agent.run("join", "c", "--as", "b", env=env).err
    traces = "\n".join(line for line in said.splitlines() if line.startswith("trace: "))
    assert "CLAUDE_CODE_SESSION_ID set" in traces and "chose claude" in traces
    assert "probe: its Claude Code session has ended" in traces
    assert "secret" not in said
    if routed.route == "direct":
        assert str(agent.env["CLAUDE_CODE_MESSAGING_SOCKET"]) in traces
