"""launchd and Task Scheduler are not here, so these run the commands that their files hold."""

import json
import os
import plistlib
import shlex
import signal
import sys
from xml.etree import ElementTree

import pytest

from parley_client.admin.service.launchd import Launchd
from parley_client.admin.service.logon_task import LogonTask
from parley_client.errors import ParleyError
from parley_client.store.home import Store
from tests.support import REPOSITORY, until

AWKWARD = "a b %TEMP% <&> é @NAME@"

# From launchd.plist(5).
DOCUMENTED = {
    "Label": str,
    "ProgramArguments": list,
    "EnvironmentVariables": dict,
    "WorkingDirectory": str,
    "RunAtLoad": bool,
    "KeepAlive": dict,
    "ExitTimeOut": int,
    "ProcessType": str,
    "Umask": int,
    "StandardOutPath": str,
    "StandardErrorPath": str,
}


@pytest.fixture
def store(world, monkeypatch):
    monkeypatch.setenv("PATH", f"/bin:relative:/opt/{AWKWARD}")
    world.store = world.home / AWKWARD
    world.env["PARLEY_HOME"] = str(world.store)
    return Store(str(world.store))


def test_the_plist(world, store):
    launchd = Launchd(store)
    plist = plistlib.loads(launchd.definition().encode())
    assert {key: type(value) for key, value in plist.items()} == DOCUMENTED
    assert os.path.basename(launchd.path) == plist["Label"] + ".plist"
    assert plist["RunAtLoad"] is True
    assert plist["KeepAlive"] == {"SuccessfulExit": False, "Crashed": True}
    assert plist["Umask"] == 0o077
    assert plist["EnvironmentVariables"] == {"PATH": f"/bin:/opt/{AWKWARD}"}

    options = {"env": {"PARLEY_HOME": None}}
    daemon = world.spawn(*plist["ProgramArguments"], **options).process
    until(lambda: world.status()["pid"] == daemon.pid)
    assert "already running" in world.spawn(*plist["ProgramArguments"], **options).finish(0).err


@pytest.mark.parametrize("name", ["systemd/parleyd.service", "launchd/parleyd.plist"])
def test_the_top_level_file_is_the_one_that_is_installed_and_no_copy(name):
    shown = REPOSITORY / name
    assert shown.samefile(REPOSITORY / "parley_client/admin/service" / shown.name)


def launchctl(world, monkeypatch, script):
    """A stand-in, and the only program on PATH."""
    program = world.home / "launchctl"
    program.write_text(f"#!/bin/sh\ncd {shlex.quote(str(world.home))}\n{script}")
    program.chmod(0o700)
    monkeypatch.setenv("PATH", str(world.home))


def test_a_restart_waits_for_launchd_to_unload_the_agent(world, store, monkeypatch):
    script = """read state < state
    case $1-$state in
      bootout-loaded) echo leaving > state ;;
      print-leaving) echo gone > state ;;
      print-gone) exit 113 ;;
      bootstrap-gone) echo loaded > state ;;
      *) exit 5 ;;
    esac"""
    launchctl(world, monkeypatch, script)
    (world.home / "state").write_text("loaded\n")
    Launchd(store).stop()
    assert (world.home / "state").read_text() == "gone\n"
    Launchd(store).start()
    assert (world.home / "state").read_text() == "loaded\n"


def test_an_install_that_the_manager_refuses_leaves_nothing(world, store, monkeypatch):
    launchctl(world, monkeypatch, "echo Not today. >&2; exit 1")
    launchd = Launchd(store)
    with pytest.raises(ParleyError, match="Not today"):
        launchd.install(launchd.definition())
    assert not launchd.is_installed()


def test_the_logon_task_restarts_a_crashed_daemon_and_not_a_stopped_one(world, store):
    task = ElementTree.fromstring(LogonTask(store).definition())
    assert task.findtext(".//{*}LogonTrigger/{*}UserId") == task.findtext(".//{*}Principal/{*}*")
    assert task.findtext(".//{*}ExecutionTimeLimit") == "PT0S"  # The default is three days.
    assert task.findtext(".//{*}Priority") == "4"  # The only one with normal CPU and memory use.
    arguments = task.findtext(".//{*}Arguments")
    assert "%" not in arguments
    words = shlex.split(arguments)
    assert json.loads(words[-1])["PATH"] == f"/bin:/opt/{AWKWARD}"

    supervisor = world.spawn(sys.executable, *words, env={"PARLEY_HOME": None})
    first = until(lambda: world.status()["pid"])
    os.kill(first, signal.SIGKILL)
    until(lambda: world.status()["pid"] not in (first, None))
    world.run("daemon", "stop")
    supervisor.finish(0)
