"""Waking Codex and reading its state, against a stand-in. The real program is in tests/real."""

import fcntl
import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from unittest.mock import Mock

import pytest
import trio
from websockets.exceptions import ConnectionClosed
from websockets.frames import Frame, Opcode
from websockets.server import ServerProtocol
from websockets.sync.server import unix_serve

from parley_client.harnesses.codex import following, state, survey, websocket
from parley_client.harnesses.codex import home as homes
from parley_client.harnesses.codex import waking as codex
from parley_client.harnesses.interfaces import Unreachable
from parley_client.store.session_states import SessionState
from parley_client.store.sessions import Endpoint
from parley_client.wake.states import BRIEFLY
from tests.support import TIMEOUT, json_lines, until
from tests.wake.agents import Claude, Role, configure

THREAD = "01a2aeca-fab7-7e42-bd7b-6779aa2017ac"


class FakeServer:
    """Each `turn/start` meets the next of `fates`, and is accepted once they run out.

    It has the `threads`, lists those that are not `unlisted`, and gives out `last_turns` in turn.
    """

    def __init__(self, path):
        self.fates, self.requests, self.heard = [], [], []
        self.threads, self.unlisted, self.last_turns = {}, set(), []
        self.connections = []
        self.server = unix_serve(self._serve, str(path))
        self.thread = threading.Thread(target=self.server.serve_forever)
        self.thread.start()

    def close(self):
        for connection in self.connections:
            with suppress(OSError):
                connection.socket.shutdown(socket.SHUT_RDWR)
        self.server.shutdown()
        self.thread.join()

    def announce(self, method, **params):
        for connection in self.connections:
            with suppress(ConnectionClosed):
                connection.send(json.dumps({"method": method, "params": params}))

    def change(self, thread, status):
        self.threads[thread] = {"id": thread, "status": status, "cwd": "/work"}
        self.announce("thread/status/changed", threadId=thread, status=status)

    @property
    def methods(self):
        return [request["method"] for request in self.requests]

    def _serve(self, connection):
        self.connections.append(connection)
        with suppress(ConnectionClosed):
            for request in map(json.loads, connection):
                self.requests.append(request)
                if "id" in request and (answer := self._answer(connection, request)):
                    connection.send(json.dumps({"method": "thread/status/changed"}))
                    connection.send(json.dumps({"id": request["id"], "method": "a/question"}))
                    connection.send(json.dumps({"id": request["id"]} | answer))

    def _answer(self, connection, request):
        if request["method"] == "thread/list":
            listed = [each for key, each in self.threads.items() if key not in self.unlisted]
            return {"result": {"data": listed}}
        if request["method"] == "thread/read":
            if thread := self.threads.get(request["params"]["threadId"]):
                return {"result": {"thread": thread}}
            return {"error": {"code": -32600, "message": "thread not loaded: that one"}}
        if request["method"] == "thread/turns/list" and self.last_turns:
            return {"result": {"data": [self.last_turns.pop(0)]}}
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

    def open_thread(self, thread=THREAD):
        """Returns the lock's file. Closing that is like a kill."""
        lock = self.stack.enter_context(self.lock.with_stem(thread).open("w"))
        fcntl.flock(lock, fcntl.LOCK_EX)
        return lock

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


