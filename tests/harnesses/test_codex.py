"""The ways in which waking Codex fails. The real program is in tests/real."""

import fcntl
import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import unix_serve

from parley_client.harnesses.codex import home as homes
from parley_client.harnesses.codex import waking as codex
from parley_client.harnesses.interfaces import Unreachable
from parley_client.store.sessions import Endpoint
from tests.support import json_lines, until

THREAD = "01a2aeca-fab7-7e42-bd7b-6779aa2017ac"


class FakeServer:
    """Each `turn/start` meets the next of `fates`, and is accepted once they run out."""

    def __init__(self, path):
        self.fates, self.requests, self.heard = [], [], []
        self.server = unix_serve(self._serve, str(path))
        self.thread = threading.Thread(target=self.server.serve_forever)
        self.thread.start()

    def close(self):
        self.server.shutdown()
        self.thread.join()

    @property
    def methods(self):
        return [request["method"] for request in self.requests]

    def _serve(self, connection):
        with suppress(ConnectionClosed):
            for request in map(json.loads, connection):
                self.requests.append(request)
                if "id" in request and (answer := self._answer(connection, request)):
                    connection.send(json.dumps({"method": "thread/status/changed"}))
                    connection.send(json.dumps({"id": request["id"], "method": "a/question"}))
                    connection.send(json.dumps({"id": request["id"]} | answer))

    def _answer(self, connection, request):
        if request["method"] == "thread/turns/list":
            if not self.heard:
                return {"error": {"code": -32600, "message": "thread is not materialized yet"}}
            items = [{"clientId": each["clientUserMessageId"]} for each in self.heard]
            return {"result": {"data": [{"items": items}]}}
        if request["method"] != "turn/start":
            return {"result": {}}
        fate = self.fates.pop(0) if self.fates else "accept"
        if fate.startswith("accept"):
            self.heard.append(request["params"])
        if fate.endswith("hang up"):
            connection.socket.shutdown(socket.SHUT_RDWR)
        elif fate.endswith("babble"):
            connection.send("[not json")
        elif fate == "accept":
            return {"result": {}}
        elif not fate.endswith("stall"):
            return {"error": {"code": -32600, "message": fate}}
        return None


class Home:
    def __init__(self, path, stack):
        self.path, self.stack = path, stack
        self.socket = path / "app-server-control/app-server-control.sock"
        self.lock = path / f"thread-writer-locks/{THREAD}.lock"
        self.socket.parent.mkdir(parents=True)
        self.lock.parent.mkdir()
        self.endpoint = Endpoint("codex", THREAD, THREAD, str(path), at=1.0)

    def serve(self, path=None):
        server = FakeServer(path or self.socket)
        self.stack.callback(server.close)
        return server

    def open_thread(self):
        fcntl.flock(self.stack.enter_context(self.lock.open("w")), fcntl.LOCK_EX)

    def open_thread_in_another_process(self):
        code = "import fcntl; fcntl.flock(2, fcntl.LOCK_EX); print(flush=True); open(0).read()"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with self.lock.open("w") as lock:
            holder = subprocess.Popen([sys.executable, "-c", code], stderr=lock, **pipes)
        self.stack.enter_context(holder).stdout.readline()


@pytest.fixture
def home(world, monkeypatch):
    monkeypatch.setattr(homes, "SOCKET_DIRECTORY", str(world.runtime / "daemon"))
    monkeypatch.setenv("PATH", str(world.runtime / "bin"))
    with ExitStack() as stack:
        yield Home(world.runtime.resolve() / "c", stack)


@pytest.fixture
def program(world, home, monkeypatch):
    """Puts a `codex` on PATH that ends with the given code. Returns a reader of its calls."""
    monkeypatch.setenv("CODEX_HOME", str(home.path))
    path, calls = world.runtime / "bin/codex", world.runtime / "calls"
    path.parent.mkdir()
    calls.touch()

    def install(ending=""):
        record = f"print(json.dumps(sys.argv[1:]), file=open({str(calls)!r}, 'a'), flush=True)"
        path.write_text(f"#!{sys.executable}\nimport json, sys, time\n{record}\n{ending}\n")
        path.chmod(0o755)
        return lambda: json_lines(calls.read_text())

    return install


