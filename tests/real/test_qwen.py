"""Qwen Code, with only `parley setup` done. It is slow to start, so each session proves much."""

import os
import signal
from unittest import mock

from parley_client.harnesses.launching import Start
from parley_client.harnesses.qwen import launch
from tests.real import qwen
from tests.real.pi_and_opencode import helpers
from tests.real.protocols import Use
from tests.real.qwen import Qwen
from tests.support import json_lines, until

BRIEF = "-y /quit !id $HOME 'and' @notes.txt"


def member(world):
    return next(m for m in world.run("members", "list", "c", "--json").json if m["role"] == "b")


def reaches(world, state):
    return until(lambda: (now := member(world))["state"] == state and now, f"the state {state}")


def launched(world, prompt, resume=""):
    start = Start(world.project, "b", prompt, "m", (), resume, world.env)
    with mock.patch.dict(os.environ, world.env, clear=True):
        return launch.prepare(start)


def send_from_a_sandbox(world, text):
    """It can write the store, and sees neither the daemon's socket nor the session's."""
    sandbox = ("bwrap", "--dev-bind", "/", "/", "--tmpfs", world.runtime, "--unshare-pid")
    send = ("parley", "send", "c", "--as", "a", "--to", "b", "-m", text)
    world.spawn(*sandbox, "--proc", "/proc", *send).finish()


def test_a_launched_session_is_woken_shows_its_state_and_is_resumed(world, model):
    qwen.configure(world)
    world.run("setup", "qwen", "--yes")
    (world.project / "notes.txt").write_text("attached")
    world.join("a")
    first = launched(world, BRIEF, resume="0" * 8 + "-0000" * 3 + "-" + "0" * 12)
    world.run("join", "c", "--as", "b", "--sid", first.sid, "--wake", "qwen")
    world.send("a", "b", "before its start")
    model.follow_notices()
    session = Qwen(world, model, command=first.argv)
    assert session.id == first.sid
    told = model.wait_for(BRIEF.replace("@", r"\@")).text
    assert "attached" not in told

    # With no daemon, and before it has run any command.
    model.wait_to_read("before its start")
    assert 'origin="own-process"' in model.wait_for("[Parley #1 ").text
    assert reaches(world, "idle")["directory"] == str(world.project)
    assert json_lines((world.channels / "c.roster.jsonl").read_text())[-1]["wake"] == "never"

    world.start_daemon()
    with model.paused():
        send_from_a_sandbox(world, "from a sandbox")
        reaches(world, "busy")
    model.wait_to_read("from a sandbox")
    reaches(world, "idle")

    # The role follows the new id, by a tool or by a command.
    session.clear()
    session.run(
        Use("mcp__parley__send", {"channel": "c", "role": "b", "to": ["a"], "text": "by tool"})
    )
    assert [(m["text"], m["sid"]) for m in world.recv("a")] == [("by tool", session.id)]
    session.clear()
    world.send("a", "b", "after /clear")
    model.wait_to_read("after /clear")
    sid = session.id
    assert reaches(world, "idle")["sid"] == sid

    world.send("a", "b", "Paint the shed.", "--task")
    model.wait_to_read("Paint the shed.")
    reaches(world, "idle")
    session.compact()
    shown = session.run("parley whoami", Use("mcp__parley__tasks", {"channel": "c"}))
    assert "Paint the shed." in shown and "Paint the shed." in model.requests[-1].entries[0].text

    for command in ("parley team up --yes", "parley whoami $(touch made)"):
        script = model.script(command)
        session.prompt(script.cue)
        assert reaches(world, "blocked")["detail"] == "permission prompt", command
        session.terminal.press("Escape")
        reaches(world, "idle")
        script.call = None
    assert not (world.project / "made").exists()

    model.failure_body, model.failure = {"error": {"message": "Insufficient balance"}}, 402
    session.prompt("hello")
    assert "Insufficient balance" in reaches(world, "limited")["detail"]
    model.failure = None

    token = helpers(world)[0][1].environ()["QWEN_CODE_MESSAGING_TOKEN"]
    assert world.spawn("grep", "-rlF", token, world.home).finish(1).out == ""

    os.kill(session.pid, signal.SIGKILL)
    reaches(world, "gone")
    until(lambda: "has ended" in (member(world)["wakeProblem"] or ""), "the reason")
    world.send("a", "b", "while it was gone")
    again = launched(world, "Carry on now.", resume=sid)
    assert again.sid == sid
    session = Qwen(world, model, command=again.argv)
    assert any(shown in each.text for each in model.wait_for("Carry on now.").entries)
    model.wait_to_read("while it was gone")
    reaches(world, "idle")
    session.close()
    reaches(world, "gone")
    assert not list(world.home.glob(".qwen/parley/states/*"))
