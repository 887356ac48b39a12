"""Waking the real Claude Code."""

import os
import signal
import socket
import sys
from functools import partial

import pytest

from parley_client.harnesses.claude.waking import post_notice
from tests.real.claude import Claude, configure
from tests.support import json_lines, until

JOIN = "parley join c --as claude"
BYPASS = "bypassPermissions"
# As a session with the same pid in another container would.
TAKE_THE_INBOX_NAME = """
import os, socket, sys
directory = os.environ["XDG_RUNTIME_DIR"] + "/cc-socks"
os.mkdir(directory, 0o700)
taken = socket.create_server(f"{directory}/{os.getpid()}.sock", family=socket.AF_UNIX)
taken.set_inheritable(True)
os.execvp(sys.argv[1], sys.argv[1:])
"""


def add_bridge(world):
    command = ("parley", "integrations", "claude")
    world.spawn("claude", "mcp", "add", "--scope", "user", "parley", "--", *command).finish()


def wait_for_bridge(world, claude):
    until(lambda: any(world.store.glob(f"**/pid{claude.pid}-*.bridge*")), "the bridge")


def joined(world, model, *arguments, **options):
    claude = Claude(world, model, *arguments, **options)
    world.join("peer")
    claude.run(JOIN)
    model.follow_notices()
    return claude


def member(world):
    members = world.run("members", "list", "c", "--json").json
    return next(each for each in members if each["role"] == "claude")


def assert_wakes(world, claude, text):
    seq = world.send("peer", "claude", text)
    claude.model.wait_to_read(text)
    claude.wait_until_idle()
    assert (member(world)["sid"], member(world)["unread"]) == (claude.id, 0)
    return seq


@pytest.fixture(params=["inbox", "daemon", "bridge", "bridge+daemon"])
def route(request, world):
    if "bridge" in request.param:
        add_bridge(world)
    if "daemon" in request.param:
        world.start_daemon()
    return request.param


def test_an_idle_session_is_woken_and_replies(world, model, route):
    claude = joined(world, model)
    if "bridge" in route:
        wait_for_bridge(world, claude)
    assert member(world)["wakeable"]
    model.follow_notices(reply="Seen.")
    world.send("peer", "claude", "A private body.")
    assert [each["text"] for each in world.recv("peer", 1, "--wait")] == ["Seen."]
    assert len(model.notices) == 1
    assert "private" not in model.wait_for("[Parley #1").text


def test_the_inbox_takes_this_line(world, model):
    """Claude Code does not document it, so it is spelled out here and not taken from our code."""
    claude = Claude(world, model)
    with socket.socket(socket.AF_UNIX) as inbox:
        inbox.connect(claude.inbox)
        inbox.sendall(b'{"type":"user","message":{"role":"user","content":"By hand."}}\n')
    assert "Another Claude session sent a message:\nBy hand.\n" in model.wait_for("By hand.").text
    post_notice(claude.inbox, "By · Parley.")
    model.wait_for("sent a message:\nBy · Parley.\n")


def test_a_session_whose_inbox_has_another_name_is_woken(world, model):
    claude = joined(world, model, launcher=(sys.executable, "-c", TAKE_THE_INBOX_NAME))
    assert os.path.basename(claude.inbox).startswith(f"{claude.pid}-")
    assert_wakes(world, claude, "Moved aside.")


@pytest.mark.parametrize("route", ["inbox", "bridge+daemon"], indirect=True)
def test_the_role_follows_clear_compact_and_resume(world, model, route):
    claude = Claude(world, model)
    made = os.lstat(claude.inbox).st_mtime_ns
    world.join("peer")
    claude.clear()
    claude.run(JOIN)
    model.follow_notices()
    assert_wakes(world, claude, "Cleared before the join.")
    claude.run("parley send c --as claude --to peer,claude -m 'Its own.'")

    first = claude.id
    claude.clear()
    seq = assert_wakes(world, claude, "Cleared after the join.")
    assert (world.channels / f"c.{claude.id}.cursor").read_text() == str(seq)

    claude.compact()
    assert_wakes(world, claude, "Compacted.")

    claude.prompt(f"/resume {first}")
    until(lambda: claude.id == first, "the first session")
    assert_wakes(world, claude, "Resumed in the same process.")
    # Parley takes this for the process's start time.
    assert os.lstat(claude.inbox).st_mtime_ns == made

    claude.close()
    assert not member(world)["wakeable"]
    claude = Claude(world, model, "--resume", first)
    assert_wakes(world, claude, "Resumed in a new process.")
    assert len(model.notices) == 5
    everything = json_lines(
        claude.run("parley recv c --as claude --last-seen 0 --json 2>/dev/null")
    )
    assert [each["from"] for each in everything] == ["peer"] * 5


def test_cursors_follow_clear(world, model):
    claude = joined(world, model)
    seq = assert_wakes(world, claude, "Read before.")
    claude.clear()
    claude.run("parley send c --as claude --to peer -m After.")
    assert (member(world)["sid"], member(world)["unread"]) == (claude.id, 0)
    assert (world.channels / f"c.{claude.id}.cursor").read_text() == str(seq)


