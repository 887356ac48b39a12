import platform

import psutil
import pytest

from parley_client.operations import history
from tests.daemon.wire import Wire, request, send_request
from tests.store.local import line
from tests.support import until


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators are not tuned")
def test_large_messages_leave_no_memory_behind(c, world):
    daemon = psutil.Process(world.start_daemon().pid)
    with Wire(world) as wire:
        wire.ask(send_request("small"))
        before = daemon.memory_info().rss
        for letter in "xyz":
            seq = wire.ask(send_request(letter * (4 << 20)))["result"]["seq"]
            assert wire.ask(request("messages.show", channel="c", seq=seq))["result"]
        wire.ask(send_request("small again"))
        until(lambda: daemon.memory_info().rss < before + (4 << 20), "the memory to be returned")


@pytest.mark.skipif(platform.system() != "Linux", reason="other allocators are not tuned")
@pytest.mark.parametrize("own", [None, "glibc.malloc.arena_max=3"])
def test_the_allocator_is_tuned_unless_the_user_has_done_so(world, own):
    world.env |= {"GLIBC_TUNABLES": own} if own else {}
    started_with = psutil.Process(world.start_daemon().pid).environ()
    assert started_with["GLIBC_TUNABLES"].startswith(own or "glibc.malloc.tcache_count=0")


def test_an_index_that_could_not_be_saved_is_not_kept(c):
    c.append(line("x") * 2000)
    with c.locked():
        assert c.do(history.messages_show, seq=2000)["text"] == "x"
    assert not c.store.remembered
    c.do(history.messages_show, seq=2000)
    assert c.store.remembered
