"""`parley connect`, through a real sshd on loopback."""

import json
import os
import select
import signal
import stat
from contextlib import suppress

import psutil
import pytest

from tests.support import BIN, TIMEOUT, until
from tests.transport.sshd import Sshd, needs_openssh

pytestmark = [needs_openssh, pytest.mark.slow]


@pytest.fixture
def sshd(world):
    profile = f"echo Welcome\nexport PATH={BIN}:$PATH PARLEY_HOME={world.store}\n"
    (world.home / ".profile").write_text(profile)
    return Sshd(world)


class Connect:
    def __init__(self, far, sshd):
        self.running = far.start("connect", "desk", "-F", sshd.config, "--json", bufsize=0)
        self.process = self.running.process
        self.says("connected")
        self.socket = json.loads(self.process.stdout.readline())["socket"]
        self.env = {"PARLEY_SOCKET": self.socket}

    def says(self, code):
        while True:
            assert select.select([self.process.stderr], [], [], TIMEOUT)[0], f"no {code}"
            print(line := self.process.stderr.readline())  # Shown if the test failed.
            if json.loads(line)["code"] == code:
                return json.loads(line)["note"]


def clients(sshd):
    """The live ssh processes of this test."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.name() == "ssh" and str(sshd.config) in process.cmdline():
                found.append(process)
    return found


def test_the_link_is_made_kept_up_and_cleared_away(world, far, sshd):
    sshd.configure("RemoteCommand exit 7\nRequestTTY force\nForkAfterAuthentication yes")
    link = Connect(far, sshd)  # The daemon was stopped, and only the profile finds it.
    far.run("join", "c", "--as", "a", env=link.env)
    assert world.status()["running"] and (world.channels / "c.roster.jsonl").exists()
    assert stat.S_IMODE(os.stat(os.path.dirname(link.socket)).st_mode) == 0o700
    second = far.run("connect", "desk", "-F", sshd.config)
    assert second.out == f"export PARLEY_SOCKET={link.socket}\n" and "already" in second.err

    sshd.stop()
    [ssh] = clients(sshd)
    ssh.kill()
    link.says("link_down")
    assert "refused" in link.says("link_down")
    sshd.start()
    link.says("connected")
    far.run("members", "list", "c", env=link.env)

    link.process.kill()
    until(lambda: not clients(sshd), "ssh to end with a killed connect")
    link = Connect(far, sshd)
    link.process.terminate()
    link.running.finish(130)
    assert not clients(sshd) and not os.path.exists(link.socket)


def test_the_users_master_is_borrowed_and_left_open(world, far, sshd):
    world.start_daemon()
    sshd.configure(f"ControlMaster auto\nControlPath {far.runtime}/m-%p")
    master = far.spawn("ssh", "-F", sshd.config, "-N", "desk").process
    until((far.runtime / f"m-{sshd.port}").exists, "the master")
    sshd.stop()  # Nobody can log in again, as with a one-time password.
    link = Connect(far, sshd)
    world.stop_daemon()
    link.says("no_daemon")
    world.start_daemon()
    far.run("join", "c", "--as", "a", env=link.env)
    link.process.send_signal(signal.SIGINT)
    link.running.finish(130)
    assert master.poll() is None and not os.path.exists(link.socket)


def test_faults_that_no_retry_mends_end_it(world, far, sshd):
    def refusal(*arguments):
        error = far.refusal("connect", "-F", sshd.config, *arguments)["error"]
        assert not clients(sshd)
        return error

    world.start_daemon()
    assert "is no host" in refusal("--", "-V")
    assert "--parley" in refusal("desk", "--parley", "~/it's; not $here")
    sshd.stop()
    sshd.start("AllowStreamLocalForwarding no")
    assert "AllowStreamLocalForwarding" in refusal("desk")
    (sshd.keys / "user.pub").write_text("")
    assert "Permission denied" in refusal("desk")
    sshd.configure("NoSuchSetting yes")
    assert "nosuchsetting" in refusal("desk")
