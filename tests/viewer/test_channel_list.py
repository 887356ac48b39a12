"""The viewer's list follows the store, and opens only the channels that were written."""

import errno
from contextlib import closing

import pytest

from parley_client.errors import ParleyError
from parley_client.operations import channels, pruning
from parley_client.store.home import Store
from parley_client.transport.router import Router
from parley_client.viewer import channel_list
from tests.store.local import Local, line
from tests.support import until


@pytest.fixture
def listed(world, monkeypatch):
    monkeypatch.setattr(channel_list, "REST", 10**9)
    with closing(channel_list.ChannelList(Router(Store(str(world.store))))) as listed:
        yield listed


def sees(listed, expected):
    until(lambda: {name: x["unread"].get("b") for name, x in listed.look().items()} == expected)


def test_it_follows_joins_sends_reads_and_prunes(world, listed):
    sees(listed, {})
    c = Local(world, "a", "b")
    sees(listed, {"c": 0})
    d = Local(world, "a", "b", name="d")
    c.send("One.")
    d.append(line("From the .NET tool."))
    sees(listed, {"c": 1, "d": 1})
    c.send("Read it.", to="a", role="b")
    sees(listed, {"c": 1, "d": 1})
    c.recv()
    sees(listed, {"c": 0, "d": 1})
    (c.state / "c.positions").unlink()
    (world.channels / "c.b.cursor").unlink()
    d.do(pruning.prune, days=0)
    sees(listed, {"c": 1})


def test_a_channel_at_rest_is_not_opened_again(world, listed, monkeypatch):
    c, _ = Local(world, "a", "b"), Local(world, "b", name="d")
    sees(listed, {"c": 0, "d": 0})
    opened, summary = set(), channels._summary
    monkeypatch.setattr(channels, "_summary", lambda x: opened.add(x.name) or summary(x))
    c.send("One.")
    sees(listed, {"c": 1, "d": 0})
    assert opened == {"c"}


def test_a_change_is_not_lost_with_a_look_that_fails(world, listed, monkeypatch):
    c = Local(world, "a", "b")
    sees(listed, {"c": 0})
    c.send("One.")
    with monkeypatch.context() as patch, pytest.raises(ParleyError):
        patch.setattr(channels, "_summary", refuse)
        until(lambda: not listed.look())
    sees(listed, {"c": 1})


def test_with_no_watches_left(world, listed, monkeypatch):
    monkeypatch.setattr(channel_list, "Watcher", refuse)
    c = Local(world, "a", "b")
    sees(listed, {"c": 0})
    c.send("One.")
    sees(listed, {"c": 1})


def refuse(_):
    raise OSError(errno.EMFILE, "Too many open files")