def test_only_a_word_to_the_server_loads_websockets_and_it_starts_no_event_loop(home, world):
    server = home.serve()
    home.open_thread()
    code = f"""
import asyncio, sys
from parley_client.harnesses.codex import joining, state, waking as codex
from parley_client.store.sessions import Endpoint
asyncio.BaseEventLoop.__init__ = None
codex.probe({home.endpoint!r})
state.read([{home.endpoint._replace(session=THREAD[:-1] + "0")!r}])
assert "websockets" not in sys.modules
state.read([{home.endpoint!r}])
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


IDLE, FAILED = {"type": "idle"}, {"type": "systemError"}


@pytest.mark.slow
def test_a_server_that_hangs_holds_up_no_notice_to_another_role(world, home, monkeypatch):
    asked = Mock(wraps=survey.survey)
    monkeypatch.setattr(survey, "survey", asked)
    configure(world, retry_seconds=[1e-6])
    home.open_thread()
    lead, other = Role(world, "a"), Claude(world, "s1")
    lead.session.join("never", False)
    other.join("other")
    world.run("join", "c", "--as", "b", env={"CODEX_THREAD_ID": THREAD, "CODEX_HOME": home.path})
    holder = Role(world, "b", THREAD)
    holder.append("b", task=True)
    lead.append("b", task=True)
    holder.recv()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(home.socket))
        listener.listen()
        seq = lead.send("other")
    assert other.notice() == (seq, "other", 1)
    assert {call.args[-1] for call in asked.call_args_list} == {BRIEFLY}


def active(*flags):
    return {"type": "active", "activeFlags": list(flags)}


def failed_turn(kind, message="No."):
    return {"completedAt": 70, "error": {"message": message, "codexErrorInfo": kind}}


def read(home):
    [found] = state.read([home.endpoint])
    return found


@pytest.fixture
def server(home, monkeypatch):
    """It has the thread, idle."""
    monkeypatch.setattr(state, "TIMEOUT", TIMEOUT)
    home.held = home.open_thread()
    server = home.serve()
    server.change(THREAD, IDLE)
    return server


def test_a_status_is_named_with_its_time_and_directory(home, server):
    os.utime(home.lock, (40, 40))
    for status, expected in [
        (IDLE, SessionState("idle", 60)),
        (active(), SessionState("busy", 50)),
        (active("waitingOnApproval"), SessionState("blocked", 0, "permission prompt")),
        (active("new", "waitingOnUserInput"), SessionState("blocked", 0, "question to the user")),
    ]:
        server.change(THREAD, status)
        server.threads[THREAD] |= {"recencyAt": 50, "updatedAt": 60}
        assert read(home) == expected._replace(directory="/work")
    server.change(THREAD, IDLE)
    assert read(home).since == 40
    assert set(server.methods) == {"initialize", "initialized", "thread/read"}


def test_an_answer_of_another_shape_is_unknown(home, server):
    for status in (None, "idle", {"type": "dozing"}, {"type": "active"}, active("new", [])):
        server.threads[THREAD] = {"status": status, "cwd": 7, "updatedAt": "now"}
        assert read(home)[:4:3] == ("unknown", "")
    server.change(THREAD, FAILED)
    server.last_turns = [{"error": "no"}]
    assert read(home).state == "unknown"


def test_a_failed_turn_is_a_limit_a_billing_error_or_neither(home, server):
    server.change(THREAD, FAILED)
    limit, http = "usageLimitExceeded", "httpConnectionFailed"
    for kind, message, expected in [
        (limit, "Hit. Try again at 5:18 AM.", ("limited", "usage limit; try again at 5:18 AM", 0)),
        ({http: {"httpStatusCode": 429}}, "No.", ("limited", "usage limit", False)),
        (limit, "Quota exceeded.", ("limited", "billing error: Quota exceeded.", True)),
        ("projectSpendLimitExceeded", "No.", ("limited", "billing error: No.", True)),
        ({http: {"httpStatusCode": 402}}, "No.", ("limited", "billing error: No.", True)),
        ({http: {"httpStatusCode": 500}}, "No.", ("idle", "its last turn failed: No.", False)),
        (None, "a\x1b\nb", ("idle", "its last turn failed: a  b", False)),
    ]:
        # The server announces the error before it records the turn's end.
        server.last_turns = [{"completedAt": None, "error": None}, failed_turn(kind, message)]
        found = read(home)
        assert (found.state, found.detail, found.billing) == expected
        assert found.since == 70


def test_many_threads_take_one_connection_and_keep_their_order(home, server):
    threads = [f"{THREAD[:-3]}{number:03}" for number in range(120)]
    expected = []
    for number, thread in enumerate(threads):
        expected.append(["idle", "busy", "gone", "unknown"][number % 4])
        if expected[-1] != "gone":
            home.open_thread(thread)
        if expected[-1] in ("idle", "busy"):
            server.change(thread, IDLE if expected[-1] == "idle" else active())
    server.unlisted = set(threads[:10])
    endpoints = [home.endpoint._replace(session=thread) for thread in [*threads, "no id"]]
    assert [each.state for each in state.read(endpoints * 2)] == [*expected, "unknown"] * 2
    assert len(server.connections) == 1
    assert server.methods.count("thread/read") == 30 + 6


def test_a_closed_or_killed_thread_is_gone_without_a_word_to_the_server(home, server):
    home.held.close()
    assert read(home).state == "gone"
    home.lock.unlink()
    assert read(home).state == "gone"
    assert server.connections == []


@pytest.mark.parametrize("folder", ["sessions/2026/12/25", "archived_sessions"])
def test_a_thread_that_has_no_lock_is_gone_only_if_it_was_saved(home, server, folder):
    (home.path / "sessions").mkdir()
    home.lock.unlink()
    assert read(home).state == "idle"
    del server.threads[THREAD]
    assert read(home) == state.OFF_SERVER
    (home.path / folder).mkdir(parents=True)
    (home.path / folder / f"rollout-2026-12-25T19-00-00-{THREAD}.jsonl").touch()
    assert read(home).state == "gone"


def test_an_open_thread_that_cannot_be_asked_about_is_unknown(home, monkeypatch):
    home.open_thread()
    assert read(home) == state.OFF_SERVER
    monkeypatch.setattr(state, "TIMEOUT", 0.05)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(home.socket))
        listener.listen()
        assert read(home)[:3:2] == ("unknown", "Codex's app-server did not answer: it timed out")

        def deny(*_):
            raise PermissionError

        monkeypatch.setattr(socket.socket, "connect", deny)
        assert read(home)[:3:2] == ("unknown", "a sandbox denies its socket")


@pytest.fixture
async def told(home, server, nursery, monkeypatch):
    """Returns the follower's next word."""
    monkeypatch.setattr(following, "_POLL", 0.02)
    sender, receiver = trio.open_memory_channel(100)

    def tell(endpoint, found):
        assert endpoint == home.endpoint
        sender.send_nowait(found)

    async def next_word():
        with trio.fail_after(TIMEOUT):
            return await receiver.receive()

    nursery.start_soon(following.follow, [home.endpoint], tell)
    assert (await next_word()).state == "idle"
    return next_word


