"""What `parley watch` costs while nothing happens, in a terminal of 80×24 on 5,000 channels.

It is measured on a channel, and on the team with five running sessions. The share is CPU time over
20 s, once the screen is drawn, with the daemon's added on that route. The viewer's look at every
channel comes too seldom to fall in that time, so the most that it can cost is added.
"""

import os
import pty
import shutil
import termios
import threading
from contextlib import suppress

from parley_client.viewer.channel_list import REST
from tests.bench.measuring import ROUTES, Figure, await_rest, cpu_share, world_on
from tests.store.local import Local
from tests.support import TIMEOUT, until
from tests.wake.agents import Claude

_CHANNELS = 5000
_TEAM = ("lead", "w1", "w2", "w3", "w4")


def measure(directory, programs):
    for route in ROUTES:
        with world_on("direct", directory / route, programs) as world:
            _populate(world)
            if route == "daemon":
                world.start_daemon()
                await_rest(world.daemon.pid)
            share = _idle_share(world, ["room"], b"room10", b"Unread.")
            for role in _TEAM:
                agent = Claude(world, f"session-{role}")
                agent.set_state("idle")
                agent.join(role, channel="team")
            on_team = _idle_share(world, [], b"idle")
        detail = "viewer and daemon together" if route == "daemon" else ""
        yield Figure(f"Idle viewer, {route}, on 5,000 channels", share, "% of a core", 2, detail)
        yield Figure(f"Idle viewer, {route}, on a team", on_team, "% of a core", 2, detail)


def _populate(world):
    model = Local(world, "a", "b", name="room")
    model.send("Read.")
    model.recv()
    model.send("Unread.")
    for path in list(world.store.glob("*/room.*")):
        for number in range(1, _CHANNELS):
            shutil.copy(path, path.with_name(path.name.replace("room", f"room{number}")))


def _idle_share(world, arguments, *expected):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    ends = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    viewer = world.start("watch", *arguments, env={"TERM": "xterm-256color"}, **ends).process
    os.close(theirs)
    drawn = bytearray()

    def read():
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while data := terminal.read(1 << 16):
                drawn.extend(data)

    threading.Thread(target=read, daemon=True).start()
    until(lambda: all(text in drawn for text in expected), "the first screen")
    share = sum(cpu_share(*(each.pid for each in (viewer, world.daemon) if each)))
    world.send("a", "human", "Awake?", channel="room")
    until(lambda: b"Awake?" in drawn, "the new message")
    viewer.terminate()
    viewer.wait(TIMEOUT)
    return share + 100 / REST
