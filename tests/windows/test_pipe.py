"""Who can reach the daemon's pipe, and which pipes a client will use."""

import ctypes
import json
import threading
from contextlib import closing, suppress
from ctypes import byref, c_void_p, wintypes

import pytest

from parley_client import win32
from parley_client.transport import named_pipe
from parley_client.transport.link import Link, is_daemon_address
from tests.daemon.wire import Wire, request, send_request, start_altered_daemon, start_waiter
from tests.store.local import numbered
from tests.support import TIMEOUT, until

SEND = ("send", "c", "--as", "a", "--to", "b", "-m", "x")
REQUIRE = {"PARLEY_DAEMON": "require"}


def permissions(handle):
    security, whole, text = ctypes.windll.advapi32, c_void_p(), wintypes.LPWSTR()
    assert not security.GetSecurityInfo(c_void_p(handle), 6, 5, *[None] * 4, byref(whole))
    describe = security.ConvertSecurityDescriptorToStringSecurityDescriptorW
    assert describe(whole, 1, 5, byref(text), None)
    return text.value


def test_only_the_user_may_open_it(world):
    world.start_daemon()
    user = win32.current_user()
    with Wire(world) as first, Wire(world) as second:
        for wire in (first, second):
            owner, _, entries = permissions(wire.socket.handle).partition("D:")
            assert owner == f"O:{user}"
            assert entries.lstrip("PAI") == f"(A;;FA;;;{user})"


def test_every_instance_is_made_to_refuse_remote_clients(world):
    """Wine serves no remote client and does not report the flag, so this watches the call."""
    spy = """
from parley_client import win32
create = win32.CreateNamedPipe
def spy(name, open_mode, pipe_mode, *rest):
    with open("modes", "a") as file:
        print([bool(open_mode & 0x80000), bool(pipe_mode & 8)], file=file)
    return create(name, open_mode, pipe_mode, *rest)
win32.CreateNamedPipe = spy
"""
    start_altered_daemon(world, spy)
    with Wire(world) as wire:
        assert wire.ask(request("daemon.status"))["result"]
    # FILE_FLAG_FIRST_PIPE_INSTANCE, and PIPE_REJECT_REMOTE_CLIENTS.
    assert (world.home / "modes").read_text().splitlines() == ["[True, True]", "[False, True]"]


def test_only_a_local_parleyd_pipe_is_an_address():
    assert is_daemon_address(r"\\.\pipe\parleyd-0a-1b")
    for address in (
        r"\\host.invalid\pipe\parleyd-0a",
        r"\\.\pipe\other",
        r"\\.\pipe\parleyd-0a\..\other",
        r"\\.\pipe\parleyd-0a/../../UNC/host.invalid/pipe/x",
        r"C:\parleyd-0a",
        "\\\\.\\pipe\\parleyd-0a\n",
        "",
    ):
        assert not is_daemon_address(address), address


def test_another_pipe_named_by_the_store_is_never_opened(c, world):
    world.start_daemon()
    name = rf"\\.\pipe\other-{c.store.key()}"
    other = win32.CreateNamedPipe(name, 3, 0, 1, 4096, 4096, 0, None)
    record = world.store / "daemon.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"socket": name}))
    assert world.send("a", "b", "x") == 1
    assert world.refusal(*SEND, env=REQUIRE)["code"] == "daemon_unavailable"
    # Its one instance would be busy had anybody connected.
    win32.CloseHandle(win32.CreateFile(name, win32.GENERIC_READ, 0, None, 3, 0, None))
    win32.CloseHandle(other)


def test_a_pipe_that_another_user_owns_is_refused(world, monkeypatch):
    world.start_daemon()
    monkeypatch.setattr(win32, "current_user", lambda: "S-1-5-21-1-2-3-4")
    with pytest.raises(PermissionError, match="another user"):
        named_pipe.connect(world.socket, TIMEOUT)


def test_an_answer_survives_the_timeouts_before_it(c, world):
    world.start_daemon()
    with closing(Link(world.socket, TIMEOUT)) as link:
        link.ask("recv.wait", {"channel": "c", "role": "b", "sid": "b", "last_seen": 0}, TIMEOUT)
        for _ in range(3):
            with pytest.raises(TimeoutError):
                link.answer(0.01)
        c.send("x" * 2**21)
        assert numbered(link.answer(TIMEOUT)["messages"]) == [(1, "x" * 2**21)]


def test_clients_that_arrive_together_are_all_served(c, world):
    world.start_daemon()
    barrier, told = threading.Barrier(20), []

    def client(text):
        barrier.wait()
        with Wire(world) as wire:
            told.append((wire.ask(send_request(text))["result"]["seq"], text))

    clients = [threading.Thread(target=client, args=[f"m{n}"]) for n in range(20)]
    for each in clients:
        each.start()
    for each in clients:
        each.join()
    assert (len(told), sorted(told)) == (20, c.log())


def test_start_and_stop_hand_a_waiter_back(c, world):
    world.socket = world.run("daemon", "start", "--json").json[0]["socket"]
    waiter = start_waiter(world)
    world.run("daemon", "stop")
    assert world.status()["running"] is False
    c.send("x")
    assert numbered(waiter.finish().json) == [(1, "x")]


@pytest.mark.parametrize("call", ["ConnectNamedPipe", "CreateNamedPipe"])
def test_a_failure_to_accept_does_not_end_the_daemon(world, call):
    fail = f"""
import itertools
from parley_client import win32
real, calls = win32.{call}, itertools.count()
def failing(*arguments):
    if next(calls) in (1, 2):
        raise OSError(0, "No system resources", None, 1450)
    return real(*arguments)
win32.{call} = failing
"""
    start_altered_daemon(world, fail)

    def is_served():
        assert world.daemon.poll() is None
        with suppress(OSError), Wire(world) as wire:
            return wire.ask(request("daemon.status"))

    for _ in range(4):
        until(is_served)
    assert world.stop_daemon() == 0
    assert world.daemon.stderr.read().count(b"Cannot accept") == 2
