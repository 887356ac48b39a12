import os
import shutil
import signal
import socket
import sys
import time
from pathlib import Path

import psutil
import pytest

from parley_client import __version__
from parley_client.admin import daemon as control
from parley_client.store.home import Store
from tests.daemon.wire import (
    Wire,
    at_first_append,
    request,
    send_request,
    start_altered_daemon,
    start_waiter,
)
from tests.store.local import numbered
from tests.support import BIN, TIMEOUT, until


def test_start_status_stop(world):
    assert world.status()["running"] is False
    assert not world.store.exists()
    world.run("daemon", "stop")
    started = world.run("daemon", "start", "--json").json[0]
    assert (started["running"], started["version"]) == (True, __version__)
    assert Path(started["socket"]).is_socket()
    world.run("daemon", "start")
    assert world.status()["pid"] == started["pid"]
    world.run("daemon", "stop")
    assert world.status()["running"] is False
    assert not os.path.exists(started["socket"])
    assert (world.store / "daemon.lock").exists()


@pytest.mark.faults
def test_twenty_racing_starts_leave_one(world):
    starts = [world.start("daemon", "start", "--json") for _ in range(20)]
    pids = {start.finish().json[0]["pid"] for start in starts}
    processes = psutil.process_iter(["cmdline"])
    assert len(pids) == 1
    assert {p.pid for p in processes if str(world.store) in (p.info["cmdline"] or ())} == pids


def test_a_second_daemon_says_why_it_exits(world):
    first = world.start_daemon()
    second = world.spawn(BIN / "parleyd", env={"PARLEY_HOME": f"{world.store}/"}).finish(None)
    assert second.code != 0
    assert "already running" in second.err
    assert (world.status()["pid"], world.status()["problem"]) == (first.pid, None)


@pytest.mark.parametrize("name", ["", "daemon.lock", "channels"])
def test_it_exits_when_its_files_are_deleted(world, name):
    daemon = world.start_daemon()
    path = world.store / name
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert daemon.wait(TIMEOUT) == 0
    assert not path.exists()


def test_it_listens_again_when_a_cleaner_deletes_its_socket(world):
    daemon = world.start_daemon()
    world.env["PARLEY_DAEMON"] = "require"
    world.join("a", "b")
    waiter = world.start("recv", "c", "--as", "b", "--last-seen", 0, "--wait")
    until(lambda: world.status()["waiters"])
    shutil.rmtree(os.path.dirname(world.socket))
    until(lambda: daemon.poll() is not None or not world.status()["problem"])
    assert (world.status()["pid"], world.status()["waiters"]) == (daemon.pid, 1)
    world.send("a", "b", "Still there")
    assert "Still there" in waiter.finish().out
    assert world.stop_daemon() == 0 and not os.path.exists(world.socket)


def test_a_displaced_daemon_leaves_its_successor_alone(world):
    old = world.start_daemon()
    old.send_signal(signal.SIGSTOP)
    (world.store / "daemon.lock").unlink()
    new = world.start_daemon()
    old.send_signal(signal.SIGCONT)
    old.wait(TIMEOUT)
    assert (world.status()["pid"], world.status()["problem"]) == (new.pid, None)


def test_a_daemon_whose_record_was_deleted_can_be_stopped(world):
    daemon = world.start_daemon()
    (world.store / "daemon.json").unlink()
    world.run("daemon", "stop")
    assert daemon.wait(TIMEOUT) == 0


def test_stop_ends_a_stopped_daemon(world):
    daemon = world.start_daemon()
    daemon.send_signal(signal.SIGSTOP)
    world.run("daemon", "stop")
    assert daemon.wait(TIMEOUT) == 0


