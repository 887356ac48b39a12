"""`send` and `recv` on a channel whose members have come and gone, against a new channel.

Role a is a Claude Code session, and b is never woken. Each sends to the other, who reads just that
message, and the figure is the worse of the two. A third member can be woken but has read nothing,
so that every send also looks at the whole history on its behalf. That history is written straight
to the files, and the caches are saved before the 40 timed rounds.
"""

import json
import uuid
from functools import partial

from tests.bench.calls import peak_mib
from tests.bench.measuring import ROUTES, Figure, medians, ratio, world_on
from tests.wake.agents import Claude

_ROUNDS = 40
_CLEARS = 4000
_JOINS = 10_000
_TIME = "2026-01-01T12:00:00.0000000+00:00"


def measure(directory, programs):
    for route in ROUTES:
        with world_on(route, directory, programs) as world:
            agent = Claude(world, str(uuid.uuid4()))
            new = _Pair(world, agent, "new")
            for history, write in (("4,000 `/clear`s", _clears), ("10,000 joins", _joins)):
                channel = write.__name__.strip("_")
                world.join("b", channel=channel)
                write(world, channel, agent.sid)
                yield from _compare(f"{route}, after {history}", _Pair(world, agent, channel), new)


def _append(path, records):
    with path.open("a") as file:
        file.writelines(json.dumps({"ts": _TIME} | each) + "\n" for each in records)


def _clears(world, channel, sid):
    """Under each of its ids, a broadcast a message."""
    sids = [str(uuid.uuid4()) for _ in range(_CLEARS)]
    claims = [{"role": "a", "sid": each, "wake": "claude"} for each in (*sids, sid)]
    for claim, previous in zip(claims[1:], sids, strict=True):
        claim["previousSid"] = previous
    _append(world.channels / f"{channel}.roster.jsonl", claims)
    messages = ({"from": "a", "sid": each, "text": "Done.", "broadcast": True} for each in sids)
    _append(world.channels / f"{channel}.jsonl", messages)


def _joins(world, channel, _):
    """Each role joined, read and left."""
    events = []
    positions = world.store / f"state/{channel}.positions"
    table = json.loads(positions.read_text())
    for number in range(_JOINS):
        role, sid = f"worker{number}", str(uuid.uuid4())
        removal = {"kind": "remove", "byRole": role, "bySid": sid}
        events += {"role": role, "sid": sid, "wake": "never"}, {"role": role, "sid": sid} | removal
        table["roles"][role] = table["roles"]["b"] | {"since": _TIME}
        (world.channels / f"{channel}.{sid}.cursor").write_text("0")
    _append(world.channels / f"{channel}.roster.jsonl", events)
    positions.write_text(json.dumps(table))


class _Pair:
    def __init__(self, world, agent, channel):
        self.world, self.channel, self.seq = world, channel, 0
        self.env = {"a": agent.env, "b": None}
        world.join("b", channel=channel)
        agent.join("a", channel=channel)
        Claude(world, f"{channel}-idle").join("c", channel=channel)
        self.seq = int(world.run("send", channel, "--as", "b", "--broadcast", "-m", "Hello.").out)
        for role in "ab":
            world.recv(role, channel=channel, env=self.env[role])

    def arguments(self, command, role):
        if command == "recv":
            return ["recv", self.channel, "--as", role, "--last-seen", self.seq - 1]
        to = "b" if role == "a" else "a"
        return ["send", self.channel, "--as", role, "--to", to, "-m", "The tests pass."]

    def run(self, command, role):
        out = self.world.run(*self.arguments(command, role), env=self.env[role]).out
        if command == "send":
            self.seq = int(out)
        else:
            assert f"#{self.seq} " in out


def _compare(label, old, new):
    steps = [("send", "a"), ("recv", "b"), ("send", "b"), ("recv", "a")]
    actions = {(pair, *step): partial(pair.run, *step) for step in steps for pair in (old, new)}
    times = medians(actions, _ROUNDS)
    for command in ("send", "recv"):
        name = f"`{command}`, {label}, to a new channel"
        both = [ratio(name, times[old, command, r], times[new, command, r], 1.5) for r in "ab"]
        yield max(both, key=lambda figure: figure.value)
    peaks = [peak_mib(old.world, *old.arguments(c, role), env=old.env[role]) for c, role in steps]
    yield Figure(f"Peak memory of either, {label}", max(peaks), " MiB", 20)