def refusal(endpoint):
    """Why a delivery fails. A probe must say the same."""
    with pytest.raises(Unreachable) as probed:
        codex.probe(endpoint)
    with pytest.raises(Unreachable) as delivered:
        codex.deliver(endpoint, "notice")
    assert str(probed.value) == str(delivered.value)
    return str(delivered.value)


def test_a_notice_is_one_turn_start_that_overrides_no_setting(home):
    server = home.serve()
    codex.deliver(home.endpoint, "notice · 1")
    assert server.methods == ["initialize", "initialized", "turn/start"]
    [heard] = server.heard
    assert heard.pop("clientUserMessageId")
    assert heard == {"threadId": THREAD, "input": [{"type": "text", "text": "notice · 1"}]}


@pytest.mark.parametrize("accepted", [True, False])
@pytest.mark.parametrize("failure", ["stall", "hang up", "babble"])
def test_an_unanswered_notice_is_looked_for_and_arrives_once(home, monkeypatch, accepted, failure):
    monkeypatch.setattr(codex, "_FIRST_ATTEMPT_TIMEOUT", 1.5 if failure == "stall" else 60)
    server = home.serve()
    codex.deliver(home.endpoint, "earlier")
    server.fates = [f"accept and {failure}" if accepted else failure]
    codex.deliver(home.endpoint, "notice")
    assert [each["input"][0]["text"] for each in server.heard] == ["earlier", "notice"]
    assert server.methods.count("thread/turns/list") == 1
    assert server.methods.count("turn/start") == (2 if accepted else 3)


def test_there_is_one_retry_with_the_same_client_id(home):
    server = home.serve()
    server.fates = ["hang up"] * 3
    with pytest.raises(Unreachable, match="did not answer"):
        codex.deliver(home.endpoint, "notice")
    first, second = (r["params"] for r in server.requests if r["method"] == "turn/start")
    assert first == second


def test_a_server_that_never_shakes_hands_is_given_up(home, monkeypatch):
    monkeypatch.setattr(codex, "_FIRST_ATTEMPT_TIMEOUT", 0.05)
    monkeypatch.setattr(codex, "_ATTEMPT_TIMEOUT", 0.05)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(home.socket))
        listener.listen()
        with pytest.raises(Unreachable, match="timed out"):
            codex.deliver(home.endpoint, "notice")


def test_a_second_refusal_is_passed_on_without_control_characters(home):
    server = home.serve()
    server.fates = ["ActiveTurnNotSteerable\x1b[2J"] * 3
    with pytest.raises(Unreachable, match="ActiveTurnNotSteerable") as error:
        codex.deliver(home.endpoint, "notice")
    assert str(error.value).isprintable()
    assert server.methods.count("turn/start") == 2


def test_a_probe_says_nothing_to_the_server(home):
    server = home.serve()
    home.open_thread()
    codex.probe(home.endpoint)
    codex.deliver(home.endpoint, "notice")
    assert server.methods == ["initialize", "initialized", "turn/start"]


@pytest.mark.parametrize("killed", [False, True])
def test_a_closed_session_is_not_queued_for(home, program, killed):
    calls = program()
    if killed:
        home.lock.touch()
        with socket.socket(socket.AF_UNIX) as stale:
            stale.bind(str(home.socket))
    else:
        home.serve().fates = [f"thread not found: {THREAD}"]
    assert "not open" in refusal(home.endpoint)
    assert calls() == []


def test_a_codex_without_thread_locks_is_judged_by_its_server(home):
    home.lock.parent.rmdir()
    assert "not open" in refusal(home.endpoint)
    home.serve()
    codex.probe(home.endpoint)


@pytest.mark.parametrize("with_server", [False, True])
def test_a_session_off_the_server_is_queued_for(home, program, with_server):
    calls = program()
    home.open_thread()
    if with_server:
        home.serve().fates = [f"thread not found: {THREAD}"]
    codex.deliver(home.endpoint, "--notice")
    assert calls() == [["queue", f"--thread={THREAD}", "--message=--notice"]]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows who holds a lock")
def test_a_probe_sees_that_a_running_server_does_not_have_the_thread(home):
    home.open_thread_in_another_process()
    home.serve().fates = [f"thread not found: {THREAD}"]
    assert "not on the shared app-server" in refusal(home.endpoint)


def test_codex_is_never_run_for_another_home(home, program, monkeypatch):
    calls = program()
    home.open_thread()
    monkeypatch.delenv("CODEX_HOME")
    assert "another CODEX_HOME" in refusal(home.endpoint)
    assert calls() == []


