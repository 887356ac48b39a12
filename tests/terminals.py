"""A command on a real pseudo-terminal, which a test then closes as a person closes a window."""

import os
import select
import signal
import threading
from contextlib import contextmanager, suppress

from tests.support import TIMEOUT, until

# The session's leader. Only that is sent SIGHUP, and a shell that catches it passes nothing on.
PARENTS = {
    "catches": 'trap : HUP; "$@"; exit $?',
    "ignores": "trap '' HUP; \"$@\"; exit $?",
    "none": 'exec "$@"',
}


class Terminal:
    def __init__(self, world, script, command, **options):
        self._ours, theirs = os.openpty()
        self._closing = threading.Event()
        self.shown = b""
        self.process = world.spawn(
            *("sh", "-c", script, "sh", *command),
            preexec_fn=lambda: os.login_tty(os.dup(theirs)),
            env={"TERM": "xterm"},
            **options,
        ).process
        os.close(theirs)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with suppress(OSError):
            while not self._closing.is_set():
                if select.select([self._ours], [], [], 0.02)[0]:
                    self.shown += os.read(self._ours, 1 << 16)

    def expect(self, text):
        until(lambda: text.encode() in self.shown, f"{text} on the terminal")

    def type(self, text):
        os.write(self._ours, text.encode())

    def close(self):
        if not self._closing.is_set():
            self._closing.set()
            self._reader.join()
            os.close(self._ours)

    def hang_up(self):
        """Returns the command's exit code."""
        self.close()
        return self.process.wait(TIMEOUT)


@contextmanager
def terminal(world, *command, parent="catches", script=None, **options):
    opened = Terminal(world, script or PARENTS[parent], command, **options)
    try:
        yield opened
    finally:
        opened.close()
        if opened.process.poll() is None:  # So the group is still the one that we started.
            os.killpg(opened.process.pid, signal.SIGKILL)
