"""The imitation of a Mac is in force, in new processes too. Or `--mac` would show nothing."""

import json
import os
import sys
import tempfile

import pytest

from tests.support import IMITATED_MAC

pytestmark = pytest.mark.skipif(not IMITATED_MAC, reason="for `tests/run --mac`")


def evaluate(world, imports, expression, **options):
    code = f"import json, {imports}; print(json.dumps({expression}))"
    return json.loads(world.spawn(sys.executable, "-c", code, **options).finish().out)


def test_parley_uses_the_macs_directories_and_watcher(world):
    imports = "parley_client.config as c, parley_client.trace as t, parley_client.filewatch as w"
    config, log, watcher = evaluate(
        world, imports, "[c.path(), t.log_directory(), w.Watcher.__module__]"
    )
    assert config == f"{world.home}/Library/Application Support/parley-cli/config.json"
    assert log == f"{world.home}/Library/Logs/parley"
    assert "inotify" not in watcher


def test_the_limits_are_the_macs(world):
    assert evaluate(world, "resource", "resource.getrlimit(resource.RLIMIT_NOFILE)[0]") == 256
    assert len(os.path.realpath(tempfile.gettempdir())) >= 56 > len(tempfile.gettempdir())


def test_psutil_answers_as_on_a_mac(world):
    sleep = world.spawn("sleep", 60).process.pid
    assert evaluate(world, "psutil", f"psutil.Process({sleep}).environ()") == {}
    assert evaluate(world, "psutil", "psutil.Process().environ()")["TZ"] == "UTC"
    for call, env, error in (
        ("Process(1).environ()", {}, b"SystemError"),
        ("Process().parents()", {"CODEX_SANDBOX_NETWORK_DISABLED": 1}, b"PermissionError"),
    ):
        process = world.spawn(
            sys.executable, "-c", f"import psutil; psutil.{call}", env=env
        ).process
        assert process.communicate()[1].splitlines()[-1].startswith(error)