async def test_the_follower_tells_each_change_of_its_own_threads_once(server, told):
    asked = len(server.requests)
    server.change("a side thread", active("waitingOnApproval"))
    server.announce("thread/status/changed", threadId=[], status=IDLE)
    for status in (active(), active(), active("waitingOnApproval"), IDLE):
        server.change(THREAD, status)
    words = [await told() for _ in range(3)]
    assert [each.state for each in words] == ["busy", "blocked", "idle"]
    assert all(each.since and each.directory == "/work" for each in words)
    assert len(server.requests) == asked
    server.last_turns = [failed_turn("usageLimitExceeded")]
    server.change(THREAD, FAILED)
    assert (await told()).state == "limited"


async def test_the_follower_outlasts_a_killed_server(home, server, told):
    home.held.close()
    server.close()
    assert (await told())[:4:3] == ("gone", "/work")
    home.socket.unlink()
    server = home.serve()
    server.change(THREAD, active())
    home.open_thread()
    assert (await told()).state == "busy"
    server.change(THREAD, IDLE)
    assert (await told()).state == "idle"


async def test_the_follower_sees_a_thread_leave_the_server_and_end_elsewhere(home, server, told):
    home.lock.unlink()
    server.change(THREAD, {"type": "notLoaded"})
    assert (await told()).state == "gone"
    elsewhere = home.open_thread()
    assert (await told()).detail == state.OFF_SERVER.detail
    elsewhere.close()
    assert (await told()).state == "gone"


async def test_the_follower_leaves_a_thread_to_which_it_was_subscribed(server, told):
    server.announce("turn/started", threadId="a subagent")
    await trio.to_thread.run_sync(until, lambda: "thread/unsubscribe" in server.methods)
    assert server.requests[-1]["params"] == {"threadId": "a subagent"}


def opened():
    client, server = websocket.WebSocket(), ServerProtocol()
    server.receive_data(client.outgoing())
    client.feed(server.accept(*server.events_received()).serialize())
    return client


def test_a_message_in_pieces_is_put_together_and_a_ping_answered():
    frames = [
        Frame(Opcode.TEXT, b"a", fin=False),
        Frame(Opcode.PING, b"there?"),
        Frame(Opcode.CONT, b"b"),
    ]
    client = opened()
    data = b"".join(each.serialize(mask=False) for each in frames)
    assert [each for byte in data for each in client.feed(bytes([byte]))] == [b"ab"]
    assert client.outgoing()[0] == 0x80 | Opcode.PONG


def test_a_websocket_that_is_refused_closed_or_garbled_is_a_broken_connection():
    with pytest.raises(ConnectionError):
        websocket.WebSocket().feed(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
    for data in (b"", Frame(Opcode.CLOSE, b"").serialize(mask=False), b"\x81\x7f" + b"\x7f" * 8):
        with pytest.raises(ConnectionError):
            opened().feed(data)
