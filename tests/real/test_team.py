"""A team outlives a worker that is killed holding a task, with only `parley setup` done."""

import json
import os
import signal

from tests.real.claude import Claude
from tests.real.pi import Pi
from tests.real.pi_and_opencode import reaches
from tests.support import json_lines, until

NOTE = "The parser is half done."


def member_of_team(world, model, role):
    session = Pi(world, model)
    model.follow_notices()
    session.run(f"parley join c --as {role}")
    return session


def tasks(world):
    listed = world.run("tasks", "c", "--all", "--json").json
    return {each["seq"]: (each["holder"], each["state"]) for each in listed}


def hears(session, *words):
    """The message with these words, once the session's model has read it after a notice."""

    def found():
        return [m for m in session.model.read if all(word in m["text"] for word in words)]

    [message] = until(found, f"a message with {words}")
    session.wait_until_idle()
    return message


def test_another_harness_finishes_the_task_of_a_killed_worker(world, new_model):
    world.run("setup", "pi", "claude", "--yes")
    phone = world.home / "phone"
    phone.touch()
    world.config.parent.mkdir(parents=True, exist_ok=True)
    command = ["sh", "-c", 'printf "%s\\n" "$(cat)" >> "$0"', str(phone)]
    world.config.write_text(json.dumps({"notify": {"command": command}}))
    world.start_daemon()
    lead, worker, tester = (
        member_of_team(world, new_model(), role) for role in ("lead", "worker", "tester")
    )

    # The worker is in the middle of its task when it is killed.
    with worker.model.paused():
        lead.run("parley send c --as lead --to worker --task -m 'Build it.'")
        [build] = tasks(world)
        lead.run(f"parley send c --as lead --to tester --task --after {build} -m 'Test it.'")
        [test] = set(tasks(world)) - {build}
        assert reaches(world, "busy", role="worker")["tasks"] == [build]
        os.kill(worker.pid, signal.SIGKILL)
        reaches(world, "gone", role="worker")

    hears(lead, "worker", f"#{build}")
    [told] = until(lambda: json_lines(phone.read_text()), "word to the person")
    assert (told["event"], told["channel"], told["role"]) == ("gone", "c", "worker")
    assert tasks(world) == {build: ("worker", "claimed"), test: ("tester", "waiting")}
    assert not tester.model.notices

    world.run("handoff", "c", "--as", "worker", "-m", NOTE)
    successor = Claude(world, new_model(), allow=None)
    script = successor.model.script(
        "parley join c --as worker --change-wake",
        "parley recv c --as worker --last-seen 0",
        f"parley send c --as worker --done {build} -m Built.",
    )
    successor.prompt(script.cue)
    joined, received, _ = script.wait()
    assert NOTE in joined + received and "Build it." in received
    assert reaches(world, "idle", role="worker")["wake"] == "claude"

    assert hears(lead, "Built.")["sid"] == successor.id
    hears(tester, f"#{test}")
    assert tasks(world) == {build: ("worker", "done"), test: ("tester", "claimed")}
    assert [each["role"] for each in json_lines(phone.read_text())] == ["worker"]
