"""Other versions of Parley at the two ends of PARLEY_SOCKET."""

import subprocess
import sys

import pytest

from tests.daemon.wire import await_waiters, start_altered_daemon
from tests.store.local import numbered
from tests.support import REPOSITORY, until
from tests.wake.agents import Claude

WAIT = ("recv", "c", "--as", "b", "--last-seen", 0, "--wait", "--json")
SEND = ("send", "c", "--as", "a", "--to", "b", "-m", "x")
FIRST_RELEASE = "81c49b6"

# A daemon of our protocol that has neither quiet messages nor a search.
OLDER = """
import parley_client.version as v; v.__version__ = "0.0.9"
import inspect, parleyd.methods as m
whole = inspect.signature(m.sending.send)
m.sending.send.__signature__ = whole.replace(
    parameters=[each for each in whole.parameters.values() if each.name != "quiet"]
)
del m._OPERATIONS["messages.search"]
"""


def test_versions_that_share_the_protocol_work_together(c, world, far):
    start_altered_daemon(world, OLDER)
    far.env["PARLEY_SOCKET"] = world.socket
    far.run(*SEND)
    for command, lack in [
        ((*SEND, "--quiet"), "no parameter 'quiet' for send"),
        (("messages", "search", "x"), "no method messages.search"),
    ]:
        error = far.refusal(*command)
        assert error["code"] == "version_mismatch"
        assert lack in error["error"] and "0.0.9" in error["error"]
    assert c.log() == [(1, "x")]


def test_another_protocol_is_refused_also_by_a_wait_that_reconnects(c, world, far):
    world.start_daemon()
    far.env["PARLEY_SOCKET"] = world.socket
    waiter = far.start(*WAIT)
    await_waiters(world, 1)
    world.stop_daemon()
    start_altered_daemon(world, "import parley_client.version as v; v.PROTOCOL = 99")
    assert "version_mismatch" in waiter.finish(1).notes
    error = far.refusal(*SEND)["error"]
    assert "protocol 99" in error and "Upgrade Parley on this machine" in error
    assert c.log() == []


@pytest.mark.slow
def test_the_first_release_as_client_and_as_daemon(world, far, tmp_path):
    git = ["git", "-C", REPOSITORY, "archive", FIRST_RELEASE, "parley_client", "parleyd"]
    archive = subprocess.run(git, capture_output=True)
    if archive.returncode:
        pytest.skip("needs the repository's history")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)

    def released(module, *arguments, on=far):
        return on.spawn(sys.executable, "-m", module, *arguments, cwd=tmp_path)

    def run(*arguments):
        return released("parley_client", *arguments, "--json").finish().json

    world.start_daemon()
    far.env |= {"PARLEY_SOCKET": world.socket, "PI_SESSION_ID": "s"}
    local = Claude(world, "here")
    b = local.join("b")
    assert run("join", "c", "--as", "a")[0]["wake"] == "never"
    asker = released("parley_client", *SEND, "--wait", "--json")
    assert local.notice() == (1, "b", 1)
    b.send("a", "y")
    assert numbered(asker.finish().json[1:]) == [(2, "y")]
    assert numbered(run("recv", "c", "--as", "a", "--last-seen", 0)) == [(2, "y")]
    assert [each["role"] for each in run("members", "list", "c")] == ["b", "a"]
    assert far.run("join", "c", "--as", "a", "--json").json[0]["wake"] == "never"  # Upgraded.
    local.inbox.close()

    world.stop_daemon()
    world.daemon = released("parleyd", on=world).process
    until((world.store / "daemon.json").exists, "the released daemon")
    error = far.refusal(*SEND)
    assert error["code"] == "version_mismatch"
    assert "no protocol number" in error["error"] and "parley daemon restart" in error["error"]
