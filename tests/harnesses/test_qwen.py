"""Qwen Code's files and answers, as the real one was seen to give them. See tests/real too."""

import json
import os
import time
from datetime import UTC, datetime

import pytest

from parley_client.harnesses import identity
from parley_client.harnesses.configuring import MCP_TOOLS, Site
from parley_client.harnesses.configuring.layers import Reader
from parley_client.harnesses.interfaces import ToolCall
from parley_client.harnesses.qwen import approval, home, joining, mcp, one_shot, settings, state
from parley_client.harnesses.table import BY_NAME
from parley_client.store.sessions import Endpoint
from tests.setup.helpers import load, save, set_up, snapshot
from tests.support import posix_only

pytestmark = [pytest.mark.in_process, posix_only("inbox or hooks for Qwen Code")]

SETTINGS, PROJECT = ".qwen/settings.json", "p/.qwen/settings.json"
SID, INBOX = "QWEN_CODE_SESSION_ID", "QWEN_CODE_MESSAGING_SOCKET"
TRUSTING = {"security": {"folderTrust": {"enabled": True}}}


@pytest.fixture
def env(world, monkeypatch):
    """This process is in the world, and in its project."""
    (world.home / "p/.git").mkdir(parents=True)
    world.env["QWEN_CODE_SYSTEM_SETTINGS_PATH"] = str(world.home / "etc/settings.json")
    monkeypatch.setattr("os.environ", world.env)
    monkeypatch.chdir(world.home / "p")
    return world.env


def obstacles(world):
    return [each.detail for each in settings.obstacles(Site("parley", "/store"), Reader())]


def open_session(world, name=None):
    """As if this process were Qwen Code."""
    space = os.stat("/proc/self/ns/pid").st_ino if os.path.exists("/proc/self/ns/pid") else None
    record = {"sessionId": "s", "startedAt": int(time.time() * 1000), "cwd": "/a b", "pidNs": space}
    save(world, f".qwen/sessions/{name or os.getpid()}.json", json.dumps(record))


def test_setup_keeps_the_users_hooks_approves_no_command_by_rule_and_is_undone(world, env):
    own = '{\r\n  // Mine.\r\n  "hooks": {"Notification": [{"hooks": []}]}\r\n}\r\n'
    save(world, SETTINGS, own)
    set_up(world, "qwen")
    now = settings.in_effect(Reader())
    allowed = [each.value for each in now.strings("permissions", "allow")]
    assert allowed == [f"mcp__parley__{each}" for each in MCP_TOOLS]
    assert now.get(list, "hooks", "Notification").value[0] == {"hooks": []}
    assert obstacles(world) == []
    set_up(world, "qwen", "--remove")
    left = {name: text for name, text in snapshot(world).items() if name.startswith(".qwen")}
    assert left == {SETTINGS: own.encode()}


def test_the_hook_approves_plain_messaging_unless_the_user_wants_to_be_asked(world, env):
    def approves(line, tool="run_shell_command", mode="default"):
        request = {"tool_name": tool, "tool_input": {"command": line}, "permission_mode": mode}
        return bool(approval.answer(request))

    assert approves("parley send c --as a -m 'x; $(y)'") and approves("parley whoami")
    others = ["parley team up", "parley whoami $(id)", "parley whoami > f", "parley whoami; id"]
    assert not any(map(approves, others)) and not approves("parley whoami", "monitor")
    assert not approves("parley send c", mode="plan")
    ours = ["parley send *", "parley send:*", "parley send secret", "parley * secret *", "* --as a"]
    for rule in (*(f"Bash({each})" for each in ours), "Shell(parley send)"):
        save(world, PROJECT, json.dumps({"permissions": {"ask": [rule, "Bash(git push *)"]}}))
        assert not approves("parley send secret --as a"), rule
        assert not approves("parley whoami&&parley send secret --as a&&parley inbox"), rule
        assert approves("parley handoff c -m 'make && git push it'"), rule
    for rule in ("Bash", "Bash(parley)", "run_shell_command(*)"):
        save(world, PROJECT, json.dumps({"permissions": {"ask": [rule]}}))
        assert not approves("parley whoami"), rule
    assert approval.answer([]) == {}


