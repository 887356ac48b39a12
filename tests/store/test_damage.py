"""Damage is skipped and reported. It renumbers nothing, and no seq is given out twice."""

import errno
import os
import re
import shutil

import pytest

from parley_client import ParleyError
from parley_client.store import journal, transcript
from tests.store import dotnet
from tests.store.local import line
from tests.support import posix_only


def test_a_torn_tail_is_closed_off(c, world):
    c.send("one")
    c.append(line("torn")[:50])
    assert world.send("a", "b", "two") == 2
    result = world.run("recv", "c", "--as", "b", "--last-seen", 0)
    assert "two" in result.out
    assert "damaged" in result.err.lower()
    assert c.recv() == [(1, "one"), (2, "two")]


def test_a_line_that_is_still_being_written_is_read_once_whole(c):
    c.append(line("x") * 100 + line("slow")[:50])
    assert c.recv(last_seen=100) == []
    c.append(line("slow")[50:])
    assert c.recv(last_seen=100) == [(101, "slow")]
    assert c.page()["damagedLines"] == []


def test_a_torn_roster_is_closed_off(c):
    c.roster.write_bytes(c.roster.read_bytes() + b'{"role":"x","si')
    c.join("d")
    assert list(c.members()) == ["a", "b", "d"]


@pytest.mark.parametrize("count", [5, 100])
@pytest.mark.parametrize("number", [1, 3])
def test_a_damaged_line_renumbers_nothing(c, count, number):
    sent = [(c.send(f"m{n}"), f"m{n}") for n in range(count)]
    c.damage(number)
    del sent[number - 1]
    assert c.recv() == sent
    assert c.page()["damagedLines"] == [number]
    assert c.recv(last_seen=4) == sent[3:]
    assert c.send("next") == count + 1


@pytest.mark.parametrize("keep", [0, 40])
@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("read", [True, False])
def test_a_damaged_last_line_keeps_its_seq(c, count, keep, read):
    for n in range(count):
        c.send(f"m{n}")
    if read:
        c.recv()
    c.damage(count, keep)
    assert c.recv(last_seen=count) == []
    assert c.send("next") == count + 1
    assert c.recv(last_seen=count) == [(count + 1, "next")]


def test_cursors_alone_keep_the_seq_of_a_damaged_last_line(c):
    c.append(line("x") * 3)
    c.recv()
    shutil.rmtree(c.state)
    c.damage(3)
    assert c.send("next") == 4


def test_a_tail_that_was_cut_off_keeps_its_seqs(c):
    c.send("one")
    size = c.path.stat().st_size
    c.send("two")
    os.truncate(c.path, size)
    assert c.send("three") == 3


def test_a_sender_is_told_where_its_bytes_landed(c, monkeypatch):
    c.send("one")
    append = c.store.channels.append_line
    ahead = iter([line("ahead") * 2])

    def crowded(name, data):
        c.append(next(ahead))
        offset = append(name, data)
        c.append(line("behind"))
        return offset

    monkeypatch.setattr(c.store.channels, "append_line", crowded)
    assert c.send("mine") == 4
    assert c.log()[3:] == [(4, "mine"), (5, "behind")]


def test_a_send_whose_fsync_failed_is_synced_by_its_repeat(c, monkeypatch):
    c.send("one")

    def fail(fd):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(os, "fsync", fail)
    if os.name == "posix":  # test_syncing.py makes a Mac's own call fail.
        monkeypatch.delattr("fcntl.F_FULLFSYNC", raising=False)
    for _ in range(2):
        with pytest.raises(ParleyError, match="Input/output"):
            c.send("two", id="k")
    monkeypatch.undo()
    assert c.send("two", id="k") == 2
    assert c.log() == [(1, "one"), (2, "two")]


@pytest.mark.parametrize("count", [3, 100])
@pytest.mark.parametrize("written", [0, 20, 90, 130, 1000])
def test_a_drop_that_died_halfway_is_finished(c, monkeypatch, count, written):
    sent = [(c.send(f"{'secret' * 9}{n}"), f"{'secret' * 9}{n}") for n in range(count)]
    write_at = transcript.write_at

    def die(fd, offset, data):
        write_at(fd, offset, data[:written])
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(transcript, "write_at", die)
        c.drop(2)
    del sent[1]
    assert c.log() == sent
    assert c.page()["damagedLines"] == []
    assert c.send("next") == count + 1
    assert b"secret" not in c.path.read_bytes().splitlines()[1]
    shutil.rmtree(c.state)
    assert c.log() == [*sent, (count + 1, "next")]


def test_a_journal_is_not_applied_to_a_later_transcript(c, monkeypatch):
    c.send("old")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(transcript, "write_at", lambda *_: 1 / 0)
        c.drop(1)
    c.path.write_bytes(line("new" * 50))
    assert c.send("next") == 2
    assert c.log() == [(1, "new" * 50), (2, "next")]


def test_a_line_torn_just_ahead_of_a_send_does_not_swallow_it(c, monkeypatch):
    c.send("one")
    write = os.write

    def tear_first(fd, data):
        if b'"two"' in data:
            monkeypatch.undo()
            c.append(line("torn")[:50])
        return write(fd, data)

    monkeypatch.setattr(os, "write", tear_first)
    seq = c.send("two")
    assert c.log() == [(1, "one"), (seq, "two")]
    assert c.page()["damagedLines"] == [2]


def test_a_journal_is_not_applied_to_a_line_that_has_lost_our_keys(c, monkeypatch):
    for text in ("one", "two"):
        c.send(text)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(transcript, "write_at", lambda *_: 1 / 0)
        c.drop(1)
    # On the same inode, as two rewrites by the .NET tool often leave it.
    c.path.write_bytes(re.sub(rb',"seq".*"', b"", c.path.read_bytes()))
    assert c.send("next") == 3
    assert c.log() == [(1, "one"), (2, "two"), (3, "next")]


@posix_only("renaming over an open file")
def test_a_rewrite_during_a_drop_harms_no_other_message(c, monkeypatch):
    for text in ("one", "two", "three", "four", "five"):
        c.send(text)
    begin = journal.begin

    def overtaken(*arguments):
        monkeypatch.undo()
        begin(*arguments)
        dotnet.drop(c.path)

    monkeypatch.setattr(journal, "begin", overtaken)
    c.drop(2)
    assert c.log() == [(1, "one"), (3, "three"), (4, "four")]
