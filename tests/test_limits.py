"""Past each limit, with little memory and CPU time: a clear refusal, and the daemon serves on."""

import json
import os
import resource
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

import psutil
import pytest

from parleyd.peer import MAX_CONNECTIONS
from parleyd.rpc import MAX_LINE
from tests.daemon.wire import Wire, await_waiters, request, send_request, wait_request
from tests.store.local import Local, line, numbered
from tests.support import World, until

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS"),
    pytest.mark.slow,
]

MEMORY = 600 << 20
CPU_SECONDS = 20
HUGE = 8 << 30  # Sparse, so it takes no disk.
SEND = ("send", "c", "--as", "a", "--to", "b")
STATUS = request("daemon.status", "probe")


class Capped(World):
    def spawn(self, *command, env=None, **options):
        # Each further arena would reserve 64 MiB of addresses without using them.
        env = {"MALLOC_ARENA_MAX": 1} | (env or {})
        caps = ("prlimit", f"--as={MEMORY}", f"--cpu={CPU_SECONDS}")
        return super().spawn(*caps, *command, env=env, **options)


@pytest.fixture
def world(tmp_path):
    world = Capped(tmp_path)
    yield world
    world.close()


@pytest.fixture
def c(world):
    return Local(world, "a", "b")


@pytest.fixture
def wire(world, c):
    world.start_daemon()
    with Wire(world) as bystander, Wire(world) as wire:
        yield wire
        assert bystander.ask(send_request("still served"))["result"]["seq"]


def test_the_cap_is_in_force(world):
    process = world.spawn(sys.executable, "-c", f"bytearray({MEMORY})").process
    assert b"MemoryError" in process.communicate()[1]


def test_commands_name_their_limits(world, c):
    c.send("x", to="a", role="b")
    (world.home / "deep.json").write_text("[" * 500_000)
    for limit, arguments in [
        ("100", ("join", "c" * 101, "--as", "a", "--wake", "never")),
        ("100", ("join", "c", "--as", "d", "--sid", "s" * 101, "--wake", "never")),
        ("100", (*SEND, "-m", "x", "--id", "k" * 101)),
        ("1000", (*SEND, "-m", "x", "--to", ",".join(f"r{n}" for n in range(1000)))),
        ("200", ("send", "c", "--as", "a", "--ack", 1, "-m", "x" * 201)),
        ("1000", ("messages", "search", "x" * 1001)),
        ("1 MiB", ("board", "validate", "/dev/zero")),
        ("nested", ("board", "validate", "deep.json")),
        ("64 KiB", ("board", "run", "x" * (64 * 1024 + 1), "--dry-run")),
    ]:
        error = world.refusal(*arguments)["error"]
        assert (limit in error.replace(",", ""), len(error) < 500) == (True, True), error[:500]
    assert (c.log(), list(c.members())) == ([(1, "x")], ["a", "b"])


def test_endless_stdin(world, c):
    with open("/dev/zero", "rb") as endless:
        result = world.start("--json", *SEND, stdin=endless).finish(1)
    assert (list(result.notes), c.log()) == (["body_too_large"], [])


