"""PARLEY_SOCKET through a real sshd on loopback, with its own keys, and a link that is cut."""

import os
import re
import shutil
import signal
import socket

import pytest

from tests.daemon.wire import at_first_append, await_waiters, start_altered_daemon
from tests.store.local import numbered
from tests.support import until
from tests.wake.agents import Claude

SSHD = shutil.which("sshd", path="/usr/sbin:/usr/local/sbin")
pytestmark = [
    pytest.mark.skipif(not (SSHD and shutil.which("ssh")), reason="needs OpenSSH"),
    pytest.mark.slow,
]

# As root, sshd insists on /run/sshd. Where that is missing, it gets a /run of its own.
PRIVATE_RUN = 'mount -t tmpfs tmpfs /run && mkdir -m 755 /run/sshd && exec "$@"'


class Tunnel:
    def __init__(self, world, far):
        self.world, self.keys = world, world.runtime
        self.end = far.env["PARLEY_SOCKET"] = far.runtime / "parley.sock"
        for name in ("host", "user"):
            world.spawn("ssh-keygen", "-t", "ed25519", "-N", "", "-f", self.keys / name).finish()
        (self.keys / "known").write_text("* " + (self.keys / "host.pub").read_text())
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        (self.keys / "config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {self.keys}/host\nPidFile none\n"
            f"AuthorizedKeysFile {self.keys}/user.pub\nAuthenticationMethods publickey\n"
            "StrictModes no\nUsePAM no\nStreamLocalBindUnlink yes\n"
        )
        command = [SSHD, "-D", "-e", "-f", self.keys / "config"]
        if os.getuid() == 0 and not os.path.isdir("/run/sshd"):
            command = ["unshare", "--mount", "sh", "-c", PRIVATE_RUN, "sh", *command]
        said = world.spawn(*command).process.stderr.readline()
        assert b"Server listening" in said, said

    def open(self, direction="-L"):
        """A cut link leaves its socket file behind, so this waits for one that accepts."""
        options = [
            *("BatchMode=yes", "IdentitiesOnly=yes", "IdentityAgent=none"),
            *(f"UserKnownHostsFile={self.keys}/known", "GlobalKnownHostsFile=none"),
            *("StreamLocalBindUnlink=yes", "ExitOnForwardFailure=yes"),
        ]
        self.ssh = self.world.spawn(
            *("ssh", "-N", "-F", "none", "-i", self.keys / "user", "-p", self.port),
            *(f"-o{each}" for each in options),
            *(direction, f"{self.end}:{self.world.socket}", "127.0.0.1"),
        ).process

        def is_open():
            assert self.ssh.poll() is None, self.ssh.stderr.read()
            return self._accepts()

        until(is_open, "the forwarded socket")

    def cut(self):
        self.ssh.kill()
        self.ssh.wait()
        until(lambda: not self._accepts(), "the forwarded socket to close")

    def _accepts(self):
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.end)) == 0


@pytest.fixture
def tunnel(world, far):
    return Tunnel(world, far)


@pytest.mark.parametrize("written", [False, True])
def test_a_send_that_is_cut_off_is_safe_to_repeat(c, world, far, tunnel, written):
    stop = "signal.raise_signal(signal.SIGSTOP)"
    start_altered_daemon(world, at_first_append(stop, written=written))
    tunnel.open()
    sender = far.start("send", "c", "--as", "a", "--to", "b", "-m", "x", "--expect-new")
    os.waitpid(world.daemon.pid, os.WUNTRACED)
    tunnel.cut()
    refusal = sender.finish(1)
    assert refusal.out == ""
    key = re.search(r"Repeat it with --id (\S+)", refusal.err)[1]
    if written:
        world.daemon.send_signal(signal.SIGCONT)
    else:
        world.stop_daemon(signal.SIGKILL)
        world.start_daemon()
    assert c.log() == ([(1, "x")] if written else [])
    tunnel.open()
    assert far.send("a", "b", "x", "--expect-new", "--id", key) == 1
    assert c.log() == [(1, "x")]


@pytest.mark.parametrize("direction", ["-L", "-R"])
def test_a_remote_role_wakes_an_agent_and_waits_out_a_cut(world, far, tunnel, direction):
    world.start_daemon()
    agent = Claude(world, "here")
    b = agent.join("b")
    tunnel.open(direction)
    far.run("join", "c", "--as", "a")
    asker = far.start("send", "c", "--as", "a", "--to", "b", "-m", "?", "--wait", "--json")
    assert agent.notice() == (1, "b", 1)
    await_waiters(world, 1)
    tunnel.cut()
    reply = "é" * (1 << 20)  # Many packets.
    b.send("a", reply)
    tunnel.open(direction)
    assert numbered(asker.finish().json[1:]) == [(2, reply)]
    agent.inbox.close()
