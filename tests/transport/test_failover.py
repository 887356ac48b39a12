"""The daemon dies or hangs in the middle of things. Nothing is lost and nothing is doubled."""

import os
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from parley_client import Channel, trace
from parley_client.transport import router
from tests.daemon.wire import (
    Wire,
    at_first_append,
    await_waiters,
    request,
    send_request,
    start_altered_daemon,
    start_waiter,
)
from tests.store.local import Local, line, numbered
from tests.support import KILL, TIMEOUT, WINDOWS, json_lines, posix_only, until

pytestmark = [pytest.mark.real_processes, pytest.mark.slow]

SEND = ("send", "c", "--as", "a", "--to", "b", "-m", "x")
KILLED = 9 if WINDOWS else -9  # The exit code after `os.kill(pid, 9)`.


@pytest.mark.parametrize("how", ["kill", pytest.param("stop", marks=posix_only("SIGSTOP"))])
def test_a_wait_outlives_the_daemon(c, world, how):
    daemon = world.start_daemon()
    waiter = start_waiter(world)
    daemon.send_signal(KILL if how == "kill" else signal.SIGSTOP)
    assert world.send("a", "b", "x") == 1
    assert numbered(waiter.finish().json) == [(1, "x")]
    if how == "stop":
        daemon.send_signal(signal.SIGCONT)
        assert world.send("a", "b", "y", env={"PARLEY_DAEMON": "require"}) == 2
        assert world.stop_daemon() == 0
        assert c.log() == [(1, "x"), (2, "y")]


def test_a_direct_wait_returns_to_each_new_daemon(c, world, monkeypatch):
    steps = []
    monkeypatch.setattr(router, "_DIRECT_SPELL", 0.1)
    monkeypatch.setattr(trace, "listeners", [steps.append])
    with Channel("c", "b", home=world.store) as b, ThreadPoolExecutor() as pool:
        mail = pool.submit(b.wait, 0, timeout=TIMEOUT)
        until(lambda: "recv.wait: direct" in steps)
        world.start_daemon()
        await_waiters(world, 1)
        world.stop_daemon(KILL)
        world.start_daemon()
        await_waiters(world, 1)
        c.send("x")
        assert [each.text for each in mail.result()] == ["x"]


@posix_only("SIGSTOP")
def test_a_wait_on_a_stopped_daemon_still_times_out(c, world):
    world.start_daemon().send_signal(signal.SIGSTOP)
    world.run("recv", "c", "--as", "b", "--last-seen", 0, "--wait", "--timeout", 1, code=2)


@pytest.mark.parametrize("written", [False, True])
def test_killed_in_the_middle_of_a_send(c, world, written):
    start_altered_daemon(world, at_first_append("os.kill(os.getpid(), 9)", written=written))
    assert world.send("a", "b", "x", "--expect-new") == 1
    assert world.daemon.wait(TIMEOUT) == KILLED
    assert c.log() == [(1, "x")]


@pytest.mark.parametrize(
    ("command", "members"),
    [
        (("join", "c", "--as", "d", "--wake", "never"), "abd"),
        (("leave", "c", "--as", "b"), "a"),
        (("members", "remove", "c", "b", "--as", "a"), "a"),
    ],
    ids=["join", "leave", "remove"],
)
def test_killed_after_a_roster_change(c, world, command, members):
    start_altered_daemon(world, at_first_append("os.kill(os.getpid(), 9)", written=True))
    world.run(*command)
    assert world.daemon.wait(TIMEOUT) == KILLED
    assert list(c.members()) == list(members)
    assert len(c.roster.read_bytes().splitlines()) == 3


IMPATIENT = """
import parley_client.store.channel as c; c.WRITER_TIMEOUT = 1
from parley_client.__main__ import main
raise SystemExit(main())
"""


@posix_only("SIGSTOP")
def test_stopped_while_holding_the_lock(c, world):
    Local(world, "a", name="other")
    stop = "signal.raise_signal(signal.SIGSTOP)"
    start_altered_daemon(world, at_first_append(stop, written=False))
    sender = world.spawn(sys.executable, "-c", IMPATIENT, *SEND)
    os.waitpid(world.daemon.pid, os.WUNTRACED)
    assert world.send("a", "b", "y", channel="other") == 1
    assert world.recv("b") == []
    refusal = sender.finish(1)
    assert (refusal.out, c.log()) == ("", [])
    key = re.search(r"--id (\S+)", refusal.err)[1]
    world.daemon.send_signal(signal.SIGCONT)
    assert world.send("a", "b", "x", "--id", key) == 1
    assert world.stop_daemon() == 0
    assert c.log() == [(1, "x")]