SLOW_HANDOVER = """
import sys, time
from parley_client.admin.service import process
from parleyd import upgrades

async def upgraded(*_):
    pass

def spawn(store, spawn=process.spawn):
    open("handing over", "w").close()
    while not os.path.exists("go on"):
        time.sleep(0.01)
    return spawn(store)

upgrades.wait_for_upgrade, process.spawn = upgraded, spawn
sys.argv[1:] = ["--manager", "self"]
from parleyd.main import main
raise SystemExit(main())
"""


def test_a_stop_between_a_daemon_and_its_successor_sticks(world, monkeypatch):
    old = world.spawn(sys.executable, "-c", "import os" + SLOW_HANDOVER)
    until((world.home / "handing over").exists)
    go_on, sleep = (world.home / "go on").touch, time.sleep
    # The handover goes on only once `stop` has looked and found nobody to ask.
    monkeypatch.setattr(time, "sleep", lambda seconds: go_on() or sleep(seconds))
    control.stop(Store(str(world.store)))
    go_on()
    old.finish(75)
    until(lambda: "serves" in world.run("daemon", "logs").out, "the successor")
    assert world.status()["running"] is False


def test_a_request_to_stop_is_answered(world):
    for _ in range(3):
        daemon = world.start_daemon()
        with Wire(world) as wire:
            assert wire.ask(request("daemon.stop"))["result"]["pid"] == daemon.pid
        assert daemon.wait(TIMEOUT) == 0


def test_sigterm_finishes_and_confirms_a_write_in_flight(c, world):
    record = str(world.store / "daemon.json")
    pause = f"os.kill(os.getpid(), 15)\n    while os.path.exists({record!r}): os.sched_yield()"
    start_altered_daemon(world, at_first_append(pause, written=False))
    with Wire(world) as wire:
        assert wire.ask(send_request("x"))["result"]["seq"] == 1
    assert world.daemon.wait(TIMEOUT) == 0
    assert c.log() == [(1, "x")]


def test_a_stop_does_not_wait_for_writes_that_have_not_begun(c, world):
    start_altered_daemon(world, "import parley_client.store.channel as c; c.WRITER_TIMEOUT = 600")
    daemon = psutil.Process(world.daemon.pid)
    with Wire(world) as first, Wire(world) as second, Wire(world) as idle:
        with c.locked():
            first.write(send_request("first"))
            until(lambda: str(c.lock) in [file.path for file in daemon.open_files()])
            second.write(send_request("second"))
            for _ in range(20):  # Turns of the event loop, in which it gets a thread.
                idle.ask(request("daemon.status"))
            daemon.terminate()
            assert idle.read() is None
        assert (first.read()["result"]["seq"], second.read()) == (1, None)
    assert (world.daemon.wait(TIMEOUT), c.log()) == (0, [(1, "first")])


def test_a_connection_that_fails_ends_no_other(world):
    fail = """
from parleyd import connection
Line = connection.Line
connection.Line = lambda data: bytearray(1 << 60) if data == b"fail" else Line(data)
"""
    start_altered_daemon(world, fail)
    with Wire(world) as bystander, Wire(world) as failing:
        assert failing.ask(b"fail") is None
        assert bystander.ask(request("daemon.status"))["result"]
    assert world.stop_daemon() == 0
    assert b"MemoryError" in world.daemon.stderr.read()


def test_sigterm_hands_waiters_back_and_waits_for_no_client(c, world):
    world.start_daemon()
    c.send("x" * 2**22, to="a", role="b")
    waiter = start_waiter(world)
    with Wire(world) as half_sent, Wire(world) as not_reading:
        half_sent.socket.sendall(b"{")
        not_reading.write(request("messages.show", channel="c", seq=1))
        not_reading.socket.recv(1, socket.MSG_PEEK)
        assert world.stop_daemon() == 0
    c.send("y")
    assert numbered(waiter.finish().json) == [(2, "y")]


def test_a_long_runtime_directory(world):
    world.env["XDG_RUNTIME_DIR"] = str(world.runtime / ("x" * 120))
    world.start_daemon()
    until(lambda: world.status()["problem"] is None)
    assert world.stop_daemon() == 0
