import os
import shutil
import socket
import sys
from pathlib import Path

import pytest

from tests.service.user_manager import UserManager
from tests.support import BIN, TIMEOUT, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="systemd")

AWKWARD = "a b %h 100% $HOME ${X} \"q\" 'r' \\n ; é @NAME@"


def planned(world):
    return world.run("daemon", "install", "--dry-run", "--json").json[0]


@pytest.fixture
def awkward(world):
    world.store = world.home / AWKWARD
    world.env["PARLEY_HOME"] = str(world.store)
    world.env["PATH"] += f":/opt/{AWKWARD}"
    return world


def boot(world):
    return UserManager(world, Path(planned(world)["path"]).name)


def verify(world, path):
    apart = world.runtime / "verify"  # Or it would replace a running manager's sockets.
    apart.mkdir()
    command = ("systemd-analyze", "--user", "verify", path)
    done = world.spawn(*command, env={"XDG_RUNTIME_DIR": apart}).finish()
    assert done.out + done.err == ""  # An unknown key is only a warning.


@pytest.mark.slow
def test_the_service_from_install_to_uninstall(awkward):
    systemd = boot(awkward)
    by_hand = systemd.daemon("start")[0]["pid"]
    (installed,) = systemd.daemon("install")
    assert Path(installed["path"]).read_text() == planned(awkward)["content"]
    verify(awkward, installed["path"])
    assert (systemd.show("ActiveState"), systemd.show("UnitFileState")) == ("active", "enabled")
    (status,) = systemd.daemon("status")
    assert by_hand != status["pid"] == int(systemd.show("MainPID"))
    assert (status["service"], status["problem"]) == ("systemd", None)
    process = systemd.run("cat", *(f"/proc/{status['pid']}/{n}" for n in ("environ", "status")))
    assert f"PATH={awkward.env['PATH']}\0" in process.out
    assert "NoNewPrivs:\t1" in process.out and "Seccomp:\t2" in process.out

    systemd.run("sh", "-c", f"kill -9 {status['pid']}")
    until(lambda: systemd.show("NRestarts") == "1" and systemd.show("SubState") == "running")
    systemd.run(
        "parley", "join", "c", "--as", "a", "--wake", "never", env={"PARLEY_DAEMON": "require"}
    )
    until(lambda: sum(" serves " in each["line"] for each in systemd.daemon("logs")) == 2)

    assert systemd.daemon("stop")[0]["running"] is False
    assert systemd.show("SubState") == "dead"  # Not auto-restart.
    for command in ("start", "restart"):
        before = status["pid"]
        (status,) = systemd.daemon(command)
        assert before != status["pid"] == int(systemd.show("MainPID"))

    systemd.daemon("uninstall", "--dry-run")
    assert systemd.show("SubState") == "running"
    systemd.daemon("uninstall")
    assert systemd.show("LoadState") == "not-found"
    assert not list((awkward.home / ".config").rglob("parleyd*"))
    assert awkward.status()["running"] is False


@pytest.mark.slow
def test_an_upgrade_restarts_it_and_a_second_daemon_does_not(world, code):
    systemd = boot(world)
    systemd.daemon("install")
    with (code / "parley_client/version.py").open("a") as file:
        file.write('__version__ = "99.0"\n')
    until(lambda: systemd.show("NRestarts") == "1" and systemd.show("SubState") == "running")
    (status,) = systemd.daemon("status")
    assert (status["version"], status["problem"]) == ("99.0", None)

    systemd.daemon("stop")
    world.start_daemon()
    systemd.run("systemctl", "--user", "start", systemd.unit, code=1)
    assert (systemd.show("ExecMainStatus"), systemd.show("SubState")) == ("3", "failed")


@pytest.mark.faults
def test_a_unit_that_the_manager_no_longer_knows_can_be_started_and_uninstalled(world):
    systemd = boot(world)
    env = {"XDG_CONFIG_HOME": world.home / "only-in-the-shell"}
    path = Path(systemd.daemon("install", env=env)[0]["path"])

    def forget():
        systemd.daemon("stop", env=env)
        systemd.run("systemctl", "--user", "disable", systemd.unit)  # Also removes its link.
        assert systemd.show("LoadState") == "not-found"

    forget()
    assert systemd.daemon("restart", env=env)[0]["pid"] == int(systemd.show("MainPID"))
    assert systemd.show("UnitFileState") != "enabled"
    forget()
    systemd.daemon("uninstall", env=env)
    assert not path.exists()


@pytest.mark.faults
def test_the_configuration_directory_may_be_a_link(world):
    (world.home / "dotfiles").mkdir()
    (world.home / ".config").symlink_to("dotfiles")
    systemd = boot(world)
    for _ in ("new", "again"):
        systemd.daemon("install")
        assert (systemd.show("SubState"), systemd.show("UnitFileState")) == ("running", "enabled")
    systemd.daemon("uninstall")
    assert not list((world.home / "dotfiles").rglob("parleyd*"))


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
@pytest.mark.parametrize("directory", ["my 100%n $venv", "o'brien"])
def test_systemd_accepts_the_unit_wherever_python_is(awkward, directory):
    (awkward.home / directory).symlink_to(BIN.parent)
    python = awkward.home / directory / "bin/python"
    dry_run = awkward.spawn(python, "-m", "parley_client", "daemon", "install", "--dry-run")
    unit = awkward.home / "parleyd.service"
    unit.write_text(dry_run.finish().out)
    assert str(python).replace("%", "%%") in unit.read_text()
    verify(awkward, unit)


@pytest.mark.real_processes
@pytest.mark.parametrize("abstract", [False, True])
def test_it_is_ready_when_it_says_so(world, abstract):
    address = str(world.runtime / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0" + address if abstract else address)
        manager.settimeout(TIMEOUT)
        daemon = world.spawn(
            BIN / "parleyd", env={"NOTIFY_SOCKET": "@" + address if abstract else address}
        )
        assert manager.recv(100) == b"READY=1"
        world.run("join", "c", "--as", "a", "--wake", "never", env={"PARLEY_DAEMON": "require"})
        daemon.process.terminate()
        assert manager.recv(100) == b"STOPPING=1"
        daemon.finish()


def test_with_no_manager_install_says_so_and_writes_nothing(world):
    error = world.refusal("daemon", "install")
    assert error["code"] == "no_service_manager" and "parley daemon start" in error["error"]
    assert not os.path.exists(planned(world)["path"])
    assert "unchanged" in world.run("daemon", "uninstall", "--json").notes


def test_each_store_has_its_own_service(world):
    other = planned(world)["path"]
    del world.env["PARLEY_HOME"]
    assert other != planned(world)["path"] == f"{world.home}/.config/systemd/user/parleyd.service"


@pytest.mark.parametrize("name", ["a\nb", "a\udcffb"])
def test_a_path_that_a_unit_cannot_hold_is_refused(world, name):
    error = world.refusal("daemon", "install", env={"PARLEY_HOME": world.home / name})
    assert error["code"] == "service_failed"
