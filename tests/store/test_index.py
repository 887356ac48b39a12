"""The index is a cache: whatever happens to it, the answers are those of the transcript."""

import os
import random
import shutil
from binascii import crc32

import pytest

from parley_client import ParleyError
from parley_client.operations import history, pruning
from tests.store.local import line, restore, saved
from tests.support import posix_only

COUNT = 300
FILES = ("c.summary", "c.entries", "c.routes")


@pytest.fixture
def big(c):
    """Every third message is for a, the rest for b. All are in the saved index."""
    for n in range(1, COUNT + 1):
        c.append(line(f"m{n}", *("ba" if n % 3 else "ab"), id=f"k{n}"))
    c.log()
    for name in FILES:
        assert (c.state / name).stat().st_size
    return c


def check(c, dropped=()):
    expected = [(n, f"m{n}") for n in range(1, COUNT + 1) if n not in dropped]
    for_b = [each for each in expected if each[0] % 3]
    assert c.log() == expected
    members = c.members()
    assert members["a"]["messageCount"] == len(for_b)
    assert members["a"]["unread"] == len(expected) - len(for_b)
    assert c.do(history.messages_show, seq=150)["text"] == "m150"
    assert c.recv(last_seen=100) == [each for each in for_b if each[0] > 100]
    assert [c.send(f"m{n}", id=f"k{n}") for n in (1, 149, 299)] == [1, 149, 299]


def summary_of(body):
    return b"%08x %b" % (crc32(body), body)


HARM = {
    "empty": lambda data: b"",
    "halved": lambda data: data[: len(data) // 2],
    "grown": lambda data: data + b"\1" * 96,
    "garbage": lambda data: random.Random(1).randbytes(len(data)),
    "garbage after the start": lambda data: data[:8] + random.Random(1).randbytes(len(data) - 8),
    "zeros after the start": lambda data: data[:8].ljust(len(data), b"\0"),
    "not JSON": lambda data: summary_of(b"{"),
    "other JSON": lambda data: summary_of(b"[]"),
    "other keys": lambda data: summary_of(b'{"layout":1}'),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("harm", [*HARM, "deleted"])
def test_a_harmed_index_changes_no_answer(big, name, harm):
    path = big.state / name
    if harm == "deleted":
        path.unlink()
    else:
        later = path.stat().st_mtime + 1  # The file system's clock may not have ticked yet.
        path.write_bytes(HARM[harm](path.read_bytes()))
        os.utime(path, (later, later))
    check(big)
    assert big.send("next") == COUNT + 1


def test_a_saved_index_is_used_and_not_rebuilt(big):
    before = [(big.state / name).read_bytes() for name in FILES]
    check(big)
    assert [(big.state / name).read_bytes() for name in FILES] == before
    for _ in range(150):
        big.send("more")
    big.drop(2)
    big.log()
    grown = (big.state / "c.routes").read_bytes()
    assert len(grown) > len(before[2])
    assert grown[:8] == before[2][:8]


def test_a_drop_in_the_saved_part(big):
    dropped = (2, 3, 200, COUNT)
    for seq in dropped:
        big.drop(seq)
    check(big, dropped)
    shutil.rmtree(big.state)
    check(big, dropped)
    assert big.send("m2", id="k2") == 2
    assert big.send("next") == COUNT + 1


@posix_only("time of a file's last change that cannot be set")
@pytest.mark.parametrize("names", [FILES, FILES[:1]], ids=["whole", "summary"])
def test_a_copy_from_before_a_drop_is_not_believed(big, tmp_path, names):
    shutil.copytree(big.state, tmp_path / "backup")
    big.drop(big.send("wrong"))
    big.drop(200)
    for name in names:
        restore(big.state / name, *saved(tmp_path / "backup" / name))
    check(big, [200])


def test_an_id_belongs_to_its_role_and_content(big):
    with pytest.raises(ParleyError, match="#1,"):
        big.send("other", id="k1")
    assert big.send("other", role="b", to="a", id="k1") == COUNT + 1


def test_ids_are_found_across_saves(c):
    first = [c.send("x", id=f"k{n}") for n in range(150)]
    assert first == [c.send("x", id=f"k{n}") for n in range(150)] == list(range(1, 151))


def test_unread_counts_across_the_saved_part_and_the_tail(big):
    big.send("tail")
    assert big.members()["b"]["unread"] == 201
    big.send("reply", role="b", to="a", last_seen=150)
    assert big.members()["b"]["unread"] == 101
    big.recv(last_seen=150)
    assert big.members()["b"]["unread"] == 0


@pytest.mark.parametrize("in_place", [True, False])
@pytest.mark.parametrize("after", [0, 1, 5])
def test_a_drop_by_the_dotnet_tool(big, in_place, after):
    kept = b"".join(big.path.read_bytes().splitlines(keepends=True)[:-1])
    scratch = big.path if in_place else big.path.with_suffix(".jsonl.tmp")
    scratch.write_bytes(kept + line("n300", id="k300") * after)
    scratch.replace(big.path)
    assert big.recv(last_seen=299) == [(300 + n, "n300") for n in range(after)]
    assert big.send("next") == COUNT + after


@pytest.mark.parametrize("pruner", ["parley", "dotnet"])
@pytest.mark.parametrize("count", [0, 2, 400])
def test_a_pruned_name_starts_afresh(big, world, pruner, count):
    big.send("last")
    big.recv()
    if pruner == "parley":
        lock = big.lock.stat().st_ino
        assert big.do(pruning.prune, days=0)
        assert (os.listdir(world.channels), big.lock.stat().st_ino) == ([], lock)
    else:
        for path in world.channels.iterdir():
            path.unlink()
    big.join("a")
    big.join("b")
    big.append(line("new", ts="2021-01-01T00:00:00.0000000+00:00") * count)
    assert big.send("m1", id="k1") == count + 1
    assert big.members()["b"]["unread"] == count + 1


def test_a_long_history_with_a_long_line(c):
    c.append(line("x") * 40000 + line("y" * 2**20, to="a", sender="b") + line("x") * 30000)
    assert c.send("last") == 70002
    assert c.recv("a") == [(40001, "y" * 2**20)]
    assert c.members()["b"]["unread"] == 70001