@pytest.mark.parametrize("route", ["daemon", "bridge"], indirect=True)
def test_mail_for_a_killed_session_is_noticed_on_resume(world, model, route):
    claude = joined(world, model)
    session = claude.id
    transcripts = partial(world.home.glob, f".claude/projects/*/{session}.jsonl")
    until(lambda: any("tool_result" in p.read_text() for p in transcripts()), "a saved session")
    os.kill(claude.pid, signal.SIGKILL)
    until(lambda: not member(world)["wakeable"])
    sent = world.run("send", "c", "--as", "peer", "--to", "claude", "-m", "While down.")
    assert "notified" not in sent.err
    assert "has ended" in member(world)["wakeProblem"]
    Claude(world, model, "--resume", session)
    model.wait_to_read("While down.")


def test_another_session_does_not_inherit_the_role(world, model):
    claude = joined(world, model)
    session = claude.id
    claude.close()
    fork = Claude(world, model, "--resume", session, "--fork-session")
    assert "--force" in fork.run("parley send c --as claude --to peer -m Mine?")
    assert (member(world)["sid"], member(world)["wakeable"], world.log()) == (session, False, [])
    fork.run(JOIN + " --force")
    assert_wakes(world, fork, "Taken over.")


def test_a_busy_session_is_interrupted_once(world, model):
    claude = joined(world, model)
    script = model.script("touch started; until [ -e go ]; do sleep 0.1; done; echo finished")
    claude.prompt(script.cue)
    until((world.project / "started").exists)
    for number in range(5):
        world.send("peer", "claude", f"Number {number}.")
    (world.project / "go").touch()
    assert script.wait()[0].startswith("finished")
    model.wait_to_read("Number 4.")
    assert (len(model.notices), len(model.read)) == (1, 5)


@pytest.mark.skipif(os.getuid() == 0, reason="Claude Code refuses this mode to root")
def test_only_the_bridge_wakes_a_session_that_bypasses_permissions(world, new_model):
    configure(world, skipDangerousModePermissionPrompt=True)
    bare = joined(world, new_model(), mode=BYPASS)
    world.send("peer", "claude", "Held.")
    bare.terminal.wait_for("Held peer message")
    assert (bare.model.notices, member(world)["unread"]) == ([], 1)

    add_bridge(world)
    bridged = Claude(world, new_model(), mode=BYPASS)
    wait_for_bridge(world, bridged)
    bridged.run(JOIN + " --force")
    bridged.model.follow_notices()
    assert_wakes(world, bridged, "Delivered.")


def test_the_bridge_respects_a_session_that_holds_messages(world, model):
    configure(world, crossSessionInbound="hold")
    add_bridge(world)
    claude = joined(world, model)
    wait_for_bridge(world, claude)
    world.send("peer", "claude", "Held.")
    claude.terminal.wait_for("Held peer message")
    assert (model.notices, member(world)["unread"]) == ([], 1)


@pytest.mark.parametrize("route", ["daemon", "bridge"], indirect=True)
def test_a_sandboxed_session_is_woken_and_keeps_its_role(world, model, route):
    sandbox = {"enabled": True, "filesystem": {"allowWrite": [str(world.store)]}}
    configure(world, sandbox=sandbox)
    claude = joined(world, model)
    seen = claude.run(
        "stat -c %.9Y $CLAUDE_CODE_MESSAGING_SOCKET; echo marker=$SANDBOX_RUNTIME;"
        "socat -u /dev/null UNIX-CONNECT:$CLAUDE_CODE_MESSAGING_SOCKET; ls /proc/$CLAUDE_PID/stat"
    )
    assert "marker=1" in seen and "Operation not permitted" in seen and "No such file" in seen
    assert str(os.lstat(claude.inbox).st_mtime_ns) in seen.replace(".", "")
    assert_wakes(world, claude, "Sandboxed.")
    claude.clear()
    assert_wakes(world, claude, "Cleared.")
    session = claude.id
    claude.close()
    claude = Claude(world, model, "--resume", session)
    assert_wakes(world, claude, "Resumed.")
    claude.clear()
    assert_wakes(world, claude, "Cleared again.")


def test_a_sandboxed_session_wakes_another_through_the_daemon(world, new_model):
    configure(world, sandbox={"enabled": True})
    world.run("setup", "claude", "--yes")
    world.start_daemon()
    recipient = joined(world, new_model(), allow=None)
    recipient.model.follow_notices(reply="Seen.")
    sender = Claude(world, new_model())
    sender.model.follow_notices()
    send = "PARLEY_TRACE=1 parley send c --as sender --to claude -m Hello."
    assert "Operation not permitted" in sender.run("parley join c --as sender", send)
    recipient.model.wait_to_read("Hello.")
    sender.model.wait_to_read("Seen.")
