"""OpenCode is slow to start, so each test takes one process through several steps."""

import json
import re
from urllib.request import Request, urlopen

import pytest

from tests.real.opencode import OpenCode, environment, install_plugin
from tests.real.pi_and_opencode import (
    helpers,
    member,
    replace_command,
    served,
    wake,
    wake_while_busy,
)
from tests.real.protocols import Use
from tests.support import TIMEOUT, until

JOIN = "parley join c --as agent"


@pytest.fixture(autouse=True)
def plugin(world):
    world.join("peer")
    return install_plugin(world)


def one_shot(world, model, script):
    env = environment(world, model)
    return world.spawn("opencode", "run", script.cue, env=env, cwd=world.project).finish()


def test_with_the_daemon_idle_busy_and_off_screen_sessions_are_woken(world, model):
    world.start_daemon()
    world.env["PARLEY_DAEMON"] = "require"
    install_plugin(world, "copy.js")
    opencode = OpenCode(world, model)
    assert '"wakeable":true' in opencode.run(f"{JOIN}; parley members list c --json")
    holder, joined = opencode.id, member(world, "agent")
    assert (joined["sid"], joined["wake"]) == (holder, "opencode")
    wake(world, opencode, "Idle?")
    wake_while_busy(world, opencode)

    # Of the sessions that hold no role, only the latest keeps a helper.
    for _ in range(2):
        opencode.new()
        opencode.run("true")
    until(lambda: served(world) == sorted([holder, opencode.id]), "two helpers to be left")
    dict(helpers(world))[holder].kill()
    wake(world, opencode, "Off screen, and restarted?")

    opencode.shell("parley join c --as typed")
    assert until(lambda: member(world, "typed"), "the join")["sid"] == opencode.id
    opencode.close()
    until(lambda: not helpers(world), "the helpers to end")


def test_with_no_daemon_a_plan_session_is_woken_as_plan_also_when_resumed(world, model):
    opencode = OpenCode(world, model, "--agent", "plan")
    opencode.run(JOIN)
    session = opencode.id
    wake(world, opencode, "Planning?")
    assert opencode.agent == "plan"
    wake_while_busy(world, opencode)

    for arguments in (["--session", session], [f"-s={session}"], ["--continue"]):
        opencode.close()
        until(lambda: not helpers(world), "the helper to end")
        world.send("peer", "agent", f"Before {arguments}")
        opencode = OpenCode(world, model, *arguments)
        model.wait_to_read(f"Before {arguments}")
        assert opencode.agent == "plan"


def driven(world, model):
    """A session of `opencode serve`. Returns the function that prompts it."""
    env = environment(world, model)
    server = world.spawn("opencode", "serve", env=env, cwd=world.project).process
    addresses = (re.search(rb"http://127\.0\.0\.1:\d+", line) for line in server.stdout)
    url = next(filter(None, addresses))[0].decode()

    def post(path, **body):
        request = Request(
            url + path, json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        with urlopen(request, timeout=TIMEOUT) as answer:
            return json.load(answer)

    path = f"/session/{post('/session')['id']}/message"
    return lambda script, **more: post(path, parts=[{"type": "text", "text": script.cue}], **more)


def offered(request):
    return {tool["function"]["name"] for tool in request.body["tools"]}


def test_a_session_that_a_program_drives_is_woken_with_its_system_text_and_tools(world, model):
    driven(world, model)(model.script(JOIN), system="Answer in Latin.", tools={"write": False})
    model.follow_notices()
    world.send("peer", "agent", "Salve.")
    model.wait_to_read("Salve.")
    assert "Answer in Latin." in json.dumps(model.requests[-1].body)
    assert offered(model.requests[-1]) == offered(model.requests[0])


def test_a_prompt_for_structured_output_gets_it_despite_a_notice(world, model):
    send = "parley send c --as peer --sid peer --to agent -m Busy? 2>&1"
    notified = f"until {send} | grep -q already; do sleep 0.1; done"
    script = model.script(JOIN, notified, Use("StructuredOutput", {"done": True}))
    wanted = {"type": "json_schema", "schema": {"type": "object"}}
    answer = driven(world, model)(script, format=wanted)
    assert model.notices and answer["info"]["structured"] == {"done": True}

    world.recv("agent", 0, "--sid", answer["info"]["sessionID"])
    model.follow_notices()
    world.send("peer", "agent", "Idle?")
    model.wait_to_read("Idle?")
    assert offered(model.requests[-1]) == offered(model.requests[0]) - {"StructuredOutput"}


def test_a_one_shot_run_joins_and_ends(world, model):
    one_shot(world, model, model.script(JOIN))
    assert member(world, "agent")["wake"] == "opencode"
    until(lambda: not helpers(world), "the helper to end")


def test_a_missing_parley_does_no_harm(world, model, plugin):
    replace_command(plugin, world.home / "missing")
    script = model.script("echo $PARLEY_OPENCODE_SESSION", say="Finished.")
    assert "Finished." in one_shot(world, model, script).out
    assert script.outputs[0].startswith("ses_")
