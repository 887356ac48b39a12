"""What the tests of Pi and of OpenCode share, as both are woken through a helper process."""

from contextlib import suppress

import psutil

from tests.support import until


def helpers(world):
    """This world's running helpers, as (session id, process)."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            words = process.cmdline()
            if "integrations" in words and process.environ().get("HOME") == str(world.home):
                found.append((words[-1].removeprefix("--sid="), process))
    return found


def served(world):
    return sorted(session for session, _ in helpers(world))


def member(world, role):
    members = world.run("members", "list", "c", "--json").json
    return next((each for each in members if each["role"] == role), None)


def wake(world, session, text):
    """Write to the role `agent`, and see its model read that."""
    session.model.follow_notices()
    world.send("peer", "agent", text)
    session.model.wait_to_read(text)
    session.wait_until_idle()


def wake_while_busy(world, session):
    """Three messages during a command cost one notice, and do not interrupt it."""
    model, started, go = session.model, world.project / "started", world.project / "go"
    script = model.script(f"touch {started}; until [ -e {go} ]; do sleep 0.1; done; echo whole")
    before = len(model.notices)
    session.prompt(script.cue)
    until(started.exists, "the command to start")

    def is_notified():
        sent = world.run("send", "c", "--as", "peer", "--to", "agent", "-m", "Busy?", "--json")
        return "already_notified" in sent.out + sent.err

    world.send("peer", "agent", "First.")
    until(is_notified, "a notice")
    world.send("peer", "agent", "Last.")
    go.touch()
    model.wait_to_read("Last.")
    session.wait_until_idle()
    assert "whole" in script.wait()[0]
    assert len(model.notices) == before + 1


def replace_command(script, command):
    """Point an installed script at another `parley`, as set-up does."""
    script.write_text(script.read_text().replace('PARLEY = "parley"', f'PARLEY = "{command}"'))


def status(world, role="agent"):
    rows = world.run("status", "c", "--json").json
    return next((each for each in rows if each.get("role") == role and "wake" in each), {})


def reaches(world, state, detail="", role="agent"):
    """The role's row in `status`, once that names `state` with this in its detail."""
    seen = []

    def row():
        found = status(world, role)
        if found not in seen:
            seen.append(found)
            print(f"waiting for {state}: {found}")  # Shown if the test failed.
        return found.get("state") == state and detail in (found["detail"] or "") and found

    return until(row, f"the state {state}")
