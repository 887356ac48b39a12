"""The same calls at a million messages as at ten, and the one-time cost of indexing them.

The messages are 190 bytes each, between two roles, and `--ack` and `show` name one in the middle.
The first call on a transcript that Parley did not write builds the index. That is timed 3 times,
against a loop that calls `json.loads` on each line. The other figures follow it, over 40 rounds.

`tasks` and `status` are also timed where all messages but the last ten are tasks and their ends.
`send` and `recv` are also timed with 1,000 tasks that are not done, against one.
"""

import json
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
            yield from _with_done_tasks(route, world)
            yield from _with_open_tasks(route, world)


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
        **_overviews(world, channel),
    }


def _overviews(world, channel):
    return {name: lambda name=name: world.run(name, channel) for name in ("tasks", "status")}


def _compare(small, large, setting):
    pairs = {(name, each is large): each[name] for name in small for each in (small, large)}
    times = medians(pairs, _ROUNDS)
    for name in small:
        yield ratio(f"`{name}`, {setting}", times[name, True], times[name, False], 1.2)


def _fill_with_tasks(world, channel, done, undone):
    """a gives each task to b."""
    world.join("a", "b", channel=channel)
    with (world.channels / f"{channel}.jsonl").open("w") as transcript:
        for seq in range(1, 2 * done + undone + 1):
            is_end = seq <= 2 * done and not seq % 2
            sender, to = "ba" if is_end else "ab"
            record = {"ts": "2026-01-01T12:00:00.0000000+00:00", "from": sender, "sid": sender}
            record["task"] = {"event": "done", "of": seq - 1} if is_end else {"event": "new"}
            record |= {"text": f"Step {seq}.", "to": [to], "seq": seq, "id": f"{seq:016x}"}
            transcript.write(json.dumps(record, separators=(",", ":")) + "\n")
    # Also builds the index and the table, which can take longer than a call waits for the daemon.
    listed = world.run("tasks", channel, "--json", env={"PARLEY_DAEMON": "never"})
    assert len(listed.json) == undone


def _with_done_tasks(route, world):
    _fill_with_tasks(world, "none-done", 0, 10)
    _fill_with_tasks(world, "many-done", MILLION // 2 - 5, 10)
    small, large = _overviews(world, "none-done"), _overviews(world, "many-done")
    yield from _compare(small, large, f"{route}, at 1,000,000 of done tasks to 10")


def _with_open_tasks(route, world):
    def calls(channel, count):
        _fill_with_tasks(world, channel, 0, count)
        exchange = Exchange(world, channel)
        last_task = ("recv", channel, "--as", "b", "--last-seen", count - 1, "--limit", 1)
        return {
            "send": exchange.send,
            "recv": exchange.recv,
            "recv --limit 1": lambda: world.run(*last_task),
        }

    setting = f"{route}, with 1,000 open tasks to 1"
    yield from _compare(calls("one-open", 1), calls("many-open", 1000), setting)


def _flatness(route, world):
    small, large = _calls(world, "small", 10), _calls(world, "large", MILLION)
    large["messages show"]()  # Builds the index.
    yield from _compare(small, large, f"{route}, at 1,000,000 to 10")
    exchange = Exchange(world, "large")
    exchange.send()
    peaks = [
        peak_mib(world, *each) for each in (exchange.send_arguments(), exchange.recv_arguments())
    ]
    yield Figure(f"Peak memory of `send` or `recv`, {route}, at 1,000,000", max(peaks), " MiB", 20)
