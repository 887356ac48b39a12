"""The same calls at a million messages as at ten, and the one-time cost of indexing them.

The messages are 190 bytes each, between two roles, and `--ack` and `show` name one in the middle.
The first call on a transcript that Parley did not write builds the index. That is timed 3 times,
against a loop that calls `json.loads` on each line. The other figures follow it, over 40 rounds.
"""

import shutil

from tests.bench.calls import peak_mib
from tests.bench.measuring import (
    MILLION,
    ROUTES,
    Exchange,
    Figure,
    fill,
    medians,
    ratio,
    world_on,
)

_ROUNDS = 40
_BARE_LOOP = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"


def measure(directory, programs):
    for route in ROUTES:
        with world_on(route, directory, programs) as world:
            fill(world, "small", 10)
            fill(world, "large", MILLION)
            if route == "direct":
                yield from _first_build(world)
            yield from _flatness(route, world)


def _first_build(world):
    first_call = ("messages", "show", "large", 1)

    def build():
        shutil.rmtree(world.store / "state", ignore_errors=True)
        world.run(*first_call)

    def bare_loop():
        transcript = world.channels / "large.jsonl"
        world.spawn(world.programs / "python", "-c", _BARE_LOOP, transcript).finish()

    times = medians({"build": build, "loop": bare_loop}, 3)
    yield ratio("First index build, to a bare decoding loop", times["build"], times["loop"], 1.5)
    shutil.rmtree(world.store / "state")
    yield Figure("Peak memory of that build", peak_mib(world, *first_call), " MiB", 32)


def _calls(world, channel, count):
    exchange = Exchange(world, channel)
    middle = count // 2 | 1
    return {
        "send": exchange.send,
        "recv": exchange.recv,
        "send --ack": lambda: world.run("send", channel, "--as", "b", "--ack", middle, "-m", "Ok"),
        "messages log": lambda: world.run("messages", "log", channel),
        "messages show": lambda: world.run("messages", "show", channel, middle),
        "members list": lambda: world.run("members", "list", channel),
    }


def _flatness(route, world):
    small, large = _calls(world, "small", 10), _calls(world, "large", MILLION)
    large["messages show"]()  # Builds the index.
    pairs = {(name, each is large): each[name] for name in small for each in (small, large)}
    times = medians(pairs, _ROUNDS)
    for name in small:
        label = f"`{name}`, {route}, at 1,000,000 to 10"
        yield ratio(label, times[name, True], times[name, False], 1.2)
    exchange = Exchange(world, "large")
    exchange.send()
    peaks = [
        peak_mib(world, *each) for each in (exchange.send_arguments(), exchange.recv_arguments())
    ]
    yield Figure(f"Peak memory of `send` or `recv`, {route}, at 1,000,000", max(peaks), " MiB", 20)
