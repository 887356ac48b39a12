"""A channel driven in this process, for tests that need many operations or odd files."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from parley_client.operations import dropping, history, membership, receiving, sending
from parley_client.store.channel import perform
from parley_client.store.home import Store
from parley_client.store.lock import Lock
from tests.support import TIMEOUT, until


def line(text, to="b", sender="a", ts="2020-01-01T00:00:00.0000000+00:00", **more):
    """A message as a writer that is not Parley stores it."""
    record = {"ts": ts, "from": sender, "sid": sender, "text": text, "to": [to], **more}
    return json.dumps(record, separators=(",", ":"), ensure_ascii=False).encode() + b"\n"


def numbered(messages):
    return [(message["seq"], message["text"]) for message in messages]


def snapshot(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return {str(path): path.read_bytes() for path in files}


def saved(path):
    return path.read_bytes(), path.stat().st_mtime_ns


def restore(path, data, written):
    """As from a backup: with its old mtime, and at least one tick of the clock later."""

    def backdate():
        os.utime(path, ns=(written, written))
        return path.stat().st_ctime_ns > written

    path.write_bytes(data)
    until(backdate)


def needs(*command):
    """Skip unless this wrapper can run a program here."""
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    if subprocess.run([*command, "true"], capture_output=True).returncode:
        pytest.skip(f"{command[0]} cannot run here")
    return [shutil.which(command[0]), *command[1:]]


class Local:
    def __init__(self, world, *roles, name="c"):
        self.name = name
        self.store = Store(str(world.store))
        self.path = world.channels / f"{name}.jsonl"
        self.roster = world.channels / f"{name}.roster.jsonl"
        self.state = world.store / "state"
        self.lock = world.store / "locks" / f"{name}.lock"
        for role in roles:
            self.join(role)

    def do(self, operation, **params):
        return perform(operation, self.store, {"channel": self.name, **params})

    def join(self, role, sid=None, **more):
        return self.do(membership.join, role=role, sid=sid or role, wake="never", **more)

    def send(self, text, to="b", role="a", id=None, **more):
        key = id or os.urandom(8).hex()
        return self.do(sending.send, role=role, sid=role, id=key, text=text, to=[to], **more)["seq"]

    def page(self, role="b", last_seen=0):
        return self.do(receiving.recv, role=role, sid=role, last_seen=last_seen)

    def recv(self, role="b", last_seen=0):
        return numbered(self.page(role, last_seen)["messages"])

    def log(self):
        found, page = [], {"more": True}
        while page["more"]:
            page = self.do(history.messages_log, limit=0, after=found[-1][0] if found else 0)
            found += numbered(page["messages"])
        return found

    def members(self):
        return {each["role"]: each for each in self.do(membership.members_list)["members"]}

    def drop(self, seq):
        return self.do(dropping.drop, seq=seq, force=True)

    def append(self, data):
        """One write and no lock, like the .NET tool."""
        with self.path.open("ab", buffering=0) as file:
            file.write(data)

    def damage(self, number, keep=40):
        """Overwrite the end of a line in place, as a bad sector would."""
        lines = self.path.read_bytes().splitlines(keepends=True)
        with self.path.open("r+b") as file:
            file.seek(sum(map(len, lines[: number - 1])) + keep)
            file.write(b"\0" * (len(lines[number - 1]) - keep - 1))

    @contextmanager
    def locked(self):
        lock = Lock(self.store.locks, self.lock.name)
        assert lock.acquire(TIMEOUT)
        try:
            yield
        finally:
            lock.release()
