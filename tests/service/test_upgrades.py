import signal

import pytest
import trio

from parley_client.store.daemon_record import MARKER
from parleyd import upgrades
from tests.daemon.wire import Wire, at_first_append, send_request, start_altered_daemon
from tests.support import TIMEOUT, until

pytestmark = pytest.mark.slow

CHANGED = "its code has changed since it started"
EAGER = "from parleyd import upgrades\nupgrades._LOOK_INTERVAL = 0.05\n"


def rewrite(path):
    path.write_text(path.read_text() + "\n")


def test_clients_go_direct_from_the_moment_of_a_reinstall(world, code):
    start_altered_daemon(world, "from parleyd import upgrades\nupgrades._LOOK_INTERVAL = 1e6")
    world.join("a", "b")
    assert world.send("a", "b", "x", env={"PARLEY_DAEMON": "require"}) == 1
    rewrite(code / "parley_client/version.py")
    assert CHANGED in world.run("daemon", "status").out
    assert world.send("a", "b", "y") == 2
    assert (
        CHANGED in world.refusal("members", "list", "c", env={"PARLEY_DAEMON": "require"})["error"]
    )


def test_another_installation_of_the_same_version_is_served(world, code):
    rewrite(code / "parley_client/version.py")
    world.start_daemon()
    world.env |= {"PYTHONPATH": None, "PARLEY_DAEMON": "require"}
    world.join("a")


def test_it_finishes_its_write_and_asks_for_a_restart(world, code):
    world.join("a", "b")
    module, record = str(code / "parleyd/rpc.py"), str(world.store / "daemon.json")
    pause = f"os.utime({module!r})\n    while os.path.exists({record!r}): time.sleep(0.01)"
    start_altered_daemon(world, "import time\n" + EAGER + at_first_append(pause, written=False))
    with Wire(world) as wire:
        assert wire.ask(send_request("x"))["result"]["seq"] == 1
    assert world.daemon.wait(TIMEOUT) == 75
    assert [each["text"] for each in world.recv("b")] == ["x"]


def test_half_an_upgrade_is_reported_to_every_installation_and_a_stop_sticks(world, code):
    start_altered_daemon(world, EAGER)
    (code / "parley_client/version.py").unlink()
    del world.env["PYTHONPATH"]
    until(lambda: world.status()["problem"] == CHANGED)
    assert world.stop_daemon(signal.SIGTERM) == 0


def test_a_detached_daemon_starts_its_successor(world, code):
    old = world.run("daemon", "start", "--json").json[0]["pid"]
    rewrite(code / "parleyd/rpc.py")
    until(lambda: world.status()["pid"] not in (old, None))
    assert world.status()["problem"] is None


async def test_it_waits_until_the_installer_has_finished(monkeypatch, autojump_clock):
    old, gone, half, new = {MARKER: "1"}, {MARKER: None}, {MARKER: "2"}, {MARKER: "2", "x": "2"}
    looks = [old, old, gone, gone, gone, half, new, new, "unused"]
    left_at_first_sign = []

    async def look(_):
        return looks.pop(0)

    monkeypatch.setattr(trio.to_thread, "run_sync", look)
    await upgrades.wait_for_upgrade(old, lambda: left_at_first_sign.append(len(looks)))
    assert (left_at_first_sign, looks) == ([6], ["unused"])


def test_a_displaced_service_asks_for_a_restart(world):
    daemon = world.spawn(world.programs / "parleyd", "--manager", "systemd")
    until(lambda: world.status()["socket"])
    (world.store / "daemon.lock").unlink()
    daemon.finish(75)
