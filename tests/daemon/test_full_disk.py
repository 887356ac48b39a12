"""A file system that really is full, under a running daemon."""

import sys

from tests.daemon.wire import Wire, await_waiters, request, send_request, wait_request
from tests.soak.faults import filled, mount_disk
from tests.store.local import Local, needs, numbered
from tests.support import REPOSITORY, World


def test_the_daemon_refuses_writes_serves_reads_and_recovers(world):
    privately = needs("unshare", "--map-root-user", "--pid", "--mount-proc", "--kill-child")
    command = (*privately, sys.executable, "-m", __name__, world.home / "inner")
    assert world.spawn(*command, cwd=REPOSITORY).finish().out == "done\n"


def on_a_small_disk(world):
    mount_disk(world.store, 1 << 20)
    c = Local(world, "a", "b")
    world.start_daemon()
    long = "x" * 100_000
    with Wire(world) as wire, Wire(world) as waiter:
        assert wire.ask(send_request("one"))["result"]["seq"] == 1
        waiter.write(wait_request(newer_than=1))
        await_waiters(world, 1)
        with filled(world.store):
            assert wire.ask(send_request("one"))["result"]["seq"] == 1
            join = request("join", channel="new", role="a", sid="a", wake="never")
            for call in (send_request(long), send_request(long), join):
                assert wire.ask(call)["error"]["data"]["code"] == "disk_full"
            assert numbered(world.recv("b", env={"PARLEY_DAEMON": "require"})) == [(1, "one")]
        assert wire.ask(send_request(long))["result"]["seq"] == 2
        assert numbered(waiter.read()["result"]["messages"]) == c.log() == [(1, "one"), (2, long)]
        assert "result" in wire.ask(join)
    assert world.stop_daemon() == 0


if __name__ == "__main__":
    inner = World(sys.argv[1])
    try:
        on_a_small_disk(inner)
    finally:
        inner.close()
    print("done")