def test_a_missing_or_failing_queue_command_is_explained(home, program, monkeypatch):
    home.open_thread()
    assert "PATH" in refusal(home.endpoint)
    program("sys.exit('Warning\\nError: no rollout found')")
    with pytest.raises(Unreachable, match="no rollout found"):
        codex.deliver(home.endpoint, "notice")
    program("time.sleep(60)")
    monkeypatch.setattr(codex, "_TIMEOUT", 0.1)
    with pytest.raises(Unreachable, match="timed out"):
        codex.deliver(home.endpoint, "notice")


@pytest.mark.parametrize("session", ["", "name", "--remote=x", "../x", THREAD + "\n"])
def test_a_session_must_be_a_thread_id(home, session):
    server = home.serve()
    assert "thread id" in refusal(home.endpoint._replace(session=session))
    assert server.requests == []


@pytest.mark.parametrize("address", [".", "/\0", "/\ud800", "/" + "x" * 5000, "/dev/null"])
def test_a_home_must_be_an_absolute_directory(home, address):
    assert "CODEX_HOME" in refusal(home.endpoint._replace(address=address))


def test_an_empty_address_is_the_default_home_and_not_ours(home, world, monkeypatch):
    server = home.serve()
    (world.home / ".codex").symlink_to(home.path)
    monkeypatch.setenv("CODEX_HOME", str(world.home))
    codex.deliver(home.endpoint._replace(address=""), "notice")
    assert len(server.heard) == 1


def test_a_session_known_by_its_id_alone_is_looked_for_in_our_home(home, monkeypatch):
    server = home.serve()
    monkeypatch.setenv("CODEX_HOME", str(home.path))
    codex.deliver(Endpoint("codex", THREAD, THREAD), "notice")
    assert len(server.heard) == 1


def test_a_link_into_the_socket_directory_is_followed(home, world):
    target = world.runtime / "daemon/abc"
    target.parent.mkdir()
    server = home.serve(target)
    home.socket.symlink_to(target)
    codex.deliver(home.endpoint, "notice")
    assert len(server.heard) == 1


@pytest.mark.parametrize("trick", ["symlink", "hard link", "linked directory", "plain file"])
def test_no_other_socket_is_connected_to(home, world, trick):
    other = world.runtime / home.socket.name
    server = home.serve(other)
    home.open_thread()
    if trick == "symlink":
        home.socket.symlink_to(other)
    elif trick == "hard link":
        home.socket.hardlink_to(other)
    elif trick == "linked directory":
        home.socket.parent.rmdir()
        home.socket.parent.symlink_to(other.parent)
    else:
        home.socket.touch()
    assert "is not Codex's" in refusal(home.endpoint)
    assert server.requests == []


def test_another_users_socket_is_not_connected_to(home, monkeypatch):
    server = home.serve()
    home.open_thread()
    somebody_else = os.getuid() + 1
    monkeypatch.setattr(os, "getuid", lambda: somebody_else)
    assert "another user" in refusal(home.endpoint)
    assert server.requests == []


def test_only_a_delivery_loads_websockets_and_it_starts_no_event_loop(home, world):
    server = home.serve()
    home.open_thread()
    code = f"""
import asyncio, sys
from parley_client.harnesses.codex import waking as codex
from parley_client.store.sessions import Endpoint
asyncio.BaseEventLoop.__init__ = None
codex.probe({home.endpoint!r})
assert "websockets" not in sys.modules
codex.deliver({home.endpoint!r}, "notice")
assert "trio" not in sys.modules
"""
    world.spawn(sys.executable, "-c", code).finish()
    assert len(server.heard) == 1


def test_a_send_wakes_a_joined_session_and_reports_a_closed_one(routed, home):
    session = {"CODEX_THREAD_ID": THREAD, "CODEX_HOME": home.path}
    routed.join("lead")
    routed.run("join", "c", "--as", "worker", env=session)
    assert "not open" in routed.run("members", "list", "c", "--json").out
    server = home.serve()
    seq = routed.send("lead", "worker", "a private body")
    [heard] = until(lambda: server.heard, "the notice")
    assert heard["input"][0]["text"].startswith(f"[Parley #{seq} pending")
    assert "private" not in json.dumps(server.requests)
