"""Windows is strict about files that are open, loose about their names, and fond of text mode."""

import os
import threading

import pytest

from parley_client import ParleyError
from parley_client.operations import pruning
from parley_client.store.channel import open_channel
from parley_client.store.lock import Lock
from tests.daemon.wire import Wire, await_waiters, wait_request
from tests.store.local import Local, line, numbered


def test_locks_exclude_share_and_leave_the_file_readable(c):
    one, two, three = (Lock(c.store.locks, "x.lock") for _ in range(3))
    assert one.acquire(0)
    os.write(one.fd, b"note")
    assert c.store.locks.read("x.lock") == b"note"
    assert (two.acquire(0), two.acquire(0, shared=True)) == (False, False)
    one.release()
    assert (one.acquire(0, shared=True), two.acquire(0, shared=True)) == (True, True)
    one.release()
    assert not three.acquire(0)
    two.release()
    assert not three.is_shared()


def test_an_append_lands_after_one_made_since_opening(c):
    with c.store.channels.opened("x", os.O_RDWR | os.O_APPEND | os.O_CREAT) as fd:
        c.store.channels.append_line("x", b"one\x1a\n")
        os.lseek(fd, 0, os.SEEK_SET)
        os.write(fd, b"two\n")
        assert os.lseek(fd, 0, os.SEEK_CUR) == 9
    assert c.store.channels.read("x") == b"one\x1a\ntwo\n"


def test_drop_rebuild_and_prune_while_a_reader_has_the_files_open(c, world):
    c.append(line("old") * 200)
    c.send("last")
    with open_channel(c.store, "c") as reader:
        c.drop(201)
        (c.state / "c.summary").unlink()
        assert c.send("again") == 202
        assert (c.state / "c.summary").exists()
        assert c.do(pruning.prune, days=0)
        assert Local(world, "a", "b").send("anew") == 1
        assert reader.transcript.at(0)["text"] == "old"
    assert c.log() == [(1, "anew")]
    assert not list(world.store.rglob("*.tmp"))


def test_replacing_waits_for_a_reader(c):
    c.store.state.replace("x", b"old")
    threading.Timer(0.2, os.close, [c.store.state.open("x")]).start()
    c.store.state.replace("x", b"new")
    assert c.store.state.read("x") == b"new"


@pytest.mark.parametrize("name", ["nul", "Con", "COM1"])
def test_a_devices_name_is_refused(world, name):
    with pytest.raises(ParleyError, match=f"reserves the name {name}"):
        Local(world, "a", name=name)


def test_a_directory_in_a_files_place_is_refused_by_name(c):
    c.path.mkdir()
    with pytest.raises(ParleyError, match=r"c\.jsonl is a symlink or not a regular file"):
        c.send("x")


def test_a_wait_sees_its_channel_under_another_spelling(c, world):
    world.start_daemon()
    with Wire(world) as wire:
        wire.write(wait_request())
        await_waiters(world, 1)
        with c.path.with_name("C.jsonl").open("ab") as transcript:  # As the .NET tool may.
            transcript.write(line("x"))
        assert numbered(wire.read()["result"]["messages"]) == [(1, "x")]


def test_another_spelling_of_a_channel_is_refused(c, world):
    with pytest.raises(ParleyError, match="cannot tell C from it"):
        Local(world, name="C").send("x")


def test_concurrent_senders(routed, c):
    texts = [f"m{n}" for n in range(8)]
    senders = [routed.start("send", "c", "--as", "a", "--to", "b", "-m", text) for text in texts]
    told = [(int(sender.finish().out), text) for sender, text in zip(senders, texts, strict=True)]
    assert c.log() == sorted(told)
    assert [seq for seq, _ in c.log()] == list(range(1, 9))
