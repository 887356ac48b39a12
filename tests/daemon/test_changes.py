"""A wait that the daemon holds ends on a change made behind the daemon's back."""

import pytest

from parley_client.operations import membership
from tests.daemon.wire import Wire, await_waiters, request, wait_request
from tests.store.local import Local, line, numbered


@pytest.fixture
def wire(c, world):
    world.start_daemon()
    with Wire(world) as wire:
        yield wire


def rewrite(c):
    scratch = c.path.with_suffix(".jsonl.tmp")
    scratch.write_bytes(line("x"))
    scratch.replace(c.path)


@pytest.mark.parametrize(
    "write",
    [lambda c: c.send("x"), lambda c: c.append(line("x")), rewrite],
    ids=["direct", "lock-free", "renamed"],
)
def test_an_append(c, world, wire, write):
    wire.write(wait_request())
    await_waiters(world, 1)
    write(c)
    assert numbered(wire.read()["result"]["messages"]) == [(1, "x")]


def test_a_join_on_a_new_channel(world, wire):
    wire.write(request("members.wait", channel="new", roles=["x", "y"]))
    await_waiters(world, 1)
    Local(world, "y", "x", name="new")
    assert [seat["role"] for seat in wire.read()["result"]] == ["x", "y"]


@pytest.mark.parametrize("code", ["role_taken", "not_joined"])
def test_a_lost_role(c, world, wire, code):
    wire.write(wait_request())
    await_waiters(world, 1)
    if code == "role_taken":
        c.join("b", "other", force=True)
    else:
        c.do(membership.members_remove, role="a", sid="a", member="b")
    assert wire.read()["error"]["data"]["code"] == code
