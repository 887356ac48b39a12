import multiprocessing
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from functools import partial

import pytest
import trio

import parley_client
from parley_client import Channel, Mailbox, Member, ParleyError, TrioChannel
from parley_client.store import sessions
from parley_client.store.home import Store
from tests.cli.helpers import append
from tests.support import TIMEOUT, posix_only, until


@pytest.fixture
def pair(routed, monkeypatch):
    monkeypatch.setenv("PARLEY_DAEMON", routed.env["PARLEY_DAEMON"])
    with Channel("c", "a", home=routed.store) as a, Channel("c", "b", home=routed.store) as b:
        assert (a.join(), b.join()) == (0, 0)
        yield a, b


def test_the_public_names():
    assert all(hasattr(parley_client, name) for name in parley_client.__all__)
    assert not hasattr(parley_client, "Session")


def test_a_conversation(pair, routed):
    a, b = pair
    assert a.send("é one\n", to="b", expect_new=True, id="k") == 1
    assert a.send("é one", to=["b"], id="k") == 1
    assert a.members()[1] == Member(
        role="b", sid="b", wake="never", owner=False, unread=1, wakeable=False
    )
    (one,) = b.receive(0)
    assert (one.seq, one.sender, one.text, one.to, one.closed) == (1, "a", "é one", ("b",), False)
    b.send("on it", ack=1)
    b.send("done", broadcast=True, close=True, last_seen=1)
    assert [(m.text, m.to, m.closed) for m in a.wait(0)] == [
        ("[ack #1] on it", ("a",), False),
        ("done", (), True),
    ]
    assert routed.send("a", "b", "from the command") == 4
    assert [m.seq for m in b.receive(1)] == [4]
    b.leave()
    assert [member.role for member in a.members()] == ["a"]


def test_waits_time_out_or_return(pair, routed):
    a, b = pair
    assert b.wait(0, timeout=0) == b.wait(0, timeout=0.02) == []
    assert not a.wait_for_members(["b", "x"], timeout=0)
    with ThreadPoolExecutor() as pool:
        mail = pool.submit(b.wait, 0, timeout=TIMEOUT)
        arrival = pool.submit(b.wait_for_members, "x", timeout=TIMEOUT)
        routed.join("x")
        a.send("hello", to="b")
        assert [m.text for m in mail.result()] == ["hello"]
        assert arrival.result() is True


def test_threads_share_a_channel(pair):
    a, b = pair
    with ThreadPoolExecutor(4) as pool:
        told = list(pool.map(lambda number: a.send(str(number), to="b"), range(20)))
    assert {m.seq: m.text for m in b.receive(0)} == {seq: str(n) for n, seq in enumerate(told)}


