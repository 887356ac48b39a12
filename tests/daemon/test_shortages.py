"""Without file watches, descriptors, memory or a writable store."""

import errno
import os
import shlex
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest
import trio

from parleyd import upgrades
from tests.bridges.test_mcp_tools import Client
from tests.daemon.wire import Wire, send_request, start_altered_daemon
from tests.store.local import needs
from tests.support import BIN, TIMEOUT, until
from tests.wake.agents import Claude, Role

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the limits are Linux's")

REQUIRE = {"PARLEY_DAEMON": "require"}


def wrap(world, *wrapper):
    """From now on, the world's commands run inside `wrapper`."""
    world.programs = world.home / "wrapped"
    world.programs.mkdir()
    for name in ("parley", "parleyd"):
        command = shlex.join(map(str, [*wrapper, BIN / name]))
        (world.programs / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (world.programs / name).chmod(0o755)


@pytest.mark.parametrize(("courier", "limit"), [("daemon", "watches"), ("bridge", "instances")])
def test_with_no_inotify_left_couriers_poll(c, world, courier, limit):
    agent = Claude(world, "s1")
    agent.join("d")
    script = f'echo 0 > /proc/sys/user/max_inotify_{limit} && exec "$@"'
    wrap(world, *needs("unshare", "--map-root-user", "sh", "-c", script, "sh"))
    if courier == "daemon":
        world.start_daemon()
    else:
        tools = Client(world, "claude-code", agent.env)
    for seq in (1, 2):  # The first may be found at its start.
        c.send("Look.", to="d")
        assert agent.notice() == (seq, "d", 1)
        Role(world, "d", "s1").recv()
    if courier == "bridge":
        assert tools.use("members", channel="c")["members"]
    assert f"fs.inotify.max_user_{limit}" in world.run("doctor", code=None).out


def test_the_tools_outlast_a_read_only_store(c, world):
    c.send("Look.")
    wrap(world, *needs("bwrap", "--dev-bind", "/", "/", "--ro-bind", world.store, world.store))
    env = Claude(world, "s1").env | {"PARLEY_TRACE": 1, "PARLEY_ID": "b"}
    tools = Client(world, "claude-code", env)
    log = world.home / ".local/state/parley/log/parley-trace.log"
    until(lambda: log.exists() and "bridge: cannot serve" in log.read_text(), "the bridge")
    assert len(tools.use("recv", channel="c", role="b", last_seen=0)["messages"]) == 1
    assert tools.hang_up() == 0


def test_connections_leave_the_daemon_descriptors_for_its_work(c, world):
    psutil.Process(world.start_daemon().pid).rlimit(psutil.RLIMIT_NOFILE, (64, 64))
    with Wire(world) as first, ExitStack() as crowd:
        for _ in range(80):
            crowd.enter_context(Wire(world))
        assert world.send("a", "b", "Direct.") == 1
        assert first.ask(send_request("x"))["result"]["seq"] == 2


def test_a_send_goes_direct_if_the_daemon_has_no_descriptor(c, world):
    no_more = """
from parley_client.store.folder import Folder
def append_line(*_):
    raise OSError(24, os.strerror(24))
Folder.append_line = append_line
"""
    start_altered_daemon(world, no_more)
    assert world.send("a", "b", "Direct.") == 1
    refusal = world.refusal("send", "c", "--as", "a", "--to", "b", "-m", "x", env=REQUIRE)
    assert "Too many open files" in refusal["error"]


async def test_a_listing_that_fails_is_no_upgrade(monkeypatch, tmp_path):
    def scandir(path):
        failures.append(path)
        if len(failures) == 3:
            trio.from_thread.run_sync(scope.cancel)
        raise OSError(errno.EMFILE, "Too many open files")

    (tmp_path / "parleyd").mkdir()
    (tmp_path / "parleyd/rpc.py").touch()
    monkeypatch.setattr(upgrades, "_ROOT", str(tmp_path))
    monkeypatch.setattr(upgrades, "_LOOK_INTERVAL", 0)
    running, failures, signs = upgrades.look(), [], []
    with monkeypatch.context() as patch, trio.CancelScope() as scope:
        patch.setattr(os, "scandir", scandir)
        await upgrades.wait_for_upgrade(running, lambda: signs.append("changed"))
    assert signs == []


@pytest.mark.parametrize(
    ("entry", "victim", "arguments"),
    [
        ("parley_client.__main__", "store.folder.Folder.read", ["members", "list", "c"]),
        ("parley_client.__main__", "store.changes.Changes.run", ["integrations", "pi", "--sid=s"]),
        ("parleyd.main", "store.changes.Changes.run", []),
    ],
    ids=["command", "bridge", "daemon"],
)
def test_running_out_of_memory_is_one_line(c, world, entry, victim, arguments):
    code = f"""
import parley_client.store.changes
parley_client.{victim} = lambda *_: bytearray(1 << 60)
from {entry} import main
raise SystemExit(main())
"""
    running = world.spawn(sys.executable, "-c", code, *arguments, stdin=subprocess.PIPE)
    running.process.wait(TIMEOUT)
    assert running.finish(1).err.splitlines()[-1] == "Error: Out of memory."
