"""Imports Parley once, then forks one of its programs for each request on its stdin.

The imports are most of what a program costs a test. `Forked` in `shortcuts.py` is the client.
"""

import gc
import json
import os
import pkgutil
import signal
import socket
import sys
import time
from contextlib import suppress

import parley_client.__main__
import parleyd.main
from parley_client.cli.commands import COMMANDS

ENTRY_POINTS = {
    "build-it-out": parley_client.__main__.build_it_out,
    "parley": parley_client.__main__.main,
    "parleyd": parleyd.main.main,
}

# What the entry points import late. One that is missing here only costs time.
LATE = (
    "parleyd.lifecycle",
    "parley_client.cli.main",
    *(f"parley_client.cli.{each.action.rpartition('.')[0]}" for each in COMMANDS.values()),
    "parley_client.bridges.frames",
    "parley_client.bridges.mcp.bridge",
    "parley_client.bridges.mcp.toolbox",
    "parley_client.handwritten",
    "parley_client.process_table",
    "parley_client.structuring",
    "parley_client.transport.link",
    "platformdirs",
)


def serve():
    """Returns only in a child, with the request that it was forked for."""
    with socket.socket(fileno=os.dup(0)) as client:
        while True:
            data, fds, _, _ = socket.recv_fds(client, 1 << 16, 3)
            if not data:
                sys.exit()
            request = json.loads(data)
            if "poll" in request:
                ended, status = os.waitpid(request["poll"], os.WNOHANG)
                answer = os.waitstatus_to_exitcode(status) if ended else None
            elif (answer := os.fork()) == 0:
                return request, fds
            for fd in fds:
                os.close(fd)
            client.send(json.dumps(answer).encode())


def main():
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # After Ctrl-C, tests still need it to clean up.
    for name in LATE:
        pkgutil.resolve_name(name)
    gc.freeze()  # Or each child's first collection would copy every page.
    request, fds = serve()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number, fd in enumerate(fds):
        os.dup2(fd, number)
        os.close(fd)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    time.tzset()
    sys.argv = request["argv"]
    return ENTRY_POINTS[os.path.basename(sys.argv[0])]()


if __name__ == "__main__":
    code = main()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(code)  # Taking the interpreter apart would copy every page.
