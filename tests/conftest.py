import gc
import os
import signal
from zlib import crc32

import pytest

from tests.support import AGENT_VARIABLES, WINDOWS, World, may_take_shortcuts

# One needs pseudo-terminals. The other expects the cache paths of Linux and macOS, and a process
# that starts within the update check's two seconds, which Wine does not promise.
collect_ignore = ["cli/test_completion.py", "cli/test_updates.py"] if WINDOWS else []

# These go first, so that no worker is still on one when the others have finished.
LONGEST = ("tests/test_packaging.py", "tests/service/", "tests/viewer/", "tests/board/")

# A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
if hasattr(signal, "SIGHUP"):  # Likewise under `nohup`.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_addoption(parser):
    parser.addoption("--shard", default="0/1", metavar="I/N", help="run one share of the tests")
    parser.addoption(
        "--real-processes", action="store_true", help="start a new process for every command"
    )


def pytest_configure(config):
    for marker in (
        "in_process: `world.run` calls the command's main() in the test's own process",
        "real_processes: every command is a new process, even one that only prepares the scene",
    ):
        config.addinivalue_line("markers", marker)


def pytest_collection_modifyitems(config, items):
    shard, count = map(int, config.getoption("shard").split("/"))
    items[:] = [item for item in items if crc32(item.nodeid.encode()) % count == shard]
    items.sort(key=lambda item: not item.nodeid.startswith(LONGEST))
    # Or the collector would go through every test and module, again and again.
    gc.freeze()


@pytest.fixture(autouse=True)
def no_live_agent(monkeypatch, tmp_path):
    """Code that runs inside pytest must not see the session or the store of whoever runs it."""
    for name in list(os.environ):
        if name.startswith(AGENT_VARIABLES):
            monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE", "APPDATA", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "home"))


@pytest.fixture
def world(request, tmp_path):
    """A scratch store with no daemon yet. Commands pick their own route."""
    world = World(tmp_path)
    marked = request.node.get_closest_marker
    world.shortcuts = may_take_shortcuts(request)
    world.in_process = bool(marked("in_process"))
    yield world
    world.close()


@pytest.fixture(params=["direct", "daemon"])
def routed(request, world):
    """The same, once for each route, with the other route ruled out."""
    world.route = request.param
    if request.param == "daemon":
        world.start_daemon()
    world.env["PARLEY_DAEMON"] = "require" if request.param == "daemon" else "never"
    return world
