"""Sending, against hcom: one command, and sixteen senders at once.

The sixteen are processes on one channel for 3 s, over 3 rounds. Parley's use the library, and each
send is fsynced before it is confirmed. hcom's are shell loops of `hcom send`.
"""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from parley_client import Channel
from tests.bench.hcom import Hcom, measure_offline
from tests.bench.measuring import ROUTES, Exchange, Figure, medians, ratio, world_on

_SENDERS = [f"sen{letter}" for letter in "abcdefghijklmnop"]
_SECONDS = 3
_ROUNDS = 3

# Each says that it is ready, starts when its stdin closes, and prints how many it got confirmed.
_LIBRARY = f"""
import sys, time
from parley_client import Channel
with Channel(sys.argv[1], sys.argv[2]) as channel:
    channel.join()
    print(flush=True)
    sys.stdin.read()
    count, end = 0, time.monotonic() + {_SECONDS}
    while time.monotonic() < end:
        channel.send("The tests pass.", to="bobo")
        count += 1
print(count)
"""
_HCOM = f"""
echo; read -r
count=0 end=$((${{EPOCHREALTIME/./}} + {_SECONDS}000000))
while ((${{EPOCHREALTIME/./}} < end)); do
  "$0" send @bobo --name "$1" -- "The tests pass." >/dev/null && ((++count))
done
echo $count
"""


def measure(directory, programs):
    for route, found in measure_offline(__name__, directory, programs).items():
        ours, theirs = found["rates"]
        detail = f"{ours:.0f} against {theirs:.0f} messages a second"
        name = f"Rate of 16 library senders, {route}, to 16 of hcom"
        yield Figure(name, ours / theirs, "×", None, detail, least=5)
        yield ratio(f"One `send` command, {route}, to one `hcom send`", *found["command"], None)


def _together(world, commands):
    """How many were sent, and at what rate."""
    senders = [world.spawn(*command, stdin=subprocess.PIPE).process for command in commands]
    for sender in senders:
        assert sender.stdout.readline() == b"\n", sender.stderr.read()
    start = time.perf_counter()
    for sender in senders:
        sender.stdin.close()
    count = sum(int(sender.stdout.readline()) for sender in senders)
    return count, count / (time.perf_counter() - start)


def _compare(route, directory, programs, program):
    with (
        world_on(route, directory, programs) as world,
        world_on("direct", directory / f"{route}-hcom", programs) as other,
    ):
        hcom = Hcom(other, program, ["alice", *_SENDERS])
        world.join("a", "b")
        commands = {"ours": Exchange(world, "c").send, "hcom": lambda: hcom.send("The tests pass.")}
        command = list(medians(commands, 40).values())
        ours, theirs = [], []
        for channel in map(str, range(_ROUNDS)):
            library = [(programs / "python", "-c", _LIBRARY, channel, name) for name in _SENDERS]
            count, rate = _together(world, library)
            with Channel(channel, "bobo", home=world.store) as reader:
                assert reader.log(limit=1)[0].seq == count
            ours.append(rate)
            loops = [("bash", "-c", _HCOM, program, name) for name in _SENDERS]
            theirs.append(_together(other, loops)[1])
    return {"command": command, "rates": [statistics.median(ours), statistics.median(theirs)]}


if __name__ == "__main__":
    print(json.dumps({route: _compare(route, *map(Path, sys.argv[1:])) for route in ROUTES}))
