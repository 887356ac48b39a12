"""Which daemon a command reaches, and that it does without one that it cannot use."""

import json
import os
import shutil
import signal

import pytest

from tests.store.local import needs, numbered
from tests.support import BIN

REQUIRE = {"PARLEY_DAEMON": "require"}
SEND = ("send", "c", "--as", "a", "--to", "b", "-m", "x")


def test_every_spelling_of_a_store_reaches_its_daemon(c, world, tmp_path):
    world.start_daemon()
    (tmp_path / "link").symlink_to(world.store)
    environments = [
        {"PARLEY_HOME": f"{world.store}/"},
        {"PARLEY_HOME": tmp_path / "link"},
        {"PARLEY_HOME": "./store/../store"},
        {"TMPDIR": tmp_path, "XDG_RUNTIME_DIR": None, "HOME": tmp_path},
    ]
    assert [world.send("a", "b", "x", env=REQUIRE | env) for env in environments] == [1, 2, 3, 4]


@pytest.mark.parametrize("how", ["copied", "hard-linked", "moved"])
def test_a_store_elsewhere_does_not_reach_the_daemon_of_the_original(c, world, how):
    world.start_daemon()
    other = world.home / "other"
    if how == "moved":
        world.store.rename(other)
    else:
        shutil.copytree(
            world.store, other, copy_function=shutil.copy if how == "copied" else os.link
        )
    assert world.send("a", "b", "x", env={"PARLEY_HOME": other}) == 1
    assert (other / "channels/c.jsonl").exists()
    assert not c.path.exists()


@pytest.mark.slow
@pytest.mark.real_processes
def test_what_a_killed_daemon_leaves_is_ignored_then_replaced(c, world):
    world.start_daemon()
    world.stop_daemon(signal.SIGKILL)
    assert os.path.exists(world.socket)
    assert world.send("a", "b", "x") == 1
    assert world.status()["running"] is False
    assert world.refusal(*SEND, env=REQUIRE)["code"] == "daemon_unavailable"
    world.start_daemon()
    assert world.send("a", "b", "x", env=REQUIRE) == 2


def test_a_record_without_a_lock_gets_no_process_signalled(c, world):
    bystander = world.spawn("sleep", 600).process
    record = {"pid": bystander.pid, "socket": "none", "version": "0"}
    (world.store / "daemon.json").write_text(json.dumps(record))
    world.run("daemon", "stop")
    assert bystander.poll() is None


@pytest.mark.parametrize("change", [{"version": "0.0.0"}, {"socket": "\0"}, {"pid": None}], ids=str)
def test_a_daemon_that_cannot_be_used_is_passed_by(c, world, change):
    world.start_daemon()
    record = world.store / "daemon.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | change))
    assert world.send("a", "b", "x") == 1
    assert world.refusal(*SEND, env=REQUIRE)["code"] == "daemon_unavailable"
    assert world.status()["problem"]


@pytest.mark.parametrize(
    ("calls", "error"),
    [
        ("socket", "EPERM"),
        ("connect", "EPERM"),
        ("connect", "EACCES"),
        ("kill", "EPERM"),
        ("flock", "EPERM"),
        ("flock", "EACCES"),
        ("flock", "ENOLCK"),
        ("connect,kill,flock", "ENOSYS"),
    ],
)
def test_a_sandbox_that_denies_calls(c, world, tmp_path, calls, error):
    log = tmp_path / "calls"
    strace = needs("strace", "-o", log, "-e", f"inject={calls}:error={error}")
    daemon = world.start_daemon()
    assert world.spawn(*strace, BIN / "parley", *SEND).finish().out == "1\n"
    assert calls == "kill" or "(INJECTED)" in log.read_text()
    assert "unlink" not in log.read_text()
    recv = ("recv", "c", "--as", "b", "--last-seen", 0, "--wait", "--json")
    assert numbered(world.spawn(*strace, BIN / "parley", *recv).finish().json) == [(1, "x")]
    assert world.send("a", "b", "x", env=REQUIRE) == 2
    assert daemon.poll() is None
