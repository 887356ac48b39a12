"""A raw client of a test's own daemon, and a daemon that fails at a chosen point."""

import io
import json
import sys

from parley_client.transport.link import connect
from tests.support import TIMEOUT, until


def request(method, id=1, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def send_request(text, id=1, channel="c"):
    params = {"channel": channel, "role": "a", "sid": "a", "id": text[:50], "text": text}
    return {"jsonrpc": "2.0", "id": id, "method": "send", "params": params | {"to": ["b"]}}


def wait_request(id=1, **more):
    return request("recv.wait", id, channel="c", role="b", sid="b", last_seen=0, **more)


class _Incoming(io.RawIOBase):
    def __init__(self, connection):
        self._connection = connection

    def readable(self):
        return True

    def readinto(self, buffer):
        data = self._connection.recv(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class Wire:
    def __init__(self, world):
        self.socket = connect(world.socket, TIMEOUT)
        self._file = io.BufferedReader(_Incoming(self.socket))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._file.close()
        self.socket.close()

    def write(self, value):
        data = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.socket.sendall(data + b"\n")

    def read(self):
        """The next answer, or None once the daemon has closed the connection."""
        return json.loads(self._file.readline() or "null")

    def ask(self, value):
        self.write(value)
        return self.read()


def await_waiters(world, count):
    with Wire(world) as wire:
        until(lambda: wire.ask(request("daemon.status"))["result"]["waiters"] == count, "waiters")


def start_waiter(world, **options):
    arguments = ("recv", "c", "--as", "b", "--last-seen", 0, "--wait", "--json")
    waiter = world.start(*arguments, **options)
    await_waiters(world, 1)
    return waiter


def start_altered_daemon(world, prelude):
    """Like `world.start_daemon`, after running `prelude` in the daemon's process."""
    code = f"import os, signal\n{prelude}\nfrom parleyd.main import main\nraise SystemExit(main())"
    world.daemon = world.spawn(sys.executable, "-c", code).process
    record = world.store / "daemon.json"
    until(record.exists, "the daemon")
    world.socket = json.loads(record.read_text())["socket"]


def at_first_append(action, *, written):
    """A prelude that runs `action` under the channel's lock, before or after the write."""
    return f"""
from parley_client.store.folder import Folder
append = Folder.append_line
def altered(*arguments):
    Folder.append_line = append
    offset = append(*arguments) if {written} else None
    {action}
    return offset if {written} else append(*arguments)
Folder.append_line = altered
"""
