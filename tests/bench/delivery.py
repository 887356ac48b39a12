"""From the start of a send until a blocked receiver holds the message.

The receiver is another process, and is already blocked. There are 50 rounds, with a pause before
each. Parley's time includes the fsync and recording what was shown. The direct route is held
against hcom: a whole `hcom send` process until `hcom listen 1 --json`, run in a loop, prints the
line. The daemon is held against `relay`, which no server on trio could beat.
"""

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
from tests.bench import relay
from tests.bench.hcom import Hcom, measure_offline
from tests.bench.measuring import ROUTES, ratio, world_on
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
        for face, most in (("library", 0.25 if route == "direct" else None), ("MCP", None)):
            name = f"Send to a blocked receiver, {face}, {route}, to hcom"
            figure = ratio(name, took[face], took["listen 1"], most)
            figure.detail += f" ({took['listen 60'] * 1000:.1f} ms with one long `listen`)"
            yield figure
        if route == "daemon":
            name = "Send to a blocked receiver, library, daemon, to the minimal relay"
            yield ratio(name, took["library"], took["relay"], 1.75)


def _library(world):
    world.join("a", "b", channel="library")
    a = Channel("library", "a", home=world.store)
    b = world.spawn(world.programs / "python", "-c", _RECEIVER).process
    return lambda text: a.send(text, to="b"), lambda: _printed_by(b)


def _printed_by(receiver):
    held, text = receiver.stdout.readline().decode().split(maxsplit=1)
    return text, float(held)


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


def _medians(route, directory, programs, hcom):
    with (
        ThreadPoolExecutor(1) as pool,
        world_on(route, directory, programs) as world,
        world_on("direct", directory / f"{route}-brief", programs) as brief,
        world_on("direct", directory / f"{route}-long", programs) as long,
        relay.clients(world) as (send_to_relay, receiver),
    ):
        ways = {
            "library": _library(world),
            "relay": (send_to_relay, lambda: _printed_by(receiver)),
            "MCP": _mcp(world),
            "listen 1": _hcom(brief, hcom, 1),
            "listen 60": _hcom(long, hcom, 60),
        }
        # They take turns, so a busy moment slows them all alike.
        rounds = [
            {name: _latency(pool, *way, f"Round {number}.") for name, way in ways.items()}
            for number in range(_ROUNDS)
        ]
    return {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}


if __name__ == "__main__":
    print(json.dumps({route: _medians(route, *map(Path, sys.argv[1:])) for route in ROUTES}))