def test_each_setting_in_the_way_is_named_unless_its_project_is_untrusted(world, env):
    for given, said in (
        ({"agents": {"crossSessionInbound": "hold"}}, 'crossSessionInbound is "hold"'),
        ({"agents": {"crossSessionMessaging": False}}, "crossSessionMessaging is false"),
        ({"disableAllHooks": True}, "state is unknown"),
        ({"permissions": {"deny": ["run_shell_command"]}}, "refuses every `parley` command"),
        ({"permissions": {"deny": ["Bash(parley)"]}}, "refuses every `parley` command"),
        ({"permissions": {"ask": ["mcp__parley__send"]}}, "ask before Parley's tools send."),
        ({"tools": {"approvalMode": "plan"}}, "changes nothing"),
        ({"tools": {"sandbox": "docker"}}, "keeps Qwen Code from /store"),
        ({"mcp": {"excluded": ["par*"]}}, "cannot be woken"),
        ({"mcp": {"allowed": ["other"]}}, "cannot be woken"),
        ({"mcpServers": {"parley": {"command": "other"}}}, "cannot be woken"),
    ):
        path = save(world, PROJECT, "\ufeff" + json.dumps(given))
        (detail,) = obstacles(world)
        assert said in detail and str(path) in detail
        assert bool(joining.doubt({}, True)) == ("agents" in given)
    project = str(world.home / "p")
    assert not settings.asks_for_trust(project)
    save(world, SETTINGS, json.dumps(TRUSTING))
    assert obstacles(world) == [] and settings.asks_for_trust(project)
    save(world, ".qwen/trustedFolders.json", json.dumps({str(world.home / "q"): "TRUST_PARENT"}))
    assert obstacles(world) and not settings.asks_for_trust(project)


def test_only_a_terminals_session_is_known_by_its_process(world, env):
    """Or the sessions of an editor would take each other's roles, as after /clear."""
    row = BY_NAME["qwen"]
    call = ToolCall(row.mcp_client, {}, None)
    env[SID] = "first"
    assert joining.ends_with_turn(env) and mcp.shell_variables(call) == {SID: "first"}
    env[INBOX] = "/qwen-socks/77.sock"
    open_session(world, "77-0123abcd")
    assert identity.whereabouts(row, "s").pid == 0
    assert not (mcp.own_inbox() or mcp.shell_variables(call) or joining.ends_with_turn(env))
    open_session(world, "77")
    assert identity.whereabouts(row, "s").pid == 77
    assert (mcp.own_inbox(), mcp.shell_variables(call)) == (env[INBOX], {SID: "s"})


def test_the_state_comes_from_the_hooks_and_then_the_transcript(world, env):
    def stamped(entry):
        time.sleep(0.002)  # Later than the last.
        entry = {"timestamp": datetime.now(UTC).isoformat()} | entry
        return json.dumps(entry, separators=(",", ":")) + "\n"

    def hook(word):
        event = stamped({"tool_input": {"timestamp": "x", "secret": "hush"}}).encode()
        variables = {SID: "s", INBOX: "1.sock"}
        world.spawn("sh", state.script_path(), word, env=variables, stdin=-1).finish(0, event)
        return now()

    def record(**entry):
        with transcript.open("a") as file:
            file.write(stamped(entry))
        return now()

    def refusal(status, prompt="s########1"):
        error = {"event.name": "qwen-code.api_error", "status_code": status, "prompt_id": prompt}
        return record(type="system", systemPayload={"uiEvent": error | {"error_message": "No"}})

    def now():
        return state.read([Endpoint("qwen", "s", "s")])[0].state

    set_up(world, "qwen")
    transcript = save(world, home.transcript("s", "/a b"), "")
    assert transcript.parent.parent.name == "-a-b"
    open_session(world)
    assert now() == "unknown"
    assert (hook("idle"), record(type="user"), hook("blocked")) == ("idle", "busy", "blocked")
    assert set(load(world, ".qwen/parley/states/s")) == {"state", "timestamp"}
    assert (hook("busy"), refusal(429, "title"), refusal(500)) == ("busy",) * 3
    assert (refusal(429), hook("idle"), record(type="user")) == ("limited",) * 3
    assert (record(type="assistant"), hook("idle")) == ("busy", "idle")
    time.sleep(0.002)
    open_session(world)  # Resumed: what was saved is of its last run.
    assert now() == "unknown"


def test_a_headless_runs_failure_is_named():
    for words, failure in (
        ("No auth type is selected. Please configure an auth type", "login"),
        ("[API Error: 401 Incorrect key]", "login"),
        ("[API Error: 429 Slow down]", "rate_limit"),
        ("Model produced plain text instead of calling the structured_output tool", "no_answer"),
    ):
        result = {"type": "result", "is_error": True, "error": {"message": words}}
        outcome = one_shot.outcome(1, json.dumps(result).encode(), b"")
        assert (outcome.failure, outcome.thread) == (failure, None) and words in outcome.detail
    assert one_shot.outcome(None, b"", b"").failure == "crash"
