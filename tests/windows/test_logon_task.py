"""Wine's Task Scheduler starts nothing, so the test runs the task's command itself."""

import subprocess
import sys
from xml.etree import ElementTree

import psutil
import pytest

from parley_client.admin.service.manager import call
from parley_client.errors import ParleyError
from tests.support import TIMEOUT, until


def test_the_task_restarts_a_crashed_daemon_and_not_a_stopped_one(world):
    world.store = world.home / "a b %PATH% &é"
    world.env["PARLEY_HOME"] = str(world.store)
    task = ElementTree.fromstring(world.run("daemon", "install", "--dry-run").out)
    command = f"{task.findtext('.//{*}Command')} {task.findtext('.//{*}Arguments')}"
    env = {name: str(value) for name, value in world.env.items() if name != "PARLEY_HOME"}
    with subprocess.Popen(command, env=env) as supervisor:
        try:
            first = until(lambda: world.status()["pid"])
            psutil.Process(first).kill()
            until(lambda: world.status()["pid"] not in (first, None))
            world.run("daemon", "stop")
            assert supervisor.wait(TIMEOUT) == 0
        finally:
            supervisor.kill()
    assert world.run("daemon", "logs").out.count(" serves ") == 2


def test_a_system_tools_refusal_is_readable_in_any_language():
    """A stand-in, since Wine's own tools do not write in the console's code page."""
    refusing = "import os; os.write(2, 'Accès refusé'.encode('oem')); os._exit(1)"
    with pytest.raises(ParleyError, match="failed: Accès refusé"):
        call(sys.executable, "-c", refusing)
