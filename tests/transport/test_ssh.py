"""PARLEY_SOCKET through a real sshd on loopback, with its own keys, and a link that is cut."""

import os
import re
import signal
import socket

import pytest

from tests.daemon.wire import at_first_append, await_waiters, start_altered_daemon
from tests.store.local import numbered
from tests.support import until
from tests.transport.sshd import Sshd, needs_openssh
from tests.wake.agents import Claude, Pi, await_settled, await_state

pytestmark = [needs_openssh, pytest.mark.slow]


class Tunnel:
    def __init__(self, world, far):
        self.world, self.sshd = world, Sshd(world)
        self.end = far.env["PARLEY_SOCKET"] = far.runtime / "parley.sock"

    def open(self, direction="-L"):
        """A cut link leaves its socket file behind, so this waits for one that accepts."""
        self.ssh = self.world.spawn(
            *("ssh", "-N", "-F", self.sshd.config),
            *("-oStreamLocalBindUnlink=yes", "-oExitOnForwardFailure=yes"),
            *(direction, f"{self.end}:{self.world.socket}", "desk"),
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


def test_mail_for_a_link_that_is_cut_or_silent_is_noticed_once(world, far, tunnel):
    start_altered_daemon(world, "import parley_client.wake.daemon as d; d._ABSENCE = 1.0")
    tunnel.open()
    world.join("a")
    agent = Pi(far, "s")
    agent.join("b")
    agent.set_state("idle")
    await_state(world, "b", "idle")

    for seq, cut, mend in [
        (1, tunnel.cut, tunnel.open),
        (
            2,
            lambda: tunnel.ssh.send_signal(signal.SIGSTOP),
            lambda: tunnel.ssh.send_signal(signal.SIGCONT),
        ),
    ]:
        cut()
        world.send("a", "b", "x")  # The silent link takes this notice, and holds it.
        assert await_state(world, "b", "unknown")["detail"] == "its link is down"
        await_settled(world, "b", "failed", seq)
        mend()
        assert agent.notice() == (seq, "b", 1)
        await_settled(world, "b", "delivered", seq)
        await_state(world, "b", "idle")
        assert agent.notices.empty()
        agent.run("recv", "c", "--last-seen", 0)
