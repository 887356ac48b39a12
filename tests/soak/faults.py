"""What goes wrong. Each fault lasts for a `with` block, and counts only if it took effect."""

import errno
import os
import signal
import subprocess
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress

from parley_client.store.index_files import SUFFIXES
from tests.store.local import Local

ENDING_THE_DAEMON = ("killed", "stopped")
NAMES = (*ENDING_THE_DAEMON, "frozen", "index_deleted", "disk_full", "copied", "restored", "edited")


def mount_disk(path, size):
    path.mkdir()
    options = f"size={size},mode=700"
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "parley", path], check=True)


@contextmanager
def filled(directory):
    filler = directory / "filler"
    with filler.open("wb", buffering=0) as file:
        try:
            while True:
                file.write(bytes(1 << 20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
    yield
    filler.unlink()


class Faults:
    def __init__(self, world, doubts):
        self._world = world
        self._doubts = doubts
        self.struck = Counter(dict.fromkeys(NAMES, 0))
        self.removed = defaultdict(bytes)
        """For each channel, the lines that were edited out of it."""

    @contextmanager
    def killed(self):
        if self._world.stop_daemon(signal.SIGKILL) == -signal.SIGKILL:
            self.struck["killed"] += 1
        yield
        self._world.start_daemon()

    @contextmanager
    def stopped(self):
        assert self._world.stop_daemon() == 0
        self.struck["stopped"] += 1
        yield
        self._world.start_daemon()

    @contextmanager
    def frozen(self):
        self._world.daemon.send_signal(signal.SIGSTOP)
        _, status = os.waitpid(self._world.daemon.pid, os.WUNTRACED)
        if os.WIFSTOPPED(status):
            self.struck["frozen"] += 1
        yield
        self._world.daemon.send_signal(signal.SIGCONT)

    @contextmanager
    def index_deleted(self):
        files = [path for path in self._world.store.glob("state/*") if path.suffix in SUFFIXES]
        for path in files:
            with suppress(FileNotFoundError):
                path.unlink()
        if files:
            self.struck["index_deleted"] += 1
        yield

    @contextmanager
    def disk_full(self):
        before = self._doubts["disk_full"]
        with filled(self._world.store):
            yield
        if self._doubts["disk_full"] > before:
            self.struck["disk_full"] += 1

    @contextmanager
    def copied(self):
        for channel in self._channels():
            with channel.locked():
                for path in self._world.store.glob(f"[cs]*/{channel.name}.*"):
                    _save_by_rename(path, path.read_bytes())
                    self.struck["copied"] += 1
        yield

    @contextmanager
    def restored(self):
        """Read positions and notices come back from a backup, and so lag behind."""
        patterns = ("state/*.positions", "state/*.notices")
        backup = {p: p.read_bytes() for each in patterns for p in self._world.store.glob(each)}
        yield
        for path, data in backup.items():
            with Local(self._world, name=path.stem).locked():
                if path.read_bytes() != data:
                    self.struck["restored"] += 1
                _save_by_rename(path, data)

    @contextmanager
    def edited(self):
        """As `sed -i 1,2d` does it. These lines were read in an earlier round."""
        for channel in self._channels():
            with channel.locked():
                lines = channel.path.read_bytes().splitlines(keepends=True)
                self.removed[channel.name] += b"".join(lines[:2])
                _save_by_rename(channel.path, b"".join(lines[2:]))
                self.struck["edited"] += 1
        yield

    def _channels(self):
        rosters = self._world.channels.glob("*.roster.jsonl")
        return [Local(self._world, name=path.name.partition(".")[0]) for path in rosters]


def _save_by_rename(path, data):
    scratch = path.with_name("scratch")
    scratch.write_bytes(data)
    scratch.replace(path)
