"""From the start of a send until a blocked receiver holds the message, against hcom."""

import json
import random
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

from parley_client import Channel
from tests.bench import floor
from tests.bench.hcom import Hcom, measure_offline
from tests.bench.measuring import ROUTES, ratio, seconds, world_on
from tests.support import TIMEOUT

_ROUNDS = 50
# Long enough for a receiver to block. It varies, so that no send keeps step with a poll.
_PAUSE = (0.15, 0.3)

# Its clock is the machine's, so the time that it prints compares with ours.
_RECEIVER = """
import itertools, time
from parley_client import Channel
channel = Channel("library", "b")
for seq in itertools.count():
    [message] = channel.wait(seq)
    print(time.perf_counter(), message.text, flush=True)
"""


def measure(directory, programs):
    for route, took in measure_offline(__name__, directory, programs).items():
        for face, most in (("library", 0.25), ("MCP", None)):
            name = f"Send to a blocked receiver, {face}, {route}, to hcom"
            figure = ratio(name, took[face], took["listen 1"], most)
            figure.detail += f" ({took['listen 60'] * 1000:.1f} ms with one long `listen`)"
            yield figure
    name = "The minimal server's round trip after the same pause, to hcom"
    yield ratio(name, took["floor"], took["listen 1"], None)


def _library(world):
    world.join("a", "b", channel="library")
    a = Channel("library", "a", home=world.store)
    b = world.spawn(world.programs / "python", "-c", _RECEIVER).process

    def receive():
        held, text = b.stdout.readline().decode().split(maxsplit=1)
        return text, float(held)

    return lambda text: a.send(text, to="b"), receive


def _now_held(received):
    return received, time.perf_counter()


def _mcp(world):
    a, b = (_mcp_server(world, role) for role in "ab")
    seen = count()
    return (
        lambda text: a("send", text=text, to=["b"]),
        lambda: _now_held(b("recv", last_seen=next(seen), wait=30)),
    )


def _mcp_server(world, role):
    """Returns the function that calls one of its tools."""
    server = world.start("integrations", "mcp", stdin=subprocess.PIPE, env={"PARLEY_ID": role})
    process, ids = server.process, count(1)

    def write(**frame):
        process.stdin.write(json.dumps({"jsonrpc": "2.0", **frame}).encode() + b"\n")
        process.stdin.flush()

    def ask(method, **params):
        write(id=next(ids), method=method, params=params)
        result = json.loads(process.stdout.readline())["result"]
        assert not result.get("isError"), result
        return json.dumps(result)

    def call(tool, **arguments):
        return ask("tools/call", name=tool, arguments={"channel": "mcp", "role": role, **arguments})

    client = {"name": "benchmark", "version": "1"}
    ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
    write(method="notifications/initialized")
    world.run("join", "mcp", "--as", role, "--wake", "never")
    return call


def _hcom(world, program, timeout):
    hcom = Hcom(world, program)
    return hcom.send, lambda: _now_held(hcom.receive(timeout, "Round"))


def _latency(pool, send, receive, text):
    held = pool.submit(receive)
    time.sleep(random.uniform(*_PAUSE))
    start = time.perf_counter()
    send(text)
    received, end = held.result(TIMEOUT)
    assert text in received, received
    return end - start


def _after_a_pause(action):
    time.sleep(random.uniform(*_PAUSE))
    return seconds(action)


def _medians(route, directory, programs, hcom):
    with (
        ThreadPoolExecutor(1) as pool,
        world_on(route, directory, programs) as world,
        world_on("direct", directory / f"{route}-brief", programs) as brief,
        world_on("direct", directory / f"{route}-long", programs) as long,
        floor.client(world) as least,
    ):
        ways = {
            "library": _library(world),
            "MCP": _mcp(world),
            "listen 1": _hcom(brief, hcom, 1),
            "listen 60": _hcom(long, hcom, 60),
        }
        # They take turns, so a busy moment slows them all alike.
        rounds = [
            {name: _latency(pool, *way, f"Round {number}.") for name, way in ways.items()}
            | {"floor": _after_a_pause(least)}
            for number in range(_ROUNDS)
        ]
    return {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}


if __name__ == "__main__":
    print(json.dumps({route: _medians(route, *map(Path, sys.argv[1:])) for route in ROUTES}))
