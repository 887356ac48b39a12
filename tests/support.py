"""Runs the real commands in a scratch world: its own HOME and store, and no inherited variable."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from parley_client.harnesses.table import HARNESSES
from tests.shortcuts import Forked, call_main, is_alone

BIN = Path(sys.executable).parent
REPOSITORY = Path(__file__).resolve().parent.parent
# Holds a `notify-send` and an `osascript` that show nothing on the developer's desktop.
NO_DESKTOP = REPOSITORY / "tests/no_desktop"

WINDOWS = sys.platform == "win32"
MAC = sys.platform == "darwin"
IMITATED_MAC = MAC and os.uname().sysname == "Linux"
KILL = signal.SIGTERM if WINDOWS else signal.SIGKILL  # Windows' SIGTERM cannot be caught.
# What the commands run. The Windows Python of `tests/run --windows` has no launchers for them.
_MODULES = {"parley": "parley_client", "parleyd": "parleyd"}
_CONFIG_HOME = "AppData" if WINDOWS else "Library/Application Support" if MAC else ".config"

AGENT_VARIABLES = (*(each.variable_prefix for each in HARNESSES), "PARLEY_", "XDG_")

# An interpreter reads these as it starts, so only a new one can obey them.
_START_VARIABLES = ("PYTHON", "LANG", "LC_", "LD_")

# Only a test that is already failing waits this long.
TIMEOUT = 90


def posix_only(reason):
    return pytest.mark.skipif(WINDOWS, reason=f"Windows has no {reason}")


def may_take_shortcuts(request):
    marked = request.node.get_closest_marker("real_processes")
    return not (WINDOWS or marked or request.config.getoption("real_processes"))


def until(condition, what="the condition"):
    """Wait for `condition()` to be true, and return it."""
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


class Result:
    def __init__(self, code, out, err):
        self.code = code
        self.out = out.decode()
        self.err = err.decode()

    def __repr__(self):
        return f"exit {self.code}\nstdout: {self.out[:2000]}\nstderr: {self.err[:2000]}"

    def expect(self, code):
        assert "Traceback" not in self.err, self
        assert code in (None, self.code), self
        return self

    @property
    def json(self):
        return json_lines(self.out)

    @property
    def notes(self):
        """With --json: the objects on stderr, by their code."""
        return {note["code"]: note for note in json_lines(self.err)}


class Running:
    def __init__(self, process):
        self.process = process

    def finish(self, code=0, stdin=None):
        """Wait for the end. `code=None` accepts any exit code."""
        out, err = self.process.communicate(stdin, timeout=TIMEOUT)
        return Result(self.process.returncode, out or b"", err or b"").expect(code)


class World:
    """Every command is a new process, unless the `world` fixture allows one of these."""

    shortcuts = False
    """`call` and the helpers built on it run in this process, and our own programs are forked."""

    in_process = False
    """`run` does too, unless it is given a stream or another of `Popen`'s options."""

    def __init__(self, directory, programs=BIN):
        self.programs = programs
        self.home = Path(directory).resolve() / "home"
        self.home.mkdir(parents=True)
        self.store = self.home / "store"
        self.channels = self.store / "channels"
        self.config = self.home / _CONFIG_HOME / "parley-cli/config.json"
        # Not under `directory`, nor under a Mac's TMPDIR: a socket's path must be short.
        self.runtime = Path(tempfile.mkdtemp(prefix="pt", dir=None if WINDOWS else "/tmp"))
        self.env = {
            "HOME": str(self.home),
            "PARLEY_HOME": str(self.store),
            "XDG_RUNTIME_DIR": str(self.runtime),
            "PATH": os.pathsep.join([str(programs), str(NO_DESKTOP), os.defpath]),
            "TZ": "UTC",
        }
        if MAC:
            del self.env["XDG_RUNTIME_DIR"]
            self.env["TMPDIR"] = tempfile.gettempdir() + "/"
        if WINDOWS:
            self.env |= {"USERPROFILE": str(self.home), "SYSTEMROOT": os.environ["SYSTEMROOT"]}
            self.env |= {"APPDATA": str(self.home / "AppData"), "TEMP": str(self.runtime)}
            self.env["WIN_PD_OVERRIDE_LOCAL_APPDATA"] = str(self.home / "AppData")
        self.daemon = self.socket = None
        self._processes = []
        self.closing = ExitStack()
        """For what a test opens in pytest's own process, which on a Mac gets 256 descriptors."""

    def _variables(self, env):
        return {k: str(v) for k, v in (self.env | (env or {})).items() if v is not None}

    def _may_take_shortcut(self, env):
        obeyed = not any(name.startswith(_START_VARIABLES) for name in self._variables(env))
        return self.shortcuts and obeyed and self.programs == BIN

    def spawn(self, *command, env=None, **options):
        """Start any program in this world. In `env`, None removes a variable."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        arguments = [each if isinstance(each, bytes) else str(each) for each in command]
        if WINDOWS and (module := _MODULES.get(os.path.basename(arguments[0]))):
            arguments[:1] = [sys.executable, "-m", module]
        options = {"cwd": self.home, "env": self._variables(env)} | pipes | options
        fork = self._may_take_shortcut(env) and Forked.can_start(arguments, options)
        process = (Forked if fork else subprocess.Popen)(arguments, **options)
        self._processes.append(process)
        return Running(process)

    def start(self, *arguments, **options):
        return self.spawn(self.programs / "parley", *arguments, **options)

    def call(self, *arguments, code=0, env=None):
        """Like `run`, for a command that only prepares or inspects a scene."""
        if not (self._may_take_shortcut(env) and is_alone()):
            return self.start(*arguments, env=env).finish(code)
        words = [os.fsdecode(each) if isinstance(each, bytes) else str(each) for each in arguments]
        argv = [str(self.programs / "parley"), *words]
        return Result(*call_main(argv, self._variables(env), self.home, TIMEOUT)).expect(code)

    def _call_or_run(self, *arguments, **options):
        return self.run(*arguments, **options) if options else self.call(*arguments)

    def run(self, *arguments, code=0, stdin=None, **options):
        if self.in_process and stdin is None and options.keys() <= {"env"}:
            return self.call(*arguments, code=code, **options)
        if stdin is not None:
            options["stdin"] = subprocess.PIPE
            stdin = stdin.encode() if isinstance(stdin, str) else stdin
        return self.start(*arguments, **options).finish(code, stdin)

    def refusal(self, *arguments, **options):
        """Run a command that must exit 1. Returns its error: `code` and `error`."""
        result = self.run("--json", *arguments, code=1, **options)
        assert result.out == "", result
        return json_lines(result.err)[-1]

    def join(self, *roles, channel="c"):
        for role in roles:
            self.call("join", channel, "--as", role, "--wake", "never")

    def send(self, role, to, text, *more, channel="c", **options):
        arguments = ("send", channel, "--as", role, "--to", to, "-m", text, *more)
        return int(self._call_or_run(*arguments, **options).out)

    def recv(self, role, last_seen=0, *more, channel="c", **options):
        arguments = ("recv", channel, "--as", role, "--last-seen", last_seen, "--json", *more)
        return self._call_or_run(*arguments, **options).json

    def log(self, channel="c"):
        return self.call("messages", "log", channel, "--limit", "0", "--json").json

    def status(self):
        return self.call("daemon", "status", "--json").json[0]

    def start_daemon(self):
        """Run `parleyd` in the foreground, and wait until it has published its address."""
        with (self.home / "parleyd.log").open("ab") as log:
            streams = {"stdout": log, "stderr": log}
            self.daemon = self.spawn(self.programs / "parleyd", **streams).process

        def published():
            assert self.daemon.poll() is None, (self.home / "parleyd.log").read_text()
            try:
                record = json.loads((self.store / "daemon.json").read_text())
            except (OSError, ValueError):
                return None
            return record["pid"] == self.daemon.pid and record

        self.socket = until(published, "the daemon")["socket"]
        return self.daemon

    def stop_daemon(self, how=None):
        if WINDOWS and how is None:
            self.run("daemon", "stop")
        else:
            self.daemon.send_signal(how or signal.SIGTERM)
        return self.daemon.wait(TIMEOUT)

    def close(self):
        self.closing.close()
        for process in self._processes:
            with process:
                process.kill()
        # One that `parley daemon start` detached is not our child.
        if self.daemon is None and os.path.exists(self.store / "daemon.json"):
            self.run("daemon", "stop", code=None)
        if MAC and self.socket:  # A killed one leaves its socket, and that is not in `runtime`.
            Path(self.socket).unlink(missing_ok=True)
        shutil.rmtree(self.runtime)
        log = self.home / "parleyd.log"
        assert not log.exists() or "Traceback" not in log.read_text(), log.read_text()
