"""Copilot CLI's files and answers, as the real one was seen to give them. See tests/real too."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from parley_client.bridges.succession import succeeding
from parley_client.errors import ParleyError
from parley_client.harnesses import processes
from parley_client.harnesses.configuring import Site
from parley_client.harnesses.configuring.layers import Reader
from parley_client.harnesses.configuring.rules import is_messaging
from parley_client.harnesses.copilot import approval, launch, one_shot, settings
from parley_client.harnesses.launching import Start
from parley_client.harnesses.one_shot import Question
from parley_client.harnesses.table import BY_NAME
from parley_client.store import sessions
from parley_client.store.home import Store
from parley_client.store.roster import Roster
from parley_client.transport.router import open_router
from tests.setup.helpers import load, save, set_up, snapshot
from tests.support import posix_only, until

pytestmark = [pytest.mark.in_process, posix_only("hooks for Copilot CLI")]

SETTINGS, STATE = ".copilot/settings.json", ".copilot/config.json"
SID = "0cb916db-26aa-40f2-86b5-1ba81b225fd2"
ALLOW = {"behavior": "allow"}


@pytest.fixture
def env(world, monkeypatch):
    """This process is in the world, and in its project."""
    (world.home / "p/.git").mkdir(parents=True)
    monkeypatch.setattr("os.environ", world.env)
    monkeypatch.chdir(world.home / "p")
    return world.env


def start(world, resume="", args=(), directory="p"):
    return Start(world.home / directory, "api", "/clear", "", args, resume, world.env)


def test_setup_is_undone_and_leaves_experimental_off_for_one_who_chose_that(world, env):
    own = '{\r\n  // Mine.\r\n  "sandbox": {"enabled": true}\r\n}\r\n'
    save(world, SETTINGS, own)
    before = snapshot(world)
    assert "experimental: true" in set_up(world, "copilot").out
    assert str(world.store) in (world.home / SETTINGS).read_text()
    assert load(world, ".copilot/mcp-config.json")["mcpServers"]["parley"]["timeout"] > 600_000
    set_up(world, "copilot", "--remove")
    assert snapshot(world) == before

    save(world, SETTINGS, '{"experimental": false}')
    told = world.run("setup", "copilot", "--yes", code=None)
    assert "copilot config experimental true" in told.out + told.err
    assert load(world, SETTINGS) == {"experimental": False}
    with pytest.raises(ParleyError, match="copilot config experimental true"):
        launch.prepare(start(world))
    assert "--experimental" in launch.prepare(start(world, args=("--experimental",))).argv


@pytest.mark.parametrize(
    ("path", "data", "words"),
    [
        (SETTINGS, {"extensions": {"mode": "disabled"}}, "extensions are disabled"),
        (SETTINGS, {"extensions": {"disabledExtensions": ["user:parley"]}}, "among the disabled"),
        (SETTINGS, {"disabledMcpServers": ["other", "parley"]}, "none of Parley's tools"),
        ("p/.github/copilot/settings.json", {"disableAllHooks": True}, "asks before"),
    ],
)
def test_a_setting_in_the_way_is_named(world, env, path, data, words):
    save(world, STATE, f'// Managed.\n{{"trustedFolders": ["{world.home}"]}}')
    save(world, SETTINGS, '{"experimental": true}')
    save(world, path, json.dumps({"experimental": True} | data))
    [found] = settings.obstacles(Site("parley", "/store"), Reader())
    assert words in found.detail
    assert str(world.home / path) in found.detail


def test_a_launch_foresees_the_trust_dialog_and_resumes_only_what_is_there(world, env):
    save(world, SETTINGS, '{"experimental": true}')
    save(world, "tree/.git", f"gitdir: {world.home}/p/.git/worktrees/tree\n")
    assert "trust" in launch.prepare(start(world, directory="tree")).dialog
    save(world, STATE, json.dumps({"trustedFolders": [str(world.home / "p")]}))
    lost = launch.prepare(start(world, SID, directory="tree"))
    assert (lost.dialog, lost.argv[1]) == ("", f"--session-id={lost.sid}")
    assert lost.sid != SID
    assert not lost.argv[-1].startswith("--interactive=/")
    save(world, f".copilot/session-state/{SID}/events.jsonl", "{}")
    assert launch.prepare(start(world, SID)).argv[1:-1] == [f"--resume={SID}"]
    assert launch.prepare(start(world, f"../session-state/{SID}")).argv[1].startswith("--session")


PLAIN = [
    "parley whoami",
    "parley members list c --json 2>&1",
    "parley join c --as a && parley recv c --as a --last-seen 0",
    "parley send c -m 'It'\"'\"'s $(touch ran); `touch ran` > ran\né'",
    'parley send c -m "Done! Say \\"hi\\"; \\$(touch ran)"',
    "parley send c --to b <<'EOF'\n$(touch ran)\n EOF\nEOF2\nEOF\n",
]
NOT_PLAIN = [
    *(f"parley whoami{rest}" for rest in ("x", "; touch ran", "\ntouch ran", " && touch ran")),
    *(f"parley send c {rest}" for rest in ("| sh", "& x", "> ran", "< key", "<(x)", "*", "'")),
    *(f"parley send c -m {rest}" for rest in ("$(x)", '"$(x)"', '"`x`"', '"$KEY"', "$'\\'' ;x'")),
    "parley send c <<EOF\n$(touch ran)\nEOF",
    "parley send c <<'EOF'\nEOF\ntouch ran\nEOF",
    "parley send c <<'EOF' && touch ran\nEOF",
    "parley whoami 2>&1ran",
    "PATH=. parley whoami",
    "./parley whoami",
    "parley team up",
    "parley messages drop c 1",
]


def test_only_what_runs_nothing_but_messaging_commands_is_approved(tmp_path):
    assert [each for each in NOT_PLAIN if is_messaging(each)] == []
    for line in PLAIN:
        assert is_messaging(line)
        script = f"parley() {{ echo ours; }}\n{line}"
        ran = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, input=b"")
        assert (set(ran.stdout.split()), ran.stderr, os.listdir(tmp_path)) == ({b"ours"}, b"", [])


def test_the_hook_approves_our_tools_but_yields_to_the_users_denials(world, monkeypatch):
    def answers(*arguments):
        monkeypatch.setattr(processes, "arguments_of", lambda _: ["copilot", *arguments])
        names = ("parley/send", "parley/join", "parley/other", "other/send")
        requests = [{"toolName": name} for name in names] + [None, shell]
        return [approval.answer(each) == ALLOW for each in requests]

    shell = {"toolName": "bash", "toolInput": {"command": "parley inbox"}}
    assert answers("--deny-tool", "write", "-i", "shell") == [1, 1, 0, 0, 0, 1]
    assert answers("--deny-tool", "write", "parley(send),shell(parley:*)") == [0, 1, 0, 0, 0, 0]
    assert answers("--deny-tool=parley", "--deny-tool=shell") == [0] * 6
    hook = ("integrations", "approve", "copilot")
    assert "JSON on stdin" in world.run(*hook, stdin=b"\xff{", code=1).err  # 2 would deny the tool.


@pytest.mark.parametrize("is_far", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_roles_pass_only_to_one_that_starts_just_after_in_the_same_process(world, env, is_far):
    def bridge(pid, session):
        env["COPILOT_LOADER_PID"] = pid
        return succeeding(router, BY_NAME["copilot"], session)

    def holder_once(pid, session):
        with bridge(pid, session):
            return Roster(store, "c").members["a"].sid

    store = Store(str(world.store))
    if is_far:
        world.start_daemon()
        env["PARLEY_SOCKET"] = world.socket
    router = open_router()
    world.run("join", "c", "--as", "a", "--sid", "first", "--wake", "copilot")
    with bridge("1", "first"):
        beside = bridge("1", "beside")  # As after /new.
        beside.__enter__()
        assert Roster(store, "c").members["a"].sid == "first"
    assert holder_once("2", "elsewhere") == "first"
    assert holder_once("1", "cleared") == "cleared"
    for note in world.home.rglob("copilot-1.json"):
        os.utime(note, (0, 0))
    assert holder_once("1", "much-later") == "cleared"
    beside.__exit__(None, None, None)
    router.close()
    assert bool(sessions.endpoint_of(store, "cleared", "copilot").far) == is_far


def test_a_call_has_the_users_login_in_a_private_home_that_trusts_nothing(world, env, tmp_path):
    login = {"lastLoggedInUser": {"login": "u"}}
    save(world, STATE, "// Managed.\n" + json.dumps(login | {"trustedFolders": ["/"]}))
    home = Path(one_shot.variables(Question("", "m", tmp_path, scratch=tmp_path))["COPILOT_HOME"])
    assert json.loads((home / "config.json").read_text()) == login
    assert (home.parent, home.stat().st_mode & 0o077) == (tmp_path, 0)


CALL = """
import functools, pathlib, trio
from parley_client.agents import calls, choice
from parley_client.harnesses.copilot import one_shot
from parley_client.harnesses.table import BY_NAME
agent, here = choice.Agent(BY_NAME["copilot"], one_shot), pathlib.Path.cwd()
question = calls.Question("", "m", here)
trio.run(functools.partial(calls.ask, agent, question, timeout=60, records=here))
"""


@pytest.mark.slow
def test_the_copy_of_the_login_goes_when_parley_is_killed(world):
    save(world, STATE, '{"copilotTokens": {"u": "s3cret"}}')
    killer = '#!/bin/sh\ngrep -l s3cret "$COPILOT_HOME/config.json" >copy; kill -9 $PPID\n'
    save(world, "bin/copilot", killer).chmod(0o755)
    path = {"PATH": f"{world.home}/bin:{os.defpath}"}
    world.spawn(sys.executable, "-c", CALL, env=path).finish(-9)
    copy = Path((world.home / "copy").read_text().strip())
    assert copy.name == "config.json"
    until(lambda: not copy.parent.exists(), "the copy to go")


def error(kind, status, message="No."):
    return {
        "type": "session.error",
        "data": {"errorType": kind, "statusCode": status, "message": message},
    }


def said(text, *tools, **more):
    return {"type": "assistant.message", "data": {"content": text, "toolRequests": tools}} | more


@pytest.mark.parametrize(
    ("code", "events", "stderr", "failure"),
    [
        (0, [error("query", 500), said("Yes."), said("No.", agentId="sub")], "", None),
        (1, [said("Yes."), error("authentication", 401)], "", "login"),
        (1, [error("rate_limit", 429)], "", "rate_limit"),
        (1, [error("quota", 402)], "", "billing"),
        (1, [error("query", 404)], "", "model"),
        (1, [], "Error: No authentication information found.", "login"),
        (1, [], 'Error: Model "x" from --model flag is not available.', "model"),
        (0, [said("Yes.", {"name": "view"})], "", "crash"),
        (None, [said("Yes.")], "", "crash"),
    ],
)
def test_outcomes(code, events, stderr, failure):
    stdout = "\n".join(map(json.dumps, events)).encode()
    found = one_shot.outcome(code, stdout, stderr.encode())
    assert (found.failure, found.answer) == (failure, None if failure else "Yes.")