def test_the_daemon_does_not_write_past_a_held_lock(c, world):
    start_altered_daemon(world, "import parley_client.store.channel as c; c.WRITER_TIMEOUT = 0.1")
    with c.locked():
        error = world.refusal(*SEND, "--id", "k", env={"PARLEY_DAEMON": "require"})
    assert (error["code"], c.log()) == ("busy", [])
    assert "--id k" in error["error"]


def test_a_held_lock_delays_no_other_channel(c, world):
    Local(world, "a", name="other")
    start_altered_daemon(world, "import parley_client.store.channel as c; c.WRITER_TIMEOUT = 600")
    with c.locked():
        stuck = [Wire(world) for _ in range(60)]  # More than trio's default number of threads.
        for n, wire in enumerate(stuck):
            wire.write(send_request(f"m{n}"))
        with Wire(world) as wire:
            assert wire.ask(send_request("y", channel="other"))["result"]["seq"] == 1
    told = []
    for n, wire in enumerate(stuck):
        with wire:
            told.append((wire.read()["result"]["seq"], f"m{n}"))
    assert c.log() == sorted(told)


def test_a_session_whose_roles_wait_for_a_lock_delays_no_other_session(c, world):
    start_altered_daemon(world, "import parley_client.store.channel as c; c.WRITER_TIMEOUT = 600")

    def register(sid):
        process = {"wake": "claude", "key": "1-1", "pid": os.getpid(), "follow": True}
        return request("session.register", sid=sid, session=sid, **process)

    with Wire(world) as stuck, Wire(world) as wire:
        stuck.ask(register("old"))
        stuck.ask(request("join", channel="c", role="r", sid="old", wake="claude"))
        with c.locked():
            stuck.write(register("new"))
            until((world.store / "sessions/new.json").exists)
            assert wire.ask(request("inbox", sid="a"))["result"]["roles"][0]["role"] == "a"
            other = request("session.register", sid="s", wake="pi", session="s", key="s")
            assert wire.ask(other)["result"] == []
        assert stuck.read()["result"] == ["c"]


SENDER = """
import itertools, json, os, sys, time
from parley_client import trace
from parley_client.operations.sending import send
from parley_client.store.home import Store
from parley_client.transport.router import Router

steps = set()
trace.listeners.append(steps.add)
router = Router(Store())
for n in itertools.count():
    text = f"{sys.argv[1]}-{n}"
    sent = router.call(send, channel="c", role="a", sid="a", id=text, text=text, to=["b"])
    print(json.dumps([sent["seq"], text]), flush=True)
    if os.path.exists("stop"):
        break
    time.sleep(0.02)
print(steps, file=sys.stderr)
"""


@pytest.mark.faults
def test_eight_senders_and_a_lock_free_writer_while_the_daemon_is_killed(c, world):
    senders = []
    for n, route in enumerate(["auto"] * 5 + ["never"] * 3):
        with (world.home / f"told{n}").open("wb") as out:
            options = {"env": {"PARLEY_DAEMON": route}, "stdout": out}
            senders.append(world.spawn(sys.executable, "-c", SENDER, n, **options))
    foreign = []

    def progress():
        goals = {path: path.stat().st_size + 100 for path in world.home.glob("told*")}

        def reached():
            foreign.append(f"foreign-{len(foreign)}")
            c.append(line(foreign[-1]))
            assert all(each.process.poll() is None for each in senders)
            return all(path.stat().st_size > size for path, size in goals.items())

        until(reached, "every sender to get further")

    for how in (KILL, signal.SIGTERM, KILL):
        world.start_daemon()
        progress()
        world.stop_daemon(how)
    progress()
    (world.home / "stop").touch()
    steps = [sender.finish().err for sender in senders]
    assert any("through the daemon" in each and "direct" in each for each in steps)
    files = world.home.glob("told*")
    told = [tuple(each) for path in files for each in json_lines(path.read_text())]
    stored = c.log()
    assert [seq for seq, _ in stored] == list(range(1, len(told) + len(foreign) + 1))
    assert [each for each in stored if not each[1].startswith("foreign")] == sorted(told)
    assert [text for _, text in stored if text.startswith("foreign")] == foreign
