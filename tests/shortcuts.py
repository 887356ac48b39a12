"""Two ways to run Parley's own code without paying for a new interpreter and its imports.

`call_main` runs a command inside the test's process. `Forked` is a process of its own, forked
from a parent that has done the imports. `World` decides when to use them.
"""

import atexit
import functools
import json
import os
import platform
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, chdir, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE
from unittest.mock import patch

import pytest

_PROGRAMS = [Path(sys.executable).with_name(each) for each in ("parley", "parleyd", "build-it-out")]
_LONGEST_REQUEST = 60_000  # The fork server reads one datagram.


def is_alone():
    """Whether `call_main` may change the process's variables, directory and streams.

    The threads of the stand-ins for harnesses use none of them, and are all daemon threads.
    """
    others = [each for each in threading.enumerate() if each is not threading.main_thread()]
    return threading.current_thread() not in others and all(each.daemon for each in others)


def _set_environment(env):
    # Never by way of an empty one, in which `~` would be the user's real home.
    os.environ.update(env)
    for name in os.environ.keys() - env.keys():
        del os.environ[name]
    time.tzset()


def call_main(argv, env, cwd, timeout):
    """Returns the exit code, stdout and stderr."""
    from parley_client import trace
    from parley_client.cli.main import main

    with (
        open(os.devnull) as nothing,
        tempfile.TemporaryFile("w+", encoding="utf-8") as out,
        tempfile.TemporaryFile("w+", encoding="utf-8") as err,
        patch.multiple(sys, argv=argv, stdin=nothing, stdout=out, stderr=err),
        patch.object(trace, "listeners", []),
        chdir(cwd),
        ExitStack() as stack,
    ):
        stack.callback(_set_environment, dict(os.environ))
        _set_environment(env)
        for number in (signal.SIGTERM, signal.SIGALRM):  # A wait takes over the first.
            stack.callback(signal.signal, number, signal.getsignal(number))
        signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"gave up waiting for {argv}"))
        signal.alarm(timeout)
        stack.callback(signal.alarm, 0)
        try:
            code = main()
        except SystemExit as end:
            code = end.code or 0
        if code == 130:  # The Ctrl-C was meant for the test run.
            raise KeyboardInterrupt
        out.seek(0)
        err.seek(0)
        return code, out.buffer.read(), err.buffer.read()


class _Parent:
    """Our end of `fork_server.py`."""

    def __init__(self):
        self._socket, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._asking = threading.Lock()
        self._home = tempfile.TemporaryDirectory()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("fork_server.py")],
                env={"HOME": self._home.name},
                stdin=theirs,
                stdout=DEVNULL,
            )
        atexit.register(self._close)

    def ask(self, fds=(), **request):
        with self._asking:
            socket.send_fds(self._socket, [json.dumps(request).encode()], fds)
            return json.loads(self._socket.recv(100))

    def _close(self):
        self._socket.close()
        self._process.wait()
        self._home.cleanup()


_parent = functools.cache(_Parent)


class Forked:
    """Like `subprocess.Popen`, for Parley's own programs."""

    @staticmethod
    def can_start(argv, options):
        # On macOS, the system's libraries are not safe to use after a fork.
        if platform.system() != "Linux" or not all(isinstance(each, str) for each in argv):
            return False
        streams = [options[name] for name in ("stdin", "stdout", "stderr")]
        return (
            Path(argv[0]) in _PROGRAMS
            and len(json.dumps([argv, options["env"]])) < _LONGEST_REQUEST
            and options.keys() <= {"env", "cwd", "stdin", "stdout", "stderr", "bufsize"}
            and all(hasattr(each, "fileno") or each in (PIPE, DEVNULL) for each in streams)
        )

    def __init__(self, argv, *, env, cwd, stdin, stdout, stderr, bufsize=-1):
        self.args, self.returncode = argv, None
        self._reaping = threading.RLock()  # One thread may kill it while another waits for it.
        with ExitStack() as stack:
            fds = []
            for name, wanted in {"stdin": stdin, "stdout": stdout, "stderr": stderr}.items():
                ours, theirs = None, wanted
                if wanted == PIPE:
                    ends = list(map(open, os.pipe(), ("rb", "wb"), (bufsize, bufsize)))
                    theirs, ours = ends if name == "stdin" else reversed(ends)
                    stack.enter_context(theirs)
                elif wanted == DEVNULL:
                    theirs = stack.enter_context(open(os.devnull, "r+b"))
                setattr(self, name, ours)
                fds.append(theirs.fileno())
            self.pid = _parent().ask(fds, argv=argv, env=env, cwd=str(cwd))

    def communicate(self, given=None, timeout=None):
        def feed():
            with suppress(BrokenPipeError), self.stdin:
                self.stdin.write(given or b"")

        def read(stream):
            return stream.read() if stream and not stream.closed else None

        pool = ThreadPoolExecutor()
        if self.stdin and not self.stdin.closed:
            pool.submit(feed)
        outputs = tuple(pool.map(read, (self.stdout, self.stderr), timeout=timeout))
        self.wait(timeout)
        pool.shutdown()  # Not after a timeout: its threads end only with the process.
        return outputs

    def poll(self):
        with self._reaping:
            if self.returncode is None:
                self.returncode = _parent().ask(poll=self.pid)
            return self.returncode

    def wait(self, timeout=None):
        began = time.monotonic()
        while self.poll() is None:
            if timeout is not None and time.monotonic() - began > timeout:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.002)
        return self.returncode

    def send_signal(self, number):
        with self._reaping:
            if self.poll() is None:  # Only a poll reaps it, so the pid is still its own.
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for stream in filter(None, (self.stdin, self.stdout, self.stderr)):
            with suppress(BrokenPipeError):
                stream.close()
        self.wait()
