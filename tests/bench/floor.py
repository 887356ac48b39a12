"""The least that a daemon could do for a send: append and fsync, in a thread, and reply."""

import os
import socket
import sys
from contextlib import contextmanager

import trio


@contextmanager
def client(world):
    """Starts the server, and yields the function that makes one round trip."""
    address = world.runtime / "floor"
    server = world.spawn(world.programs / "python", "-P", __file__, address, world.home / "floor")
    assert server.process.stdout.readline() == b"ready\n", server.finish()
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(address))

        def round_trip():
            connection.sendall(b"x" * 149 + b"\n")
            assert connection.recv(16) == b"ok\n"

        yield round_trip


def append(fd, line):
    os.write(fd, line)
    os.fsync(fd)


async def serve(address, path):
    fd = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    async def answer(stream):
        async for line in stream:
            await trio.to_thread.run_sync(append, fd, line)
            await stream.send_all(b"ok\n")

    listening = trio.socket.socket(trio.socket.AF_UNIX)
    await listening.bind(address)
    listening.listen()
    print("ready", flush=True)
    await trio.serve_listeners(answer, [trio.SocketListener(listening)])


if __name__ == "__main__":
    trio.run(serve, *sys.argv[1:])
