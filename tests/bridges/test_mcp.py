"""Claude Code's bridge, at the level of the protocol."""

import pytest

from tests.support import TIMEOUT, until
from tests.wake.agents import Claude, Mcp, Scene, await_bridges, await_settled, member, parse


@pytest.mark.real_processes
def test_the_handshake_and_its_errors(world):
    bridge = Mcp(world, {"CLAUDE_CODE_SESSION_ID": "s1"})
    result = bridge.call("initialize", {"protocolVersion": "2025-06-18"})["result"]
    assert result["protocolVersion"] == "2025-06-18"
    assert result["capabilities"] == {"experimental": {"claude/channel": {}}}
    assert result["serverInfo"]["name"] == "parley"
    newer = bridge.call("initialize", {"protocolVersion": "2099-01-01"})["result"]
    assert newer["protocolVersion"] == "2025-11-25"
    assert bridge.call("tools/list")["result"] == {"tools": []}
    assert bridge.call("resources/list")["error"]["code"] == -32601
    for line, code in ((b"{", -32700), (b"7", -32600)):
        bridge.write(line)
        answer = bridge.messages.get(timeout=TIMEOUT)
        assert (answer["id"], answer["error"]["code"]) == (None, code)
    bridge.write({"jsonrpc": "2.0", "method": "notifications/cancelled"})
    for key in (0, "k"):
        assert bridge.call("ping", key=key) == {"jsonrpc": "2.0", "id": key, "result": {}}
    assert bridge.hang_up() == 0


def test_an_invalid_request_is_refused_under_its_id_if_that_is_valid(world):
    bridge = Mcp(world, {"CLAUDE_CODE_SESSION_ID": "s1"})
    wrong_ids = (None, True, 1.5, [1], {"a": 1})
    cases = [({"id": key, "method": "ping"}, None) for key in wrong_ids]
    for fields, key in [*cases, ({"id": 5, "method": 7}, 5), ({"id": "k"}, "k")]:
        bridge.write({"jsonrpc": "2.0"} | fields)
        answer = bridge.messages.get(timeout=TIMEOUT)
        assert (answer["id"], answer["error"]["code"]) == (key, -32600)


@pytest.mark.parametrize("courier", ["bridge", "attached"])
def test_without_an_inbox_it_notifies_after_the_handshake(world, courier):
    a = Scene(world, courier).a
    env = {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": "s1"}
    bridge = Mcp(world, env)
    world.run("join", "c", "--as", "b", env=env)
    a.send("b")
    assert "result" in bridge.call("initialize")  # No notice came before it.
    bridge.write({"jsonrpc": "2.0", "method": "notifications/initialized"})
    notice = bridge.messages.get(timeout=TIMEOUT)
    assert (notice["jsonrpc"], notice["method"]) == ("2.0", "notifications/claude/channel")
    assert "id" not in notice
    assert parse(notice["params"]["content"]) == (1, "b", 1)


@pytest.mark.parametrize("courier", ["bridge", "attached"])
def test_it_posts_to_its_inbox_whenever_the_session_is_cleared(world, courier):
    a, agent = Scene(world, courier).a, Claude(world, "s1")
    bridge = Mcp(world, agent.env | {"CLAUDE_CODE_MESSAGING_TOKEN": "t"})
    until(lambda: list(world.store.glob("locks/*.bridge")))
    if courier == "attached":
        await_bridges(world, 1)
    agent.clear("s2")
    agent.join("b")
    for sid in ("s3", "s4"):
        seq = a.append("b")["seq"]
        assert agent.notice() == (seq, "b", 1)
        assert agent.frames[-2] == {"type": "auth", "token": "t"}
        assert await_settled(world, "b", seq=seq)["route"] == "bridge"
        agent.clear(sid)
        assert len(world.recv("b", seq - 1, env=agent.env)) == 1
    assert bridge.hang_up() == 0
    assert bridge.messages.empty()
    assert member(world, "b")["wakeable"]


def test_a_session_that_never_joined_leaves_no_record(world):
    bridge = Mcp(world, Claude(world, "s1").env)
    until((world.store / "sessions/s1.json").exists)
    assert bridge.hang_up() == 0
    assert not list((world.store / "sessions").iterdir())


def test_of_two_terminals_on_one_id_the_second_serves_once_the_first_closes(world):
    a, first, second = Scene(world, "bridge").a, Claude(world, "s1"), Claude(world, "s1")
    bridge = Mcp(world, first.env)
    until(lambda: list(world.store.glob("locks/*.bridge")))
    b = first.join("b")
    Mcp(world, second.env)
    until(lambda: len(list(world.store.glob("locks/*.bridge"))) == 2)
    a.append("b")
    assert first.notice() == (1, "b", 1)
    b.recv()
    assert bridge.hang_up() == 0
    first.end()
    a.append("b")
    assert second.notice() == (2, "b", 1)