@pytest.mark.faults
def test_requests_name_their_limits(wire):
    def sending(**changes):
        return request("send") | {"params": send_request("x")["params"] | changes}

    for limit, call in [
        ("8 MiB", sending(text="\1" * (8 * 2**20 + 1))),
        ("100", sending(id="k" * 2**21)),
        ("100", sending(channel="c" * 2**21)),
        ("1000", sending(to=["r"] * 100_000)),
        ("100", [STATUS] * 101),
        ("nested", b"[" * 500_000),
        ("1 MiB", b"[" * (MAX_LINE - 1)),
        ("1 MiB", b"[" + b"[]," * (MAX_LINE // 3 - 2) + b"0]"),
        ("1 MiB", b'["\\\\",' + b'"ab",' * (MAX_LINE // 5 - 2) + b"0]"),
    ]:
        error = wire.ask(call)["error"]["message"]
        assert (limit in error, len(error) < 500) == (True, True), error[:500]


@pytest.mark.faults
def test_requests_at_their_limits_are_served(wire, c):
    longest, like_structure = "\1" * (8 * 2**20), '\\"[],' * 2**20
    for text in (longest, like_structure):
        call = send_request("x")
        call["params"] |= {"text": text, "id": str(len(text)), "to": ["b"] * 1000}
        assert wire.ask(call)["result"]["seq"]
    assert c.log() == [(1, longest), (2, like_structure)]
    assert len(wire.ask([STATUS] * 100)) == 100


def test_nesting_that_only_just_parses(wire):
    for depth in range(900, 1000, 5):
        deep = b"[" * depth + b"]" * depth
        call = json.dumps(send_request("x")).encode().replace(b'["b"]', deep)
        assert wire.ask(call)["error"]["code"] in (-32602, -32700)


def test_an_endless_line(wire):
    with suppress(ConnectionError):
        while True:
            wire.socket.sendall(bytes(1 << 20))
    assert "49 MiB" in wire.read()["error"]["message"]


@pytest.mark.faults
def test_a_batch_whose_answers_would_fill_the_memory(wire, c):
    c.send("x" * (8 * 2**20))
    answers = wire.ask([request("messages.show", n, channel="c", seq=1) for n in range(100)])
    assert [answer["id"] for answer in answers] == list(range(100))
    assert len(answers[0]["result"]["text"]) == 8 * 2**20
    assert "49 MiB" in answers[-1]["error"]["message"]


def test_waits_per_connection(world, wire, c):
    for number in range(65):
        wire.write(wait_request(number))
    refusal = wire.read()
    assert (refusal["id"], "64 waits" in refusal["error"]["message"]) == (64, True)
    await_waiters(world, 64)
    c.send("x")
    assert sorted(wire.read()["id"] for _ in range(64)) == list(range(64))
    assert numbered(wire.ask(wait_request())["result"]["messages"]) == [(1, "x")]


@pytest.mark.faults
def test_connections(world, wire):
    files = resource.getrlimit(resource.RLIMIT_NOFILE)
    if files[1] < 2 * MAX_CONNECTIONS:
        pytest.skip("too few descriptors are allowed")
    daemon = psutil.Process(world.daemon.pid)
    with ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(files[0], 2 * MAX_CONNECTIONS), files[1]))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, files)
        for _ in range(MAX_CONNECTIONS - 3):
            stack.enter_context(socket.socket(socket.AF_UNIX)).connect(world.socket)
        assert stack.enter_context(Wire(world)).ask(STATUS)["id"] == "probe"
        with Wire(world) as surplus:
            assert "2000 connections" in surplus.read()["error"]["message"]
            assert surplus.read() is None
        assert world.send("a", "b", "direct") == 1
        assert wire.ask(send_request("served"))["result"]["seq"] == 2
    until(lambda: daemon.num_fds() < 50, "the connections to close")
    assert world.send("a", "b", "again", env={"PARLEY_DAEMON": "require"}) == 3


def feed_a_bridge(world, arguments, size, last_line):
    """A line of over `size` bytes, then one nested too deeply, then `last_line`."""
    process = world.start("integrations", *arguments, stdin=subprocess.PIPE).process
    for _ in range((size >> 20) + 1):
        process.stdin.write(bytes(1 << 20))
    process.stdin.write(b"\n" + b"[" * 500_000 + b"\n" + json.dumps(last_line).encode() + b"\n")
    process.stdin.flush()
    return process


@pytest.mark.faults
def test_mcp_frames(world):
    process = feed_a_bridge(world, ["mcp"], MEMORY, request("ping"))
    answers = [json.loads(process.stdout.readline()) for _ in range(3)]
    assert [each.get("error", {}).get("code") for each in answers] == [-32700, -32700, None]


@pytest.mark.faults
def test_bridge_frames(world, c):
    process = feed_a_bridge(world, ["pi", "--sid", "s1"], 64 << 20, {})
    assert json.loads(process.stdout.readline())["type"] == "ready"
    world.run("join", "c", "--as", "d", env={"PI_CODING_AGENT": "true", "PI_SESSION_ID": "s1"})
    c.send("x", to="d")
    assert json.loads(process.stdout.readline())["type"] == "wake"


def swell(path):
    path.parent.mkdir(exist_ok=True)
    path.touch()
    os.truncate(path, HUGE)


@pytest.mark.parametrize("name", ["c.jsonl", "c.roster.jsonl"])
def test_a_huge_essential_file_is_refused_by_name(routed, c, name):
    other = Local(routed, "a", "b", name="other")
    c.send("x")
    size = (routed.channels / name).stat().st_size
    swell(routed.channels / name)
    for command in [(*SEND, "-m", "y"), ("recv", "c", "--as", "b", "--last-seen", 0)]:
        error = routed.refusal(*command)["error"]
        assert (name in error, "MiB" in error) == (True, True), error
    assert routed.send("a", "b", "y", channel=other.name) == 1
    os.truncate(routed.channels / name, size)
    assert numbered(routed.recv("b")) == [(1, "x")]


def test_huge_side_files_cost_no_message(routed, c):
    c.append(line("x") * 100)
    kinds = ("summary", "entries", "routes", "positions", "notices", "drop")
    others = ("channels/c.b.cursor", "locks/c.lock", "sessions/b.json")
    for name in (*others, *(f"state/c.{kind}" for kind in kinds)):
        swell(routed.store / name)
    assert len(routed.run("members", "list", "c", "--json").json) == 2
    assert routed.refusal("messages", "show", "c", 101)["code"] == "no_such_message"
    routed.refusal("recv", "c", "--as", "b", "--last-seen", 101, "--wait")
    assert routed.send("a", "b", "last") == 101
    assert numbered(routed.recv("b", 100)) == [(101, "last")]


def test_a_huge_daemon_record_means_no_daemon(world, c):
    swell(world.store / "daemon.json")
    assert world.send("a", "b", "x") == 1
