"""JSON-RPC 2.0 on the socket. One daemon serves all of these, so none may disturb the next."""

import json
import select
import shutil
import socket
import subprocess
from contextlib import suppress

import pytest

from tests.daemon.wire import (
    Wire,
    await_waiters,
    request,
    send_request,
    start_altered_daemon,
    wait_request,
)
from tests.store.local import Local
from tests.support import TIMEOUT, World, posix_only

STATUS = request("daemon.status", "probe")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("rpc"))
    try:
        world.start_daemon()
        yield world
        assert world.stop_daemon() == 0
    finally:
        world.close()


@pytest.fixture
def c(served):
    for path in served.channels.iterdir():
        path.unlink()
    return Local(served, "a", "b")


@pytest.fixture
def wire(served, c):
    with Wire(served) as bystander, Wire(served) as wire:
        yield wire
        assert bystander.ask(STATUS)["id"] == "probe"


def sending(**changes):
    call = send_request("x")
    return call | {"params": call["params"] | changes}


ERRORS = {
    "prose": (b"hello", -32700, None),
    "torn": (b'{"jsonrpc":"2.0","id":1', -32700, None),
    "not UTF-8": (b'"\xff"', -32700, None),
    "NaN": (b'{"jsonrpc":"2.0","id":NaN,"method":"x"}', -32700, None),
    "deep": (b"[" * 200000, -32700, None),
    "number": (7, -32600, None),
    "null": (None, -32600, None),
    "empty batch": ([], -32600, None),
    "huge batch": ([STATUS] * 5000, -32600, None),
    "no version": ({"id": 1, "method": "whoami"}, -32600, 1),
    "no method": ({"jsonrpc": "2.0", "id": 1}, -32600, 1),
    "method type": ({"jsonrpc": "2.0", "method": 1}, -32600, None),
    "id type": (request("whoami", [1]), -32600, None),
    "params type": (request("whoami") | {"params": "x"}, -32600, 1),
    "falsy params": (request("daemon.status") | {"params": 0}, -32600, 1),
    "null params": (request("daemon.status") | {"params": None}, -32600, 1),
    "unknown": (request("nope"), -32601, 1),
    "unknown with id 0": (request("nope", 0), -32601, 0),
    "by position": (request("whoami") | {"params": ["a"]}, -32602, 1),
    "missing": (request("send"), -32602, 1),
    "extra": (sending(store="/"), -32602, 1),
    "extra for the daemon": (request("daemon.status", pid=1), -32602, 1),
    "text type": (sending(text=1), -32602, 1),
    "to type": (sending(to="b"), -32602, 1),
    "flag type": (sending(close="false"), -32602, 1),
    "optional type": (sending(last_seen="0"), -32602, 1),
    "flag for number": (sending(last_seen=True), -32602, 1),
    "huge number": (sending(last_seen=10**30), -32602, 1),
    "timeout type": (wait_request(timeout="1"), -32602, 1),
    "negative timeout": (wait_request(timeout=-1), -32602, 1),
    "path as channel": (sending(channel="../c"), -32000, 1),
    "half a pair": (sending(text="\ud800"), -32000, 1),
    "half a pair as id": (sending(id="\ud800"), -32000, 1),
    "large body": (sending(text="x" * (8 * 2**20 + 1)), -32000, 1),
}


@pytest.mark.parametrize("case", ERRORS)
def test_a_bad_request_gets_its_error_and_the_connection_lives(wire, c, case):
    call, code, id = ERRORS[case]
    answer = wire.ask(call)
    assert answer.keys() == {"jsonrpc", "id", "error"}
    assert (answer["jsonrpc"], answer["id"], answer["error"]["code"]) == ("2.0", id, code)
    assert wire.ask(STATUS)["id"] == "probe"
    assert c.log() == []


@pytest.mark.parametrize("id", [0, "", "é", -1, 1.5, None])
def test_ids_come_back(wire, id):
    answer = wire.ask(wait_request(id, timeout=0))
    assert answer == {"jsonrpc": "2.0", "id": id, "result": None}


def notification(call):
    return {key: value for key, value in call.items() if key != "id"}


def test_notifications_run_and_are_never_answered(wire, c):
    calls = [notification(call) for call in (request("nope"), request("send"), send_request("x"))]
    for call in (*calls, calls):
        wire.write(call)
    assert wire.ask(STATUS)["id"] == "probe"
    assert c.log() == [(1, "x")]


def test_a_batch(wire):
    one, bad, two = wire.ask(
        [send_request("x", 1), notification(send_request("y")), 7, send_request("z", 2)]
    )
    assert (one["id"], one["result"]["seq"], two["id"], two["result"]["seq"]) == (1, 1, 2, 3)
    assert bad["error"]["code"] == -32600


