"""What `parley watch` costs while nothing happens, in a terminal of 80×24 on 5,000 channels.

The share is CPU time over 20 s, once the list is drawn, with the daemon's added on that route.
The viewer's look at every channel comes too seldom to fall in that time, so the most that it can
cost is added.
"""

import os
import pty
import shutil
import termios
import threading
from contextlib import suppress

from parley_client.viewer.channel_list import REST
from tests.bench.measuring import ROUTES, Figure, cpu_share, world_on
from tests.store.local import Local
from tests.support import until

_CHANNELS = 5000


def measure(directory, programs):
    for route in ROUTES:
        with world_on("direct", directory / route, programs) as world:
            _populate(world)
            if route == "daemon":
                world.start_daemon()
            share = _idle_share(world) + 100 / REST
        detail = "viewer and daemon together" if route == "daemon" else ""
        yield Figure(f"Idle viewer, {route}, on 5,000 channels", share, "% of a core", 2, detail)


def _populate(world):
    model = Local(world, "a", "b", name="room")
    model.send("Read.")
    model.recv()
    model.send("Unread.")
    for path in list(world.store.glob("*/room.*")):
        for number in range(1, _CHANNELS):
            shutil.copy(path, path.with_name(path.name.replace("room", f"room{number}")))


def _idle_share(world):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    ends = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    viewer = world.start("watch", "room", env={"TERM": "xterm-256color"}, **ends).process
    os.close(theirs)
    drawn = bytearray()

    def read():
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while data := terminal.read(1 << 16):
                drawn.extend(data)

    threading.Thread(target=read, daemon=True).start()
    until(lambda: b"room10" in drawn and b"Unread." in drawn, "the list of channels")
    share = sum(cpu_share(*(each.pid for each in (viewer, world.daemon) if each)))
    world.send("a", "b", "Awake?", channel="room")
    until(lambda: b"Awake?" in drawn, "the new message")
    return share
