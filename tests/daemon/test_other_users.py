"""Another user's process, against a store and a daemon made with the loosest umask."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.daemon.wire import Wire
from tests.support import TIMEOUT, World

NOBODY = 65534
SEND = (
    b'{"jsonrpc":"2.0","id":1,"method":"send","params":'
    b'{"channel":"c","role":"a","sid":"a","id":"k","text":"planted","to":["b"]}}\n'
)


def as_nobody(*command, stdin=b""):
    """A system program, since this Python may lie where only we can read it."""
    if not shutil.which(command[0], path=os.defpath):
        pytest.skip(f"{command[0]} is not installed")
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "env": {"PATH": os.defpath}}
    try:
        return subprocess.run(command, input=stdin, capture_output=True, timeout=TIMEOUT, **user)
    except OSError:
        pytest.skip("only root can be another user")


@pytest.fixture
def exposed():
    """Everything above the store and the socket is open to all, so only Parley guards them."""
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        world = World(directory)
        try:
            (world.home / "public").write_text("public")
            for path in (Path(directory), world.home, world.home / "public"):
                path.chmod(0o755)
            assert as_nobody("cat", world.home / "public").stdout == b"public"
            for role in "ab":
                world.run("join", "c", "--as", role, "--wake", "never", umask=0)
            world.send("a", "b", "secret", umask=0)
            world.socket = world.run("daemon", "start", "--json", umask=0).json[0]["socket"]
            world.runtime.chmod(0o755)
            yield world
        finally:
            world.close()


def test_the_store_cannot_be_read(exposed):
    transcript = exposed.channels / "c.jsonl"
    # Each layer holds by itself.
    for opened in (exposed.home, exposed.store, exposed.channels):
        opened.chmod(0o755)
        assert b"Permission denied" in as_nobody("cat", transcript).stderr
    assert b"secret" in transcript.read_bytes()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the modes are the only guard")
def test_the_socket_cannot_be_used(exposed):
    def attempt():
        return as_nobody("socat", "-t", "60", "-", f"UNIX-CONNECT:{exposed.socket}", stdin=SEND)

    assert b"Permission denied" in attempt().stderr
    Path(exposed.socket).parent.chmod(0o755)
    assert b"Permission denied" in attempt().stderr
    Path(exposed.socket).chmod(0o777)
    assert attempt().stdout == b""
    assert "Refused another user's connection" in exposed.run("daemon", "logs").out
    assert [each["text"] for each in exposed.log()] == ["secret"]
    with Wire(exposed) as ours:
        assert ours.ask(SEND)["result"]["seq"] == 2
