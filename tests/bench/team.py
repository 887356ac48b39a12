"""A team of 50 stand-ins for Claude Code on 10 channels: `status`, a change of state, and idling.

Each has a record and a transcript as the real program writes them, and most are idle, which is the
dearest state to read. A change is timed from the write of the record until a `members wait --state`
that was already waiting has exited. The `send` that it is compared with is direct and wakes nobody.
Idling is also measured with 50 stand-ins for Pi, each with a real bridge.
"""

import json
import random
import statistics
import time

from tests.bench.measuring import (
    ROUTES,
    Exchange,
    Figure,
    cpu_share,
    fill,
    medians,
    ratio,
    seconds,
    world_on,
)
from tests.wake.agents import Claude, Pi, await_bridges

_CHANNELS, _ROLES = 10, 5
_ROUNDS = 60
_CHANGES = 20
_DEATHS = 9
# Enough for a wait to start. The random part keeps a change out of step with any polling.
_HEAD_START = 0.3, 0.6


def measure(directory, programs):
    for route in ROUTES:
        with world_on(route, directory, programs) as world:
            team = _team(world)
            yield _status(route, world)
            if route == "daemon":
                [share] = cpu_share(world.daemon.pid)
                yield Figure("The daemon, watching 50 idle sessions", share, "% of a core", 1)
            yield from _changes(route, world, team)
    with world_on("daemon", directory / "bridged", programs) as world:
        yield _idling_with_bridges(world)


def _idling_with_bridges(world):
    for number in range(_CHANNELS * _ROLES):
        agent = Pi(world, f"s{number}")
        agent.set_state("idle")
        agent.join(f"r{number % _ROLES}", channel=f"c{number // _ROLES}")
    await_bridges(world, _CHANNELS * _ROLES)
    # Long enough to take in a poll from each bridge.
    share = statistics.mean(cpu_share(world.daemon.pid)[0] for _ in range(3))
    return Figure("The daemon, watching 50 idle sessions with bridges", share, "% of a core", 1)


def _team(world):
    team = {}
    for number in range(_CHANNELS * _ROLES):
        channel, role = f"c{number // _ROLES}", f"r{number % _ROLES}"
        agent = team[channel, role] = Claude(world, f"s{number}")
        agent.directory = world.home / f"work/{number}"
        (agent.directory / ".git").mkdir(parents=True)
        (agent.directory / ".git/HEAD").write_text(f"ref: refs/heads/fix-{number}\n")
        agent.set_state("idle")
        [transcript] = world.home.glob(f".claude/projects/*/{agent.sid}.jsonl")
        transcript.write_text(5000 * (json.dumps({"type": "user", "text": "x" * 1000}) + "\n"))
        agent.set_state("idle")
        if number % _ROLES == 0:
            agent.set_state("busy")
        reader = agent.join(role, channel=channel)
        if number % _ROLES:
            team[channel, "r0"].run("send", channel, "--as", "r0", "--to", role, "-m", "Go.")
            reader.recv()
    return team


def _status(route, world):
    def baseline():
        world.spawn(world.programs / "python", "-c", "import argparse, json, socket").finish()

    def status():
        assert world.run("status").out.count("idle") == _CHANNELS * (_ROLES - 1)

    took = medians({"base": baseline, "status": status}, _ROUNDS)
    name = f"`status`, 50 roles on 10 channels, {route}, to the baseline"
    return ratio(name, took["status"], took["base"], 4)


def _changes(route, world, team):
    def time_one(channel, role, written, state):
        wait = world.start("members", "wait", channel, role, "--state", state)
        time.sleep(random.uniform(*_HEAD_START))
        assert wait.process.poll() is None
        return seconds(lambda: (team[channel, role].set_state(written), wait.finish()))

    changes = [time_one("c0", "r0", each, each) for each in ("idle", "busy") * (_CHANGES // 2)]
    deaths = [time_one(f"c{number}", "r1", "killed", "gone") for number in range(_DEATHS)]
    world.env["PARLEY_DAEMON"] = "never"
    fill(world, "plain", 10)
    send = medians({"send": Exchange(world, "plain").send}, _ROUNDS)["send"]
    for name, times in ("A change of state", changes), ("A SIGKILL", deaths):
        title = f"{name} to `members wait --state`, {route}, to one `send`"
        yield ratio(title, statistics.median(times), send, 10)
