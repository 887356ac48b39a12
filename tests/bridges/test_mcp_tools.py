"""The MCP tools: through the official SDK's client, and at the level of the protocol."""

import json
import queue
import sys

import pytest

from parley_client.harnesses.configuring import CHANNEL_TOOLS
from parley_client.operations.sending import send
from parley_client.store.home import Store
from parley_client.store.lock import Lock
from parley_client.transport.router import Router
from tests.support import TIMEOUT, until
from tests.wake.agents import Claude, Mcp, Piped, configure, member

BODY = "# Title\n`$HOME` 'quoted' \"twice\" \\ · 😀\n--close"
A, B = {"channel": "c", "role": "a"}, {"channel": "c", "role": "b"}
THREADS = [f"01a2af19-4c4e-7fb0-a33b-c39613a852e{n}" for n in (1, 2)]


class Client(Mcp):
    def __init__(self, world, name="other", env=None):
        Piped.__init__(self, world, ["mcp"], env)
        self.messages = queue.Queue()
        self.listen(self.messages.put)
        self.call("initialize", {"clientInfo": {"name": name}})
        self.write({"jsonrpc": "2.0", "method": "notifications/initialized"})

    def start(self, key, tool, meta=None, **arguments):
        params = {"name": tool, "arguments": arguments, "_meta": meta}
        self.write({"jsonrpc": "2.0", "id": key, "method": "tools/call", "params": params})

    def finish(self, key, failed=False):
        answer = self.messages.get(timeout=TIMEOUT)
        assert (answer["id"], answer["result"]["isError"]) == (key, failed), answer
        text = answer["result"]["content"][0]["text"]
        return text if failed else json.loads(text)

    def use(self, tool, failed=False, **arguments):
        self.start(1, tool, **arguments)
        return self.finish(1, failed)


