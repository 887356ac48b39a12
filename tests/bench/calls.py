"""The cost of one whole `parley` process, against an interpreter that does next to nothing.

The baseline is `python -c "import argparse, json, socket"`. The commands take turns for 150 rounds.
Each `recv` prints the one message that the `send` before it stored, and every send is fsynced.
"""

from tests.bench.measuring import ROUTES, Exchange, Figure, fill, medians, ratio, world_on
from tests.wake.agents import Claude

_ROUNDS = 150

# A child's peak includes that of the process that spawned it, so that one has to be tiny.
_PEAK = """
import os, sys
quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10))
sys.exit(status != 0)
"""  # noqa: E501


def peak_mib(world, *arguments, env=None):
    command = (world.programs / "python", "-S", "-c", _PEAK, world.programs / "parley", *arguments)
    return float(world.spawn(*command, env=env).finish().out)


def measure(directory, programs):
    for route in ROUTES:
        with world_on(route, directory, programs) as world:
            yield from _measure(route, world)


def _measure(route, world):
    fill(world, "c", 10)
    exchange = Exchange(world, "c")

    def baseline():
        world.spawn(world.programs / "python", "-c", "import argparse, json, socket").finish()

    # Such a call also checks that the store knows where its session can be woken.
    agent = Claude(world, "s1")
    world.join("a", channel="s")
    agent.join("b", channel="s")
    session = Exchange(world, "s", agent.env)
    actions = {"base": baseline, "send": exchange.send, "recv": exchange.recv}
    times = medians(actions | {"feed": session.send, "session": session.recv}, _ROUNDS)
    for command in ("send", "recv"):
        yield ratio(f"`{command}`, {route}, to the baseline", times[command], times["base"], 1.75)
    name = f"`recv` in a Claude Code session, {route}, to the baseline"
    yield ratio(name, times["session"], times["base"], 1.75)
    peaks = [
        peak_mib(world, *each) for each in (exchange.send_arguments(), exchange.recv_arguments())
    ]
    yield Figure(f"Peak memory of either, {route}", max(peaks), " MiB", 20)
