"""The peer that Parley is measured against.

hcom looks for updates and installs hooks, so it is only run with no network, in a scratch HOME.
"""

import json
import socket
import subprocess
import sys
import time

from tests.support import REPOSITORY, TIMEOUT

_RELEASE = "hcom==0.7.31"


def measure_offline(module, directory, programs):
    """Runs `module` as a program, given the two directories and hcom. It prints JSON."""
    venv = directory.parent / "hcom"
    if not venv.exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        pip = [venv / "bin/pip", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, "install", _RELEASE], check=True)
    offline = [REPOSITORY / "tests/real/offline", sys.executable, "-m", module]
    output = subprocess.check_output(
        [*offline, directory, programs, venv / "bin/hcom"],
        cwd=REPOSITORY,
        env={"HOME": str(directory), "PATH": "/usr/bin:/bin"},
    )
    return json.loads(output)


class Hcom:
    def __init__(self, world, program, senders=("alice",)):
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            sys.exit("hcom is only run in a network namespace that has nothing but loopback.")
        self.world = world
        self.program = program
        for name in (*senders, "bobo"):
            world.spawn(program, "start", "--as", name).finish()

    def send(self, text):
        self.world.spawn(self.program, "send", "@bobo", "--name", "alice", "--", text).finish()

    def receive(self, seconds, word):
        # `listen 1` gives up after a moment, so a receiver that blocks is a loop of them.
        deadline = time.monotonic() + TIMEOUT
        while time.monotonic() < deadline:
            listener = self.world.spawn(self.program, "listen", seconds, "--name", "bobo", "--json")
            for line in listener.process.stdout:
                if word in line.decode():
                    return line.decode()  # Held from here on, so its exit is not counted.
            listener.finish(None)
        raise TimeoutError("hcom delivered nothing")
