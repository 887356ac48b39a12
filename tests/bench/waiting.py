"""What a waiter costs while nothing happens.

Its share is its CPU time over 20 s, with the daemon's added on that route.
"""

from tests.bench.measuring import MILLION, ROUTES, Figure, await_rest, cpu_share, fill, world_on


def measure(directory, programs):
    for route in ROUTES:
        with world_on(route, directory, programs) as world:
            fill(world, "c", MILLION)
            world.run("messages", "show", "c", 1)  # Builds the index.
            if world.daemon:
                await_rest(world.daemon.pid)
            command = ("recv", "c", "--as", "b", "--last-seen", MILLION, "--wait")
            waiter = world.start(*command, env={"PARLEY_DAEMON": "auto"})
            pids = [each.pid for each in (waiter.process, world.daemon) if each]
            share = sum(cpu_share(*pids))
            assert world.status()["waiters"] == (1 if world.daemon else None)
            world.send("a", "b", "Still there?")
            assert "Still there?" in waiter.finish().out
            detail = "waiter and daemon together" if world.daemon else ""
            yield Figure(f"Idle waiter, {route}, at 1,000,000", share, "% of a core", 1, detail)
