"""How soon the daemon turns a sandboxed sender's append into a notice on a harness's socket.

A wake is timed from the start of a direct append, before its lock and fsync, until the notice is
read from a stand-in for Claude Code's inbox socket. The `send` that it is compared with is direct
and wakes nobody.
"""

import statistics
import time

from parley_client.operations import sending
from parley_client.store.channel import perform
from parley_client.store.home import Store
from tests.bench.measuring import Exchange, fill, ratio, seconds, world_on
from tests.wake.agents import Claude, await_settled, configure

_ROUNDS = 150


def measure(directory, programs):
    with world_on("daemon", directory, programs) as world:
        waking = Waking(world)
        # The send to compare with is the cheapest: direct, and with nobody to wake.
        world.env["PARLEY_DAEMON"] = "never"
        fill(world, "plain", 10)
        send = Exchange(world, "plain").send
        sends, wakes = zip(
            *((seconds(send), waking.time_one()) for _ in range(_ROUNDS)), strict=True
        )
        times = statistics.median(wakes), statistics.median(sends)
        yield ratio("Direct append to the harness's socket, to one `send`", *times, 0.25)


class Waking:
    def __init__(self, world):
        configure(world, limit=10 * _ROUNDS)
        world.join("a")
        self.world = world
        self.agent = Claude(world, "s1")
        self.b = self.agent.join("b")
        self.seq = 0

    def time_one(self):
        """From before the lock is taken, so the sender's write and fsync are counted too."""
        seq = self.seq = self.seq + 1
        params = {"channel": "c", "role": "a", "sid": "a", "id": str(seq), "text": "Hi."}
        store = Store(str(self.world.store))
        start = time.perf_counter()
        perform(sending.send, store, params | {"to": ["b"]})
        notice = self.agent.notice()
        took = time.perf_counter() - start
        assert notice == (seq, "b", 1)
        await_settled(self.world, "b", seq=seq)
        assert self.b.recv(seq - 1) == [seq]
        return took
