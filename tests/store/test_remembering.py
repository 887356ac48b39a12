"""A process that has had a channel open sees what a new process would see."""

import os
import shutil
import time

import pytest

from parley_client.operations import pruning
from parley_client.store import records
from tests.store.local import Local, line

CHANGES = {
    "send": lambda other: other.send("new"),
    "drop": lambda other: other.drop(len(other.log()) - 1),
    "damage": lambda other: other.damage(len(other.log())),
    "torn": lambda other: other.append(line("torn")[:30]),
    "unterminated": lambda other: other.append(line("whole")[:-1]),
    "read": lambda other: other.recv(),
    "join": lambda other: other.join("x"),
    "rewritten": lambda other: other.path.write_bytes(line("anew") * 200),
    "no state": lambda other: shutil.rmtree(other.state),
}


@pytest.mark.parametrize("history", [3, 70], ids=["unsaved", "saved"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_by_another_process(world, c, change, history):
    for number in range(history):
        c.send(str(number))
        if not number:
            c.recv()
    before = c.log(), c.members()
    CHANGES[change](Local(world))
    fresh = Local(world)
    assert (c.log(), c.members()) == (fresh.log(), fresh.members())
    assert change in ("torn", "no state") or (c.log(), c.members()) != before
    seq = c.send("last")
    assert Local(world).log()[-1] == (seq, "last")


def test_a_line_is_indexed_once(c, monkeypatch):
    for number in range(10):
        c.send(str(number))
    decoded, decode = [], records.decode
    monkeypatch.setattr(records, "decode", lambda each: decoded.append(each) or decode(each))
    c.send("only this")
    assert len(decoded) == 1


def test_a_hard_linked_copy_of_a_position_stays_as_it_was(c, tmp_path):
    c.send("one")
    c.recv()
    (tmp_path / "copy").hardlink_to(c.state / "c.positions")
    before = (tmp_path / "copy").read_bytes()
    c.send("two")
    c.recv()
    assert (tmp_path / "copy").read_bytes() == before != (c.state / "c.positions").read_bytes()


def test_a_first_join_is_forgotten_when_another_process_prunes(world):
    c, other = Local(world, "a"), Local(world)
    other.send("x")
    assert other.do(pruning.prune, days=0)
    c.join("a")
    assert list(other.members()) == ["a"]


def test_a_roster_that_is_replaced_within_one_tick(c):
    tick = (int(time.time()) + 60,) * 2  # Still the latest, however slowly this runs.
    os.utime(c.roster, tick)
    c.members()
    c.roster.write_bytes(c.roster.read_bytes().replace(b'"b"', b'"x"'))
    os.utime(c.roster, tick)
    assert list(c.members()) == ["a", "x"]


def test_a_roster_at_rest_is_read_once(c, monkeypatch):
    os.utime(c.roster, (1e9, 1e9))
    c.members()
    monkeypatch.delattr(records, "decode_object")
    assert list(c.members()) == ["a", "b"]