@posix_only("fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_forked_children_share_a_channel(pair):
    a, b = pair

    def send_some(name):
        for number in range(20):
            seq = a.send(f"{name} {number}", to="b")
            assert a.log(after=seq - 1, limit=1)[0].text == f"{name} {number}"

    context = multiprocessing.get_context("fork")
    children = [context.Process(target=send_some, args=[name], daemon=True) for name in "xyz"]
    for child in children:
        child.start()
    for child in children:
        child.join(TIMEOUT)
    assert ([child.exitcode for child in children], len(b.receive(0))) == ([0, 0, 0], 60)


def test_refusals_are_parley_errors(pair, routed):
    a, _ = pair
    for code, attempt in [
        ("usage", lambda: a.send("x")),
        ("empty_body", lambda: a.send("", to="b")),
        ("bad_body", lambda: a.send("\ud800", to="b")),
        ("invalid_id", lambda: a.send("x", to="b", id="\ud800")),
        ("invalid_name", lambda: a.send("x", to="b,c")),
        ("invalid_name", lambda: Channel("../c", "a", home=routed.store)),
        ("bad_last_seen", lambda: a.receive(1)),
        ("usage", lambda: a.wait(0, timeout=float("nan"))),
        ("wake_immutable", lambda: a.join(wake="codex")),
    ]:
        with pytest.raises(ParleyError) as raised:
            attempt()
        assert raised.value.code == code


def test_store_and_session_come_from_the_environment(pair, routed, monkeypatch):
    a, b = pair
    a.send("before the restart", to="b")
    monkeypatch.setenv("PARLEY_HOME", str(routed.store))
    monkeypatch.setenv("PARLEY_ID", "new")
    with Channel("c", "b") as successor:
        assert successor.join(force=True) == 1
    assert a.members()[1].sid == "new"
    with pytest.raises(ParleyError, match="another session"):
        b.receive(0)


def test_looking_spans_pages_and_moves_no_position(pair, routed):
    a, b = pair
    append(routed, ["Step"] * 520)
    b.send("Done.", reply_to=2)
    assert [m.seq for m in a.log(limit=510)] == list(range(12, 522))
    followed = a.follow(519)
    assert [next(followed).reply_to, next(followed).reply_to] == [None, 2]
    hits = parley_client.search("STEP", limit=510, home=routed.store)
    assert [(m.channel, m.seq) for m in hits] == [("c", seq) for seq in range(520, 10, -1)]
    (summary,) = parley_client.channels(home=routed.store)
    assert (summary.last_seq, summary.unread) == (521, {"a": 1, "b": 520})
    assert [(m.text, m.cut) for m in b.receive(0, max_chars=3)] == [("Ste", 1)]
    assert parley_client.inbox(sid="b", home=routed.store) == [
        Mailbox(channel="c", role="b", unread=519, last_seen=1)
    ]


def test_a_follower_ends_if_its_channel_was_pruned_and_refilled_meanwhile(pair, routed):
    a, _ = pair
    a.send("old", to="b")
    a.send("dropped once seen", to="b")
    followed = a.follow(0)
    assert [next(followed).seq, next(followed).seq] == [1, 2]
    routed.run("drop", "c", "--as", "a", "-y")
    a.send("still the same channel", to="b")
    assert next(followed).seq == 3
    routed.run("admin", "prune", "--days", 0, "-y")
    append(routed, ["new"] * 5)
    with pytest.raises(ParleyError, match="pruned"):
        next(followed)


def test_export_is_the_commands(pair, routed):
    assert parley_client.export("c", home=routed.store) == ""
    append(routed, ["``` *step*"] * 520)
    printed = routed.run("messages", "export", "c").out.splitlines()
    exported = parley_client.export("c", home=routed.store).splitlines()
    # The command ran in another time zone.
    untimed = partial(re.sub, r" · \d{4}-[^·]*", "")
    assert list(map(untimed, exported)) == list(map(untimed, printed))
    assert exported.count("``` *step*") == 520


async def test_a_cancelled_wait_ends_and_loses_nothing(pair, routed):
    a, _ = pair
    waiter = sessions.waiter_lock(Store(str(routed.store)), "c", "b")
    async with TrioChannel("c", "b", home=routed.store) as b:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(b.wait, 0)
            await trio.to_thread.run_sync(until, waiter.is_shared)
            nursery.cancel_scope.cancel()
        await trio.to_thread.run_sync(until, lambda: not waiter.is_shared())
        a.send("one", to="b")
        assert [m.text for m in await b.wait(0, sender="a")] == ["one"]
        await b.send("two", reply_to=1)
        async with aclosing(b.follow(0, sender="b")) as followed:
            assert (await anext(followed)).text == "two"


@pytest.mark.parametrize("name", ["", "locks"])
def test_a_file_in_place_of_a_folder_raises_nothing_but_our_error(tmp_path, name):
    home = tmp_path / "store"
    (home / name).parent.mkdir(exist_ok=True)
    (home / name).touch()
    with Channel("c", "a", home=home) as a:
        for call in (partial(a.wait, 0, timeout=0), partial(a.receive, 0), a.leave):
            with pytest.raises(ParleyError):
                call()