async def test_a_conversation_through_the_official_client(routed):
    import mcp

    command = {"command": sys.executable, "args": ["-m", "parley_client", "integrations", "mcp"]}
    async with mcp.Client(mcp.StdioServerParameters(**command, env=routed.env)) as client:

        async def use(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result
            return json.loads(result.content[0].text)

        assert tuple(tool.name for tool in (await client.list_tools()).tools) == CHANNEL_TOOLS
        for seat in (A, B):
            assert (await use("join", **seat))["wake"] == "never"
        assert await use("send", **A, to=["b"], text=BODY) == {"seq": 1}
        assert [each["unread"] for each in (await use("inbox", role="b"))["roles"]] == [1]
        read = await use("recv", **B, last_seen=0)
        assert (read["checkpoint"], read["messages"][0]["text"]) == (1, BODY)
        await use("send", **B, reply_to=1, text="Yes.", to=None)
        assert (await use("recv", **A, last_seen=0, wait=60))["messages"][0]["replyTo"] == 1
        await use("leave", **B)
        assert [each["role"] for each in (await use("members", channel="c"))["members"]] == ["a"]
        assert (await client.call_tool("recv", B | {"last_seen": 0})).is_error


def test_recv_is_capped_and_bad_calls_are_explained(world):
    client = Client(world)
    for seat in (A, B):
        client.use("join", **seat)
    long = "x" * (2 << 20)
    for text in (long, *"abcdefghijklmnopqrstu"):
        client.use("send", **A, to=["b"], text=text)
    cut = client.use("recv", **B, last_seen=0)
    assert (cut["checkpoint"], cut["remaining"], len(cut["messages"][0]["text"])) == (1, 21, 6000)
    assert "recv with last_seen 0 and offset 6000" in cut["next"]
    [rest] = client.use("recv", **B, last_seen=0, offset=len(long) - 3, limit=1)["messages"]
    assert (rest["text"], "replayed" in rest, "cut" in rest) == ("xxx", False, False)
    whole = client.use("recv", **B, last_seen=0, limit=1, max_chars=0)
    assert [each["text"] for each in whole["messages"]] == [long]
    page = client.use("recv", **B, last_seen=1)
    assert client.use("send", **A, to=["z"], text="?")["notJoined"] == ["z"]
    # Only now: a read is recorded after its result has gone out, and before the next call.
    assert (page["checkpoint"], page["remaining"], member(world, "b")["unread"]) == (21, 1, 1)
    for wrong in ({}, {"last_seen": "new"}, {"last_seen": 0, "wait": 601}, {"since": 0}):
        assert client.use("recv", failed=True, **B, **wrong).startswith("usage: ")
    assert client.call("tools/call", {"name": "drop"})["error"]["code"] == -32602
    assert client.hang_up() == 0


def test_a_wait_holds_up_no_call_and_ends_when_cancelled(world):
    world.start_daemon()
    client = Client(world, env={"PARLEY_SOCKET": world.socket})
    for seat in (A, B):
        client.use("join", **seat)
    client.start("gone", "recv", **B, last_seen=0, wait=600)
    until(lambda: world.status()["waiters"])
    client.write({"method": "notifications/cancelled", "params": {"requestId": "gone"}})
    until(lambda: not world.status()["waiters"], "the wait to end")
    client.start("kept", "recv", **A, last_seen=0, wait=600, sender="b")
    client.use("send", **A, to=["b"], text="For the cancelled call.")
    world.send("b", "a", "For the other.")
    assert client.finish("kept")["checkpoint"] == 2
    assert member(world, "b")["unread"] == 1
    client.start("last", "recv", **A, last_seen=2, wait=600)
    assert client.hang_up() == 0
    assert client.messages.empty()


def test_a_batch_gets_one_answer_without_its_notifications_and_cancelled_calls(world):
    client = Client(world)
    world.join("a", "b")

    def call(key, tool, **arguments):
        params = {"name": tool, "arguments": arguments}
        return {"jsonrpc": "2.0", "id": key, "method": "tools/call", "params": params}

    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 3}}
    client.write(json.dumps([cancel]).encode())
    batch = [
        call(1, "recv", **B, last_seen=0, wait=600),
        call(2, "send", **A, to=["b"], text="Ends the wait."),
        call(3, "recv", **A, last_seen=0, wait=600),
        cancel,
        {"jsonrpc": "2.0", "id": 4, "method": "ping"},
        7,
    ]
    client.write(json.dumps(batch).encode())
    answers = {each["id"]: each for each in client.messages.get(timeout=TIMEOUT)}
    assert answers.keys() == {1, 2, 4, None}
    assert "Ends the wait." in answers[1]["result"]["content"][0]["text"]
    client.write(b"[]")
    assert client.messages.get(timeout=TIMEOUT)["error"]["code"] == -32600


def test_a_join_that_waits_for_its_channel_holds_up_no_other_thread(world):
    client = Client(world, "codex-mcp-client", {"CODEX_HOME": world.home})
    one, two = ({"threadId": each} for each in THREADS)
    lock = Lock(Store(str(world.store)).locks, "c.lock")
    assert lock.acquire(0)
    client.start("held", "join", meta=one, **A)
    until((world.store / f"sessions/{THREADS[0]}.json").exists)
    assert client.use("join", meta=two, channel="d", role="b")["sid"] == THREADS[1]
    lock.release()
    assert client.finish("held")["sid"] == THREADS[0]


def test_each_codex_thread_is_its_own_session_whatever_was_inherited(world):
    client = Client(world, "codex-mcp-client", {"CLAUDE_CODE_SESSION_ID": "outer"})
    one, two = ({"threadId": each} for each in THREADS)
    assert client.use("join", meta=one, **A)["wake"] == "codex"
    assert client.use("join", meta=two, **B)["sid"] == THREADS[1]
    assert [each["role"] for each in client.use("inbox", meta=one)["roles"]] == ["a"]
    client.use("send", failed=True, meta=two, **A, to=["b"], text="As another.")
    assert client.use("inbox", failed=True).startswith("no_session: ")
    assert world.log() == [] and not (world.store / "sessions/outer.json").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no Unix socket for an inbox")
