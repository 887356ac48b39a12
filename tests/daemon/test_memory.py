import string

import psutil
import pytest

from parley_client.operations import history
from tests.daemon.wire import Wire, request, send_request
from tests.store.local import line

pytestmark = pytest.mark.slow


def test_large_messages_do_not_add_up_in_memory(c, world):
    daemon = psutil.Process(world.start_daemon().pid)
    size = 1 << 20

    def memory_after(letters):
        for letter in letters:
            seq = wire.ask(send_request(letter * size))["result"]["seq"]
            assert wire.ask(request("messages.show", channel="c", seq=seq))["result"]
        return daemon.memory_info().rss

    with Wire(world) as wire:
        warm = memory_after("abcdef")
        assert memory_after(string.ascii_letters) < warm * 1.25


def test_an_index_that_could_not_be_saved_is_not_kept(c):
    c.append(line("x") * 2000)
    with c.locked():
        assert c.do(history.messages_show, seq=2000)["text"] == "x"
    assert not c.store.remembered
    c.do(history.messages_show, seq=2000)
    assert c.store.remembered
