"""The MCP tools as `parley setup` registers them, in the real Codex and Claude Code."""

import json
import subprocess

import pytest
import tomlkit

from parley_client.harnesses.codex import one_shot
from parley_client.harnesses.one_shot import Question
from tests.real import codex, install
from tests.real.claude import Claude
from tests.real.codex import Codex
from tests.real.protocols import Use
from tests.support import BIN, until
from tests.wake.agents import member

BODY = "# Review\nDoes `$HOME` survive, and 'this' · too?"
SEAT = {"channel": "c", "role": "agent"}


@pytest.fixture(params=[install.CODEX, install.OLD_CODEX], ids=["current", "oldest"])
def each_codex(request, world):
    world.prefer(request.param.bin)


def tool(name, server="parley", **arguments):
    return Use(f"mcp__{server}__{name}", arguments)


def use(session, name, **arguments):
    return result_in(session.run(tool(name, **arguments)))


def result_in(output):
    assert "{" in output, output
    result, _ = json.JSONDecoder().raw_decode(output, output.index("{"))
    result = result["content"][0] if "content" in result else result
    return json.loads(result["text"]) if result.get("type") == "text" else result


def converse(world, session):
    """It sends, is woken by the answer, and reads it."""
    seq = use(session, "send", **SEAT, to=["peer"], text=BODY)["seq"]
    assert [(m["sid"], m["text"]) for m in world.recv("peer", seq - 1)] == [(session.id, BODY)]
    world.send("peer", "agent", "It does.")
    session.model.wait_for_notice(seq + 1)
    session.wait_until_idle()
    read = use(session, "recv", **SEAT, last_seen=seq)
    assert [each["text"] for each in read["messages"]] == ["It does."]


def test_a_sandboxed_codex_thread_is_itself_and_is_woken(world, model, each_codex):
    world.env |= {"PARLEY_HOME": str(world.home / "elsewhere")}
    world.run("setup", "codex", "--yes")
    world.join("peer")
    session = Codex(world, model, sandboxed=True)
    joined = use(session, "join", **SEAT)
    assert (joined["sid"], joined["wake"], joined["wakeable"]) == (session.id, "codex", True)
    converse(world, session)
    assert "agent" in session.run("parley whoami")
    assert use(Codex(world, model), "inbox") == {"roles": []}


def test_codex_asks_for_no_tool_though_it_may_ask(world, model, each_codex):
    """Nobody answers here, so a question would keep a call from ending."""
    world.run("setup", "codex", "--yes")
    session = Codex(world, model, approvalPolicy="on-request")
    assert use(session, "join", **SEAT)["sid"] == session.id
    assert use(session, "send", **SEAT, broadcast=True, text=BODY) == {"seq": 1}
    assert use(session, "recv", **SEAT, last_seen=0)["messages"] == []
    look_around(session)
    assert use(session, "leave", **SEAT)["role"] == "agent"


def look_around(session):
    """With each tool that only looks. The channel holds BODY."""
    assert "agent" in [each["role"] for each in use(session, "members", channel="c")["members"]]
    assert [each["role"] for each in use(session, "inbox")["roles"]] == ["agent"]
    assert use(session, "search", text="survive")["messages"][0]["text"] == BODY
    assert use(session, "log", channel="c")["messages"][0]["text"] == BODY


def test_claude_code_in_plan_mode_looks_and_follows_a_notice_unasked(world, model):
    world.run("setup", "claude", "--yes")
    world.join("peer")
    session = Claude(world, model, mode="plan", allow=None)
    session.run("parley join c --as agent")
    world.send("peer", "agent", BODY)
    model.wait_for_notice(1)
    look_around(session)
    assert member(world, "agent")["unread"] == 1
    assert "survive" in session.run("parley recv c --as agent --last-seen 0")
    assert member(world, "agent")["unread"] == 0
    session.prompt(model.script(tool("recv", **SEAT, last_seen=1)).cue)
    session.terminal.wait_for("Do you want to proceed?")


def test_claude_code_passes_loose_arguments_on(world, model):
    world.run("setup", "claude", "--yes")
    world.join("peer")
    session = Claude(world, model, mode="dontAsk", allow=None)
    use(session, "join", **SEAT, force="false")
    use(session, "send", **SEAT, to="peer", text=BODY, ack=0, reply_to="0", id="")
    assert [each["text"] for each in world.recv("peer")] == [BODY]


def test_codex_passes_on_what_turns_tracing_on(world, model):
    world.run("setup", "codex", "--yes")
    env = {"PARLEY_TRACE": 1, "XDG_STATE_HOME": world.home / "state"}
    use(Codex(world, model, env=env), "inbox")
    assert "mcp: tool inbox" in (world.home / "state/parley/log/parley-trace.log").read_text()


def test_claude_code_keeps_its_role_and_its_wakes_after_clear(world, model):
    world.run("setup", "claude", "--yes")
    world.join("peer")
    session = Claude(world, model, mode="dontAsk", allow=None)
    assert use(session, "join", **SEAT)["sid"] == session.id
    session.clear()
    converse(world, session)
    assert session.id in session.run("parley whoami --json")
    assert list(world.store.glob("locks/*.bridge"))


def test_escape_in_claude_code_ends_a_wait(world, model):
    world.run("setup", "claude", "--yes")
    world.start_daemon()
    session = Claude(world, model, mode="dontAsk", allow=None)
    use(session, "join", **SEAT)
    session.prompt(model.script(tool("recv", **SEAT, last_seen=0, wait=600)).cue)
    until(lambda: world.status()["waiters"], "the wait")
    session.terminal.press("Escape")
    until(lambda: not any(world.status()["waiters"] for _ in range(3)), "the wait to end")


def test_a_worker_or_reviewer_gets_no_tools(world, model, each_codex, monkeypatch):
    monkeypatch.setenv("HOME", world.env["HOME"])  # The arguments are made in this process.
    subprocess.run(["git", "init", "-q", world.project], check=True)
    world.run("setup", "codex", "--yes")
    path = world.home / ".codex/config.toml"
    config = tomlkit.parse(path.read_text())
    for name, server in config["mcp_servers"].unwrap().items():
        config["mcp_servers"][name]["required"] = True  # So the first turn waits for it.
        config["mcp_servers"]["mine"] = server | {"command": str(BIN / "parley"), "required": True}
    path.write_text(tomlkit.dumps(config))
    codex.configure(world, model)

    def roles_gained(command):
        script = model.script(*(tool("join", s, channel="c", role=s) for s in ("parley", "mine")))
        world.spawn(*command, stdin=subprocess.PIPE).finish(0, script.cue.encode())
        script.wait()
        return [each["role"] for each in world.run("members", "list", "c", "--json").json]

    world.join("peer")
    command = one_shot.arguments(Question("", "scripted-model", world.project, writes=True))
    assert roles_gained(command) == ["peer"]
    assert "mcp__" not in json.dumps(model.requests[0].body)
    unguarded = [each for each in command if "mcp_servers" not in each]
    assert sorted(roles_gained(unguarded)) == ["mine", "parley", "peer"]
