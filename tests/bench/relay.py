"""The least that a daemon could do for a delivery: append and fsync, and answer a blocked client.

The append runs in a thread, as in `floor`. The receiver is a process of its own, which asks for
each line and prints when it had it.
"""

import os
import socket
import sys
import time
from contextlib import contextmanager

import trio

_WAIT = b"wait\n"


@contextmanager
def clients(world):
    """Starts the relay and its receiver. Yields the function that sends, and the receiver."""
    address = world.runtime / "relay"
    program = world.programs / "python", "-P", __file__
    server = world.spawn(*program, address, world.home / "relay")
    assert server.process.stdout.readline() == b"ready\n", server.finish()
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(address))

        def send(text):
            connection.sendall(text.encode().ljust(149) + b"\n")
            assert connection.recv(16) == b"ok\n"

        yield send, world.spawn(*program, address).process


def receive(address):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        while True:
            connection.sendall(_WAIT)
            if not (line := connection.recv(256)):
                return
            print(time.perf_counter(), line.decode().strip(), flush=True)


def append(fd, line):
    os.write(fd, line)
    os.fsync(fd)


async def serve(address, path):
    fd = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    post, mail = trio.open_memory_channel(1)

    async def answer(stream):
        async for line in stream:
            if line == _WAIT:
                await stream.send_all(await mail.receive())
            else:
                await trio.to_thread.run_sync(append, fd, line)
                post.send_nowait(line)
                await stream.send_all(b"ok\n")

    listening = trio.socket.socket(trio.socket.AF_UNIX)
    await listening.bind(address)
    listening.listen()
    print("ready", flush=True)
    await trio.serve_listeners(answer, [trio.SocketListener(listening)])


if __name__ == "__main__":
    if len(sys.argv) == 2:
        receive(sys.argv[1])
    else:
        trio.run(serve, *sys.argv[1:])
