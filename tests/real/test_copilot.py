"""GitHub Copilot CLI, as `parley setup` leaves it. It is slow to start, so a session does much."""

import json

from parley_client.store.home import Store
from parley_client.store.roster import Roster
from parley_client.team import record
from parley_client.team.record import Member, Team
from parley_client.wake.states import session_states
from tests.real import copilot
from tests.real.copilot import Copilot
from tests.real.protocols import Use
from tests.support import until

QUESTION = {"message": "Ship it?", "requestedSchema": {"properties": {"ok": {"type": "boolean"}}}}


def holder(world):
    return Roster(Store(str(world.store)), "c").members.get("agent")


def reaches(world, state, detail=""):
    """Read in this process, since it is polled."""

    def is_there():
        [found] = session_states(Store(str(world.store)), [until(lambda: holder(world))])
        return found.state == state and detail in found.detail and found

    return until(is_there, f"the state {state} {detail}")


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
    assert joined.directory == str(world.project)
    before = holder(world).sid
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

    (world.project / "go").unlink()
    asking = model.script("parley whoami; touch more; sh work", Use("ask_user", QUESTION))
    session.prompt(asking.cue)
    reaches(world, "blocked", "permission prompt")
    session.terminal.wait_for("Do you want to run this command?")
    assert not (world.project / "more").exists()
    session.terminal.press("Enter")
    reaches(world, "busy")
    (world.project / "go").touch()
    reaches(world, "blocked", "question")
    session.terminal.wait_for("esc cancel")
    session.terminal.press("Escape")
    reaches(world, "idle")

    model.failure_body = {"error": {"message": "No credit. See https://pay.test/?key=s3cret"}}
    model.failure = 402
    session.prompt("Go on.")
    assert "s3cret" not in reaches(world, "limited", "No credit").detail
    model.failure = None
    wake(world, model, "After the limit.")

    session.prompt("/clear")
    until(lambda: holder(world).sid != before, "the role to follow")
    wake(world, model, "After /clear.")
    send = {"channel": "c", "role": "agent", "to": "a", "text": "By tool."}
    session.run(Use("parley-send", send))
    assert "By tool." in world.run("messages", "log", "c").out

    session.prompt("/quit")
    reaches(world, "gone")


def test_a_team_starts_it_briefs_it_again_and_resumes_it(world, model, monkeypatch):
    copilot.make_default(world, model, trusted=False)
    world.run("setup", "copilot", "--yes")
    world.start_daemon()  # The other test has none.
    world.join("a")
    monkeypatch.setenv("XDG_STATE_HOME", str(world.home / ".local/state"))
    brief = "Mind the $(gate)."
    member = Member("agent", "copilot", brief)
    record.save(Store(str(world.store)), Team("c", str(world.project), [member]))

    session = Copilot(world, model, command=("parley", "team", "run", "c", "agent"))
    reaches(world, "blocked", "trust this folder")
    session.terminal.wait_for("Do you trust")
    assert not model.requests
    session.terminal.press("Down", "Enter")  # Yes, and remember it.
    model.wait_for(brief)
    reaches(world, "idle")
    sid = holder(world).sid
    [shown] = session.run(Use("parley-lane_show", {}))
    reaches(world, "idle")
    assert "not a git repository" in shown  # It ran, with no prompt.
    assert sum(brief in each.text for each in model.requests) == 1

    session.prompt("/compact")
    session.terminal.wait_for("Compaction completed")
    world.run("send", "c", "--as", "a", "--to", "agent", "--task", "-m", "Paint the shed.")
    told = model.wait_for("[Parley #1 pending").entries[-1].text
    assert brief in told
    assert "Paint the shed." in told

    session.prompt("/quit")
    reaches(world, "gone")
    until(session.terminal.has_ended, "the window to end")
    model.requests.clear()
    Copilot(world, model, command=("parley", "team", "run", "c", "agent"))
    resumed = model.wait_for("Paint the shed.")
    assert any(each.role == "assistant" for each in resumed.entries)
    reaches(world, "idle")
    assert holder(world).sid == sid