@pytest.mark.real_processes
def test_in_claude_code_it_follows_clear_and_wakes(world):
    world.join("a")
    agent = Claude(world, "s1")
    client = Client(world, "claude-code", agent.env | {"CLAUDE_PID": None, "CODEX_THREAD_ID": "x"})
    joined = client.use("join", **B)
    assert (joined["sid"], joined["wake"], joined["wakeable"]) == ("s1", "claude", True)
    agent.clear("s2")  # Only a command shows this one.
    world.run("whoami", env=agent.env)
    assert client.use("inbox")["roles"][0]["sid"] == "s2"
    record = world.home / f".claude/sessions/{agent.process.pid}.json"
    record.parent.mkdir(parents=True)
    record.write_text('{"sessionId":"s3"}')
    client.use("send", **B, to=["a"], text="Cleared.")
    assert world.log()[0]["sid"] == "s3"
    until(lambda: list(world.store.glob("locks/*.bridge")))
    world.send("a", "b", "Wake up.")
    assert agent.notice() == (2, "b", 1)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no Unix socket for an inbox")
def test_with_no_daemon_or_bridge_mail_that_only_a_wait_returned_gets_its_notice(world):
    configure(world, grace_seconds=0.2)
    world.join("a")
    agent = Claude(world, "s1")
    agent.join("b")
    client = Client(world, env={"PARLEY_ID": "s1"})  # For this client it is no bridge.
    # Stored with no wake, as when the sender finds the notice held back.
    Router(Store(str(world.store))).call(send, **A, sid="a", id="1", text="Hello.", to=["b"])
    assert client.use("recv", **B, last_seen=0, wait=600)["checkpoint"] == 1
    assert agent.notice() == (1, "b", 1)


def test_a_fix_is_worded_as_a_tool_call(routed):
    routed.run("join", "c", "--as", "a", "--sid", "gone", "--wake", "never")
    client = Client(routed)
    refusal = client.use("recv", failed=True, **A, last_seen=0)
    tool, arguments = refusal.rpartition("gone: ")[2].split(" ", 1)
    assert json.loads(arguments) == A | {"force": True}
    assert client.use(tool, **json.loads(arguments))["sid"] == "a"
    assert "`last_seen` 9 is past" in client.use("recv", failed=True, **A, last_seen=9)


def test_each_tool_does_what_its_annotations_say(world):
    world.join("a", "b")
    world.send("a", "b", "Unread.", "--task")
    client = Client(world)
    tools = client.call("tools/list")["result"]["tools"]
    hints = {tool["name"]: tool["annotations"] for tool in tools}
    calls = {
        "members": {"channel": "c"},
        "inbox": {"role": "b"},
        "search": {"text": "unread"},
        "log": {"channel": "c", "to": "b"},
        "tasks": {"channel": "c"},
        "recv": B | {"last_seen": 0},
        "release": B | {"seq": 1},
        "send": A | {"to": ["b"], "text": "Again."},
        "leave": B,
        "join": B,
        "handoff": B | {"note": "Half done."},
    }
    assert calls.keys() == hints.keys()

    def stored():
        client.use("members", channel="c")  # It follows the recording of a read.
        return {path: path.read_bytes() for path in world.store.rglob("*") if path.is_file()}

    for name, arguments in calls.items():
        before = stored()
        client.use(name, **arguments)
        once = stored()
        client.use(name, failed=name in ("leave", "release", "handoff"), **arguments)
        assert hints[name]["readOnlyHint"] == (once == before), name
        assert hints[name]["idempotentHint"] == (stored() == once), name
    destructive = [name for name in hints if hints[name]["destructiveHint"]]
    assert destructive == ["join", "leave", "release", "handoff"]
