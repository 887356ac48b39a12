"""Codex's current models, which reach the MCP tools only from JavaScript."""

import json
import re

import pytest

from parley_client.store.home import Store
from parley_client.store.sessions import waiter_lock
from tests.real.codex import Codex
from tests.real.protocols import Use
from tests.real.test_mcp import BODY, SEAT, result_in
from tests.support import until
from tests.wake.agents import configure, member


@pytest.fixture
def session(world, model):
    world.run("setup", "codex", "--yes")
    world.join("peer")
    session = Codex(world, model, model="gpt-6.2-sol", approvalPolicy="on-request")
    # A first turn may begin before the MCP server has started.
    probe = Use("exec", "text(typeof tools.mcp__parley__join)")
    until(lambda: "function" in session.run(probe), "the tools")
    joined = use(session, "join", **SEAT)
    assert (joined["sid"], joined["wake"], joined["wakeable"]) == (session.id, "codex", True)
    return session


def script(tool, yield_time_ms=None, **arguments):
    first = f'// @exec: {{"yield_time_ms": {yield_time_ms}}}\n' if yield_time_ms else ""
    return Use("exec", f"{first}text(await tools.mcp__parley__{tool}({json.dumps(arguments)}))")


def use(session, tool, **arguments):
    return result_in(session.run(script(tool, **arguments)))


def cell_of(output):
    return re.match(r"Script running with cell ID (\w+)", output)[1]


def test_it_sends_is_woken_and_reads(world, model, session):
    assert use(session, "send", **SEAT, to="peer", text=BODY, ack=0, id="") == {"seq": 1}
    assert [(each["sid"], each["text"]) for each in world.recv("peer")] == [(session.id, BODY)]
    world.send("peer", "agent", "It does.")
    model.wait_for_notice(2)
    assert use(session, "recv", **SEAT, last_seen=0)["messages"][0]["text"] == "It does."
    assert member(world, "agent")["unread"] == 0
    assert use(session, "search", text="survive")["messages"][0]["text"] == BODY


def test_a_wait_past_the_usual_yield_is_collected_later(world, model, session):
    def collect(outputs):
        world.send("peer", "agent", "Late.")
        return Use("wait", {"cell_id": cell_of(outputs[0]), "yield_time_ms": 60000})

    read = result_in(session.run(script("recv", **SEAT, last_seen=0, wait=600), collect))
    assert [each["text"] for each in read["messages"]] == ["Late."]
    use(session, "recv", **SEAT, last_seen=read["checkpoint"])
    assert (member(world, "agent")["unread"], model.notices) == (0, [])


@pytest.mark.parametrize("how", [{"wait": 25}, {"wait": 35, "yield_time_ms": 60000}], ids=str)
def test_a_wait_made_as_advised_does_not_yield(session, how):
    assert use(session, "recv", **SEAT, last_seen=0, **how) == {"messages": [], "checkpoint": 0}


@pytest.mark.parametrize("daemon", [False, True], ids=["direct", "daemon"])
def test_mail_in_a_result_that_is_never_collected_is_unread_and_wakes(
    world, model, session, daemon
):
    configure(world, grace_seconds=3)
    if daemon:
        world.start_daemon()
    assert cell_of(session.run(script("recv", 1000, **SEAT, last_seen=0, wait=600)))
    until(waiter_lock(Store(str(world.store)), "c", "agent").is_shared, "the wait")
    world.send("peer", "agent", "After its turn.")
    model.wait_for_notice(1)
    assert member(world, "agent")["unread"] == 1
    assert not any("After its turn." in request.text for request in model.requests)
    [message] = use(session, "recv", **SEAT, last_seen=0)["messages"]
    assert (message["text"], message["replayed"]) == ("After its turn.", True)
    assert member(world, "agent")["unread"] == 0
