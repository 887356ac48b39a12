"""What the parts of the benchmark share.

Times are for whole processes unless a part says otherwise, and each ratio is one of medians.
"""

import json
import statistics
import time
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

from tests.support import World, until

ROUTES = ("direct", "daemon")
MILLION = 1_000_000
_SETTLE = 3
_WINDOW = 20


@dataclass
class Figure:
    name: str
    value: float
    unit: str
    most: float | None  # None: reported, with no target.
    detail: str = ""
    least: float | None = None

    @property
    def missed(self):
        if self.least is not None:
            return self.value < self.least
        return self.most is not None and self.value > self.most

    def row(self):
        value = f"{self.value:.2f}{self.unit}{' **missed**' if self.missed else ''}"
        target = "none" if self.most is None else f"≤ {self.most:g}{self.unit}"
        if self.least is not None:
            target = f"≥ {self.least:g}{self.unit}"
        return f"| {self.name} | {value} | {target} | {self.detail} |"


def ratio(name, seconds, base_seconds, most):
    digits = 2 if base_seconds < 0.002 else 1
    detail = f"{seconds * 1000:.{digits}f} ms against {base_seconds * 1000:.{digits}f} ms"
    return Figure(name, seconds / base_seconds, "×", most, detail)


@contextmanager
def world_on(route, directory, programs):
    world = World(directory / route, programs)
    try:
        if route == "daemon":
            world.start_daemon()
        world.env["PARLEY_DAEMON"] = "require" if route == "daemon" else "auto"
        yield world
    finally:
        world.close()


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def medians(actions, rounds):
    """Each action's median time. They take turns, so a busy moment slows them all alike."""
    times = {name: [] for name in actions}
    for _ in range(rounds):
        for name, action in actions.items():
            times[name].append(seconds(action))
    return {name: statistics.median(values) for name, values in times.items()}


def await_rest(pid):
    """A daemon goes once through each channel that is new to it, which can take seconds."""
    process = psutil.Process(pid)
    until(lambda: process.cpu_percent(interval=1) < 10, "the daemon's rest")


def cpu_share(*pids):
    """The percentage of a core that each process uses, once it has settled."""

    def used():
        return [sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids]

    time.sleep(_SETTLE)
    before = used()
    time.sleep(_WINDOW)
    return [(end - start) / _WINDOW * 100 for start, end in zip(before, used(), strict=True)]


def fill(world, channel, count):
    """A channel of `count` messages in Parley's format; the odd ones are from a to b."""
    world.join("a", "b", channel=channel)
    with (world.channels / f"{channel}.jsonl").open("w") as transcript:
        for seq in range(1, count + 1):
            sender, to = "ab" if seq % 2 else "ba"
            record = {
                "ts": "2026-01-01T12:00:00.0000000+00:00",
                "from": sender,
                "sid": sender,
                "text": f"Step {seq} is done, and the tests pass on my branch.",
                "to": [to],
                "seq": seq,
                "id": f"{seq * 0x9E3779B97F4A7C15 % 2**64:016x}",
            }
            transcript.write(json.dumps(record, separators=(",", ":")) + "\n")


class Exchange:
    """a sends, and b reads just that message, as agents do."""

    def __init__(self, world, channel, reader_env=None):
        self.reader_env = reader_env
        self.world = world
        self.channel = channel
        self.seq = 0

    def send_arguments(self):
        return ["send", self.channel, "--as", "a", "--to", "b", "-m", "The tests pass."]

    def recv_arguments(self):
        return ["recv", self.channel, "--as", "b", "--last-seen", self.seq - 1]

    def send(self):
        self.seq = int(self.world.run(*self.send_arguments()).out)

    def recv(self):
        assert f"#{self.seq} " in self.world.run(*self.recv_arguments(), env=self.reader_env).out
