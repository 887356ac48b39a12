"""GitHub Copilot CLI, as `parley setup` leaves it. It is slow to start, so a session does much."""

import json

from tests.real import copilot
from tests.real.copilot import Copilot
from tests.real.pi_and_opencode import member, reaches
from tests.real.protocols import Use
from tests.support import until

QUESTION = {"message": "Ship it?", "requestedSchema": {"properties": {"ok": {"type": "boolean"}}}}


def wake(world, model, text):
    """It reads and answers with the messaging commands, which must need no approval."""
    world.send("a", "agent", text)
    model.wait_to_read(text)
    assert "Error" not in model.followed[-1].wait()[-1]
    reaches(world, "idle")


def test_one_session_through_a_day(world, model):
    copilot.make_default(world, model)
    assert "experimental: true" in world.run("setup", "copilot", "--yes").out
    assert "Copilot CLI 1.0.102 is set up" in world.run("doctor", code=None).out
    world.join("a")
    model.follow_notices(reply="Done: it's $5.")
    first = model.script("parley join c --as agent", Use("parley-members", {"channel": "c"}))
    session = Copilot(world, model, "--allow-tool=shell(sh)", "-i", first.cue)
    assert "Wake type: copilot." in first.wait()[0]
    joined = reaches(world, "idle")
    assert joined["directory"] == str(world.project)
    before = member(world, "agent")["sid"]
    roster = (world.channels / "c.roster.jsonl").read_text().splitlines()
    assert json.loads(roster[-1])["wake"] == "never"  # The .NET tool knows no `copilot`.

    session.terminal.type("half a draft")
    wake(world, model, "While idle.")
    assert "❯ half a draft" in session.terminal.screen()
    session.terminal.press("C-u")

    (world.project / "work").write_text("touch started; until [ -e go ]; do sleep 0.1; done")
    work = model.script("sh work")
    session.prompt(work.cue)
    until((world.project / "started").exists, "the command to start")
    reaches(world, "busy")
    world.send("a", "agent", "While busy.")
    session.terminal.wait_for("[Parley #3 pending")
    (world.project / "go").touch()
    assert "completed with exit code 0" in work.wait()[0]
    assert "completed with exit code 0" in model.wait_for("[Parley #3 pending").text
    model.wait_to_read("While busy.")

    asking = model.script("parley whoami; touch more", Use("ask_user", QUESTION))
    session.prompt(asking.cue)
    reaches(world, "blocked", "permission prompt")
    session.terminal.wait_for("Do you want to run this command?")
    assert not (world.project / "more").exists()
    session.terminal.press("Enter")
    reaches(world, "blocked", "question")
    session.terminal.wait_for("esc")
    session.terminal.press("Escape")
    reaches(world, "idle")

    model.failure_body = {"error": {"message": "No credit. See https://pay.test/?key=s3cret"}}
    model.failure = 402
    session.prompt("Go on.")
    assert "s3cret" not in reaches(world, "limited", "No credit")["detail"]
    model.failure = None
    wake(world, model, "After the limit.")

    session.prompt("/clear")
    until(lambda: member(world, "agent")["sid"] != before, "the role to follow")
    wake(world, model, "After /clear.")
    send = {"channel": "c", "to": "a", "text": "By tool."}
    session.run(Use("parley-send", send))
    assert "By tool." in world.run("messages", "log", "c").out

    session.prompt("/quit")
    reaches(world, "gone")
