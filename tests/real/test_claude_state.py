"""Brings a real Claude Code into each state, and asks `parley status`."""

import json
import os
import signal

import pytest

from tests.real.claude import Claude, configure
from tests.real.protocols import Use
from tests.support import until
from tests.wake.agents import configure as configure_waking

QUESTION = {
    "question": "Which one?",
    "header": "Choice",
    "multiSelect": False,
    "options": [{"label": each, "description": each} for each in ("Left", "Right")],
}
USAGE_LIMIT = 429, "rate_limit_error", "You have hit your usage limit"
BILLING = 400, "invalid_request_error", "Your credit balance is too low to access the API."


@pytest.fixture(params=["direct", "daemon"])
def route(request, world):
    if request.param == "daemon":
        world.start_daemon()
    return request.param


def role(world):
    return next(each for each in world.run("status", "--json").json if each["role"] == "b")


def reaches(world, state, detail=""):
    def found():
        now = role(world)
        return now["state"] == state and detail in (now["detail"] or "") and now

    return until(found, f"the state {state}")


def fail(model, status, kind, message):
    model.failure_body = {"type": "error", "error": {"type": kind, "message": message}}
    model.failure = status


def test_status_names_each_state(world, model, route):
    world.spawn("git", "init", "-b", "trunk", world.project).finish()
    claude = Claude(world, model, allow="Bash(parley *)")
    claude.run("parley join c --as b")
    idle = reaches(world, "idle")
    assert (idle["directory"], idle["branch"]) == (str(world.project), "trunk")
    assert idle["since"]

    with model.paused():
        claude.prompt("Think.")
        reaches(world, "busy")
    reaches(world, "idle")

    claude.prompt(model.script("touch ../outside").cue)
    reaches(world, "blocked", "permission prompt")
    claude.terminal.press("Escape")
    reaches(world, "idle")

    claude.prompt(model.script(Use("AskUserQuestion", {"questions": [QUESTION]})).cue)
    reaches(world, "blocked", "question")
    claude.terminal.press("Escape")
    reaches(world, "idle")

    # It goes on running through the limits below.
    waiting = {"command": "parley recv c --as b --last-seen 0 --wait", "run_in_background": True}
    claude.prompt(model.script(Use("Bash", waiting)).cue)
    reaches(world, "idle", "background")

    fail(model, *USAGE_LIMIT)
    claude.prompt("Go on.")
    reaches(world, "limited", "usage limit")
    fail(model, *BILLING)
    claude.prompt("Try again.")
    reaches(world, "limited", "Credit balance")
    model.failure = None
    claude.prompt("It is paid.")
    reaches(world, "idle")

    world.join("a")
    world.send("a", "b", "That ends the wait.")
    until(lambda: (now := role(world))["state"] == "idle" and not now["detail"], "its end")

    claude.clear()
    assert role(world)["state"] != "gone"
    claude.run("parley whoami")
    session = claude.id
    claude.close()
    reaches(world, "gone")

    resumed = Claude(world, model, "--resume", session)
    reaches(world, "idle")
    os.kill(resumed.pid, signal.SIGKILL)
    reaches(world, "gone")
    assert (world.home / f".claude/sessions/{resumed.pid}.json").exists()


def test_a_limited_holder_goes_on_once_the_limit_has_reset(world, model):
    configure_waking(world, retry_seconds=[0.5])
    world.start_daemon()
    world.join("lead")
    claude = Claude(world, model)
    claude.run("parley join c --as b")
    model.follow_notices()
    seq = world.send("lead", "b", "Mend the parser.", "--task")
    model.wait_to_read("Mend the parser.")
    fail(model, *USAGE_LIMIT)
    claude.prompt("Go on.")
    until(lambda: model.failed >= 3, "two retries that fail")
    model.failure = None
    model.wait_for(f"[Parley task #{seq} unfinished")
    reaches(world, "idle")


def test_a_sandboxed_command_never_takes_a_live_session_for_gone(world, new_model):
    configure(world, sandbox={"enabled": True, "filesystem": {"allowWrite": [str(world.store)]}})
    claude = Claude(world, new_model())

    def seen_from_inside():
        output = claude.run("parley status c --json")
        return json.loads(next(line for line in output.split("\n") if line.startswith("{")))

    world.store.mkdir()
    claude.run("parley join c --as b")
    assert seen_from_inside()["state"] == "unknown"
    world.start_daemon()
    # The daemon takes up a channel a moment after its start.
    assert "sid=" in claude.run("parley members wait c b --state busy --timeout 60")
    assert seen_from_inside()["state"] in ("busy", "idle")  # The daemon may lag a turn's start.
