"""Waking among crowds: of roles on one channel, of busy channels, and of ended sessions."""

import json
import os
import shutil
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from parley_client.store import records, sessions
from parley_client.store.home import Store
from tests.bench.measuring import ROUTES, Figure, cpu_share, ratio, world_on
from tests.daemon.wire import Wire, request
from tests.store.local import Local
from tests.wake.agents import Claude

_FEW_ROLES, _MANY_ROLES = 100, 1000
_BROADCASTS = 5
_BUSY_CHANNELS = 5000
_ENDED_SESSIONS = 500
_TIMEOUT = 600


def measure(directory, programs):
    for route in ROUTES:
        with world_on(route, directory / "broadcast", programs) as world:
            yield from _broadcast(world, route)
    with world_on("direct", directory / "busy", programs) as world:
        yield from _start(world)
    with world_on("direct", directory / "ended", programs) as world:
        _mail_for_ended_sessions(world, _ENDED_SESSIONS)
        world.start_daemon()
        _await_notices(world, _ENDED_SESSIONS)
        [share] = cpu_share(world.daemon.pid)
        name = "Idle daemon, 500 channels of mail for ended sessions"
        yield Figure(name, share, "% of a core", 1)


def _claim(world, channel, role, sid, endpoint):
    """As a join does, but a thousand of those would take a minute."""
    event = {"ts": records.timestamp(), "role": role, "sid": sid, "wake": endpoint.wake}
    with (world.channels / f"{channel}.roster.jsonl").open("a") as roster:
        print(json.dumps(event), file=roster)
    sessions.write(Store(str(world.store)), sid, endpoint._replace(session=sid))


def _broadcast(world, route):
    agent = Claude(world, "s")
    agent.inbox._socket.listen(_MANY_ROLES)  # It stands for the inboxes of all.
    agent.join("b", channel="first")
    endpoint = sessions.read(Store(str(world.store)), "s")
    times, refused = {_FEW_ROLES: [], _MANY_ROLES: []}, 0
    for number in range(_BROADCASTS):
        for count, taken in times.items():
            channel = f"c{count}-{number}"
            world.join("a", "other", channel=channel)
            for each in range(count):
                _claim(world, channel, f"r{each}", f"s{each}", endpoint)
            start = time.perf_counter()
            sending = world.start("send", channel, "--as", "a", "--broadcast", "-m", "Go.")
            with ThreadPoolExecutor() as pool:
                pool.submit(sending.finish)
                agent.text()
                other = pool.submit(_is_refused, world, channel)
                for _ in range(count - 1):
                    agent.text()
                taken.append(time.perf_counter() - start)
                refused += other.result()
    few, many = map(statistics.median, times.values())
    yield ratio(f"A broadcast to 1,000 wakeable roles, to 100, {route}", many, few, 12)
    yield Figure(f"Other senders refused meanwhile, {route}", refused, "", 0)


def _is_refused(world, channel):
    arguments = ("send", channel, "--as", "other", "--to", "a", "-m", "Meanwhile.")
    return world.run(*arguments, code=None).code != 0


def _mail_for_ended_sessions(world, count):
    Local(world, "a", name="c0").send("Unread.", to="b")
    files = list(world.store.glob("*/c0.*"))
    for number in range(1, count):
        for path in files:
            shutil.copy(path, path.with_name(path.name.replace("c0", f"c{number}")))
    for number in range(count):
        address = str(world.runtime / f"cc-socks/{number}.sock")
        endpoint = sessions.Endpoint("claude", "", f"pid{number}", address, number, time.time())
        _claim(world, f"c{number}", "b", f"s{number}", endpoint)
    os.sync()


def _await_notices(world, count, meanwhile=lambda: None):
    deadline = time.monotonic() + _TIMEOUT
    while len(list(world.store.glob("state/*.notices"))) < count:
        assert time.monotonic() < deadline and world.daemon.poll() is None
        meanwhile()
        time.sleep(0.2)


def _start(world):
    _mail_for_ended_sessions(world, _BUSY_CHANNELS)
    daemon = psutil.Process(world.start_daemon().pid)
    threads, answers = [], []

    def ask():
        start = time.perf_counter()
        assert wire.ask(request("members.list", channel="c0"))["result"]
        answers.append(time.perf_counter() - start)
        threads.append(daemon.num_threads())

    with Wire(world) as wire:
        _await_notices(world, _BUSY_CHANNELS, ask)
    with open(f"/proc/{daemon.pid}/status") as status:
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    name = "Daemon start, 5,000 channels written today"
    work = f"{sum(daemon.cpu_times()[:2]):.1f} s of processor time in all"
    yield Figure(f"{name}: threads", max(threads), "", 70, work)
    yield Figure(f"{name}: peak memory", peak / 1024, " MiB", 60)
    # After a second, a client takes the daemon for hung.
    yield Figure(f"{name}: slowest answer", max(answers), " s", 1, f"of {len(answers)}")
