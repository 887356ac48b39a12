"""The daemon: what it adds to a send, and what a crowd of waiters or of old channels costs it.

A library send takes turns with the minimal server in `floor` for 3,000 rounds, then in runs of 100.
The 500 waiters are threads of one process, each with its own connection. The old channels each hold
unread mail from 90 days ago. A start lasts until the daemon answers a call.
"""

import os
import shutil
import statistics
import time
from contextlib import suppress

from parley_client import Channel
from parley_client.operations import membership
from tests.bench import floor
from tests.bench.measuring import Figure, cpu_share, medians, ratio, world_on
from tests.bench.waking import Waking
from tests.daemon.wire import Wire, await_waiters, request
from tests.store.local import Local
from tests.support import TIMEOUT

_SENDS = 3000
_CHANNELS, _ROLES = 100, 5
_OLD_CHANNELS = 5000
_OLD = 90 * 86400

_WAITERS = f"""
import resource
from concurrent.futures import ThreadPoolExecutor
from parley_client import Channel
resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
def wait(number):
    with Channel(f"c{{number // {_ROLES}}}", f"r{{number % {_ROLES}}}") as channel:
        channel.join()
        return len(channel.wait(0))
with ThreadPoolExecutor({_CHANNELS * _ROLES}) as pool:
    print(sum(pool.map(wait, range({_CHANNELS * _ROLES}))))
"""


def measure(directory, programs):
    yield from _round_trip(directory / "send", programs)
    yield from _crowd(directory / "crowd", programs)
    yield from _old_channels(directory, programs)


def _round_trip(directory, programs):
    with (
        world_on("daemon", directory, programs) as world,
        Channel("c", "a", home=world.store) as a,
        floor.client(world) as least,
    ):
        a.join()
        actions = {"ours": lambda: a.send("The tests pass.", to="b"), "floor": least}
        took = medians(actions, _SENDS)
        yield ratio("Library send, daemon, to the minimal server", took["ours"], took["floor"], 2)
        bursts = medians({k: lambda v=v: [v() for _ in range(100)] for k, v in actions.items()}, 30)
        yield ratio("The same, 100 in a row", bursts["ours"], bursts["floor"], None)


def _crowd(directory, programs):
    with world_on("daemon", directory, programs) as world:
        count = _CHANNELS * _ROLES
        waiters = world.spawn(programs / "python", "-c", _WAITERS, env={"PARLEY_DAEMON": "auto"})
        await_waiters(world, count)
        daemon, clients = cpu_share(world.daemon.pid, waiters.process.pid)
        await_waiters(world, count)
        for number in range(_CHANNELS):
            with Channel(f"c{number}", "lead", home=world.store) as lead:
                lead.join()
                lead.send("Go.", broadcast=True)
        assert int(waiters.finish().out) == count
        name = "500 idle waiters on 100 channels"
        yield Figure(f"{name}, in the daemon", daemon, "% of a core", 1)
        yield Figure(f"{name}, in the waiters together", clients, "% of a core", None)
        with open(f"/proc/{world.daemon.pid}/status") as status:
            peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
        yield Figure("Peak memory of that daemon, once all are woken", peak / 1024, " MiB", 60)


def _old_channels(directory, programs):
    with (
        world_on("daemon", directory / "old", programs) as old,
        world_on("daemon", directory / "new", programs) as new,
    ):
        _age(old)
        starts = [[_restart(world) for world in (old, new)] for _ in range(15)]
        yield ratio("Daemon start, 5,000 old channels to none", *_medians(starts), 2)
        wakings = Waking(old), Waking(new)
        wakes = [[waking.time_one() for waking in wakings] for _ in range(100)]
        yield ratio("A wake, 5,000 old channels to none", *_medians(wakes), 2)


def _medians(rounds):
    return map(statistics.median, zip(*rounds, strict=True))


def _age(world):
    """Each has unread mail for a role that could be woken."""
    world.stop_daemon()
    model = Local(world, "a", "b", name="old")
    model.do(membership.join, role="c", sid="c", wake="codex")
    model.send("Read.")
    model.recv()
    model.send("Unread.", to="c")
    then = time.time() - _OLD
    for path in list(world.store.glob("*/old.*")):
        os.utime(path, (then, then))
        for number in range(1, _OLD_CHANNELS):
            shutil.copy2(path, path.with_name(path.name.replace("old", f"old{number}")))
    os.sync()
    world.start_daemon()


def _restart(world):
    """Seconds from starting the daemon until it has answered a call."""
    world.stop_daemon()
    start = time.perf_counter()
    world.daemon = world.spawn(world.programs / "parleyd").process
    while time.perf_counter() < start + TIMEOUT:
        with suppress(OSError), Wire(world) as wire:
            assert wire.ask(request("daemon.status"))["result"]
            return time.perf_counter() - start
        time.sleep(0.002)
    raise TimeoutError("the daemon did not start")
