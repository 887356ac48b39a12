"""Threads race here as processes do: each operation opens its own descriptor for the lock."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from parley_client import ParleyError
from parley_client.operations import inbox
from parley_client.store import channel as channel_files
from parley_client.store.channel import perform
from parley_client.store.folder import system
from tests.store.local import Local, line
from tests.support import TIMEOUT, posix_only


def together(*jobs):
    barrier = threading.Barrier(len(jobs))

    def run(job):
        barrier.wait()
        return job()

    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(run, jobs))


def test_one_of_several_racing_joins_wins(world):
    def join(channel, sid):
        try:
            return channel.join("r", sid)["sid"]
        except ParleyError as error:
            assert error.code == "role_taken"
            return None

    for n in range(30):
        channel = Local(world, name=f"c{n}")
        told = together(*(lambda sid=sid, c=channel: join(c, sid) for sid in "wxyz"))
        assert list(filter(None, told)) == [channel.members()["r"]["sid"]]


def test_a_send_waits_for_the_one_before_it(c, world, monkeypatch):
    """The first is held between its checks and its write, so this race is never missed."""
    append = c.store.channels.append_line
    monkeypatch.setattr(channel_files, "WRITER_TIMEOUT", 0)

    def overtaken(name, data):
        with pytest.raises(ParleyError, match="locked by another process"):
            Local(world).send("x", id="k")
        return append(name, data)

    monkeypatch.setattr(c.store.channels, "append_line", overtaken)
    assert c.send("x", id="k") == 1
    assert c.log() == [(1, "x")]


def test_racing_repeats_store_one_message(c):
    for n in range(1, 21):
        assert together(*[lambda n=n: c.send("x", id=f"k{n}")] * 4) == [n] * 4


def test_drops_lose_no_send_and_show_readers_no_damage(c):
    c.append(line("old") * 10000)

    def send():
        return [(c.send(f"m{n}"), f"m{n}") for n in range(100)]

    def retract():
        return [c.drop(c.send("wrong" * 999))["seq"] for _ in range(50)]

    def read():
        return [c.page(last_seen=10000)["damagedLines"] for _ in range(50)]

    sent, dropped, damage = together(send, retract, read)
    assert c.log()[10000:] == sent
    assert sorted([*dropped, *dict(sent)]) == list(range(10001, 10151))
    assert not any(damage)


def test_a_half_overwritten_position_is_never_given_as_a_checkpoint(c, monkeypatch):
    """On its way from 19 to 20 it reads 29, and a `recv` from there would skip nine messages."""
    path = c.state / "c.positions"
    c.append(line("x") * 19)
    c.recv()
    old = path.read_bytes()
    c.append(line("x"))
    c.recv()
    new = path.read_bytes()
    c.append(line("unread") * 10)
    cut = new.index(b'"read":20') + len(b'"read":2')
    with ExitStack() as writer:
        writer.enter_context(c.locked())
        writer.callback(path.write_bytes, new)
        path.write_bytes(new[:cut] + old[cut:])
        try_lock = system.try_lock
        monkeypatch.setattr(
            system, "try_lock", lambda *lock: try_lock(*lock) or writer.close() or False
        )
        (box,) = perform(inbox.inbox, c.store, {"sid": "b"})["roles"]
    assert (box["lastSeen"], box["unread"]) == (20, 10)


@posix_only("fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_fork_neither_keeps_nor_ends_its_parents_lock(c, monkeypatch):
    monkeypatch.setattr(channel_files, "WRITER_TIMEOUT", 0)
    context = multiprocessing.get_context("fork")
    done = context.Event()
    with ExitStack() as stack, ExitStack() as held:
        held.enter_context(c.locked())
        idle = context.Process(target=done.wait, args=[TIMEOUT])
        tidy = context.Process(target=held.close)
        idle.start()
        stack.callback(idle.join)
        stack.callback(done.set)
        tidy.start()
        tidy.join()
        with pytest.raises(ParleyError, match="locked by another process"):
            c.send("too soon")
        held.close()
        assert c.send("x") == 1