def test_past_the_limit_of_waits_each_request_is_refused_and_no_notification(wire):
    def endless(id):
        return wait_request(id, newer_than=10**6)

    for id in range(64):
        wire.write(endless(id))
    wire.write(notification(endless(0)))
    answers = wire.ask([endless("x"), notification(endless(0)), {"not": "a request"}, STATUS])
    refused = [(each["id"], each["error"]["code"]) for each in answers]
    assert refused == [("x", -32600), (None, -32600), ("probe", -32600)]


def test_a_wait_that_was_answered_leaves_room_for_the_next(wire):
    for id in range(63):
        wire.write(wait_request(id, newer_than=10**6))
    for _ in range(300):
        assert "result" in wire.ask(request("members.wait", channel="c", roles=["a"]))


@pytest.mark.parametrize("id", [1, None])
def test_a_batch_past_its_limit_of_answers_runs_only_notifications(world, id):
    c = Local(world, "a")
    c.send("x" * 2000)
    start_altered_daemon(world, "import parleyd.rpc as r; r.MAX_LINE = 1000")
    show = request("messages.show", id, channel="c", seq=1)
    with Wire(world) as wire:
        shown, refused = wire.ask([show, show, notification(send_request("y"))])
    assert (shown["result"]["seq"], refused["error"]["code"]) == (1, -32600)
    assert c.log()[1:] == [(2, "y")]


def test_a_wait_does_not_hold_up_its_connection(wire):
    wire.write(wait_request("wait"))
    wire.write(send_request("x", "send"))
    answers = {answer["id"]: answer["result"] for answer in (wire.read(), wire.read())}
    assert answers["wait"]["messages"][0]["seq"] == answers["send"]["seq"] == 1


def test_an_endless_line_is_cut_off(wire):
    with suppress(ConnectionError):
        for _ in range(100):
            wire.socket.sendall(b"x" * 2**20)
    assert wire.read()["error"]["code"] == -32600


def test_a_half_sent_request_holds_up_nobody(served, wire, c):
    data = json.dumps(send_request("late")).encode()
    wire.socket.sendall(data[:60])
    with Wire(served) as quitter:
        quitter.socket.sendall(data[:-1])
    with Wire(served) as other:
        assert other.ask(send_request("early"))["result"]["seq"] == 1
    assert wire.ask(data[60:])["result"]["seq"] == 2


@posix_only("half-closed pipes")
def test_a_client_that_has_finished_writing_still_gets_its_answer(served, wire, c):
    wire.socket.sendall(json.dumps(wait_request()).encode())
    wire.socket.shutdown(socket.SHUT_WR)
    await_waiters(served, 1)
    c.send("x")
    assert wire.read()["result"]["messages"][0]["text"] == "x"
    assert wire.read() is None


@pytest.mark.skipif(not shutil.which("socat"), reason="socat is not installed")
def test_socat(served, c):
    command = (shutil.which("socat"), "-t", 60, "-", f"UNIX-CONNECT:{served.socket}")
    client = served.spawn(*command, stdin=subprocess.PIPE)
    answers = client.finish(stdin=json.dumps(send_request("x")).encode() + b"\r\n").json
    assert [answer["result"]["seq"] for answer in answers] == [1]


@posix_only("MSG_PEEK on pipes")
def test_a_slow_reader_holds_up_nobody(served, wire, c):
    c.send("x" * 2**22)
    wire.write(request("recv", channel="c", role="b", sid="b", last_seen=0))
    wire.socket.recv(1, socket.MSG_PEEK)
    with Wire(served) as other:
        assert other.ask(send_request("y"))["result"]["seq"] == 2
        assert other.ask(request("messages.show", channel="c", seq=2))["result"]["text"] == "y"
    assert len(wire.read()["result"]["messages"][0]["text"]) == 2**22


def test_a_waiter_that_left_is_shown_nothing(served, c):
    with Wire(served) as wire:
        wire.write(wait_request())
        await_waiters(served, 1)
    c.send("x")
    await_waiters(served, 0)
    assert c.drop(1)["readBy"] == []


@pytest.mark.parametrize("stall", ["writing", "reading"])
@posix_only("poll")
def test_a_client_that_stalls_is_disconnected(world, stall):
    Local(world, "a").send("x" * 2**22)
    start_altered_daemon(world, "import parleyd.peer as p; p.STALL_TIMEOUT = 0.5")
    with Wire(world) as idle, Wire(world) as wire:
        if stall == "writing":
            wire.socket.sendall(b"{")
        else:
            wire.write(request("messages.show", channel="c", seq=1))
        hang_up = select.poll()
        hang_up.register(wire.socket, select.POLLHUP)
        assert hang_up.poll(TIMEOUT * 1000)
        assert idle.ask(STATUS)["id"] == "probe"
