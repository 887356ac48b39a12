"""`parley demo`: a real exchange, through the real commands, in a store that is thrown away."""

import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from typing import Any

from parley_client.cli.invocation import Invocation
from parley_client.cli.output import Output
from parley_client.errors import ParleyError

# All that the commands inherit. In particular no harness variable, so no real session is involved.
_INHERITED = ("PATH", "PYTHONPATH", "SYSTEMROOT", "TZ", "XDG_RUNTIME_DIR")

_CHANNEL = "review-xyzab"
_AUTHOR = f"{_CHANNEL} --as author"
_REVIEWER = f"{_CHANNEL} --as reviewer"


def demo(run: Invocation) -> None:
    run.expect_to_wait()
    with tempfile.TemporaryDirectory(prefix="parley-demo-") as home:
        stage = _Stage(run.output, home)
        try:
            _play(stage)
        finally:
            stage.clear()


def _play(stage: "_Stage") -> None:
    stage.say("Two roles join a channel, with the daemon running.")
    stage.run("daemon start")
    stage.run(f"join {_AUTHOR} --wake never")
    stage.run(f"join {_REVIEWER} --wake never")
    stage.say("The author asks; the reviewer reads and acknowledges.")
    stage.run(f"send {_AUTHOR} --to reviewer --expect-new -m 'Please review the parser change.'")
    stage.run(f"recv {_REVIEWER} --last-seen 0")
    stage.run(f"send {_REVIEWER} --ack 1 -m 'Running the tests.'")
    stage.run(f"recv {_AUTHOR} --last-seen 0")
    stage.say("The author waits for the verdict, and the daemon is killed under it.")
    waiter = stage.start(f"recv {_AUTHOR} --last-seen 2 --wait --timeout 120", " &")
    stage.kill_daemon_under(waiter)
    stage.run("daemon status")
    stage.run(f"send {_REVIEWER} --to author --close -m 'Approved.'")
    stage.say("The wait carried on without the daemon, and returns:")
    stage.finish(waiter)
    stage.say("Nothing was lost.")
    stage.run(f"messages log {_CHANNEL}")


class _Stage:
    def __init__(self, output: Output, home: str) -> None:
        self._output = output
        self._env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        self._env |= {"HOME": home, "USERPROFILE": home, "PARLEY_HOME": os.path.join(home, "store")}
        self._started: list[subprocess.Popen[str]] = []

    def say(self, text: str) -> None:
        self._output.result({"comment": text}, f"\n# {text}" if self._started else f"# {text}")

    def run(self, command: str) -> None:
        self.finish(self.start(command))

    def start(self, command: str, suffix: str = "") -> "subprocess.Popen[str]":
        self._output.result({"command": f"parley {command}"}, f"$ parley {command}{suffix}")
        return self._spawn(command)

    def finish(self, process: "subprocess.Popen[str]") -> None:
        text = process.communicate()[0].rstrip()
        self._output.result({"output": text, "exit": process.returncode}, text)
        if process.returncode:
            raise ParleyError("demo_failed", "The demo stopped because that command failed.")

    def kill_daemon_under(self, waiter: "subprocess.Popen[str]") -> None:
        while (status := self._status())["waiters"] == 0 and waiter.poll() is None:
            time.sleep(0.05)
        if status["pid"] is None:
            raise ParleyError("demo_failed", "The demo's daemon stopped by itself.")
        self._output.result({"command": f"kill -9 {status['pid']}"}, f"$ kill -9 {status['pid']}")
        if sys.platform == "win32":
            os.kill(status["pid"], signal.SIGTERM)  # It cannot be caught there.
        else:
            os.kill(status["pid"], signal.SIGKILL)
        while self._status()["pid"]:
            time.sleep(0.05)
        if sys.platform != "win32":  # A pipe ends with its process.
            os.unlink(status["socket"])  # No later daemon will tidy it, since the store is going.

    def clear(self) -> None:
        for process in self._started:
            process.kill()
            process.wait()
        self._spawn("daemon stop").communicate()

    def _status(self) -> dict[str, Any]:
        status: dict[str, Any] = json.loads(self._spawn("daemon status --json").communicate()[0])
        return status

    def _spawn(self, command: str) -> "subprocess.Popen[str]":
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "parley_client", *shlex.split(command)],
            env=self._env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        self._started.append(process)
        return process
