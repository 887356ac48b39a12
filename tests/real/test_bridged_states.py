"""Pi and OpenCode in every state that they can have. One process goes through them all."""

import json
import os
import signal

from parley_client.store import session_states
from parley_client.store.home import Store
from tests.real.opencode import OpenCode, install_plugin
from tests.real.pi import Pi, install_extension
from tests.real.pi_and_opencode import helpers, reaches, status, wake
from tests.real.protocols import Call, Use
from tests.support import until

JOIN = "parley join c --as agent"

# As OpenAI words them. The first mentions billing, and is no billing error.
RATE_LIMIT = 429, "rate_limit_exceeded", "Rate limit reached. See /account/billing."
NO_CREDIT = 429, "insufficient_quota", "You exceeded your current quota."
BAD_REQUEST = 400, "invalid_value", "No such parameter."


def fail_with(model, error, retry_ms=1):
    status, code, message = error
    model.failure_body = {"error": {"message": message, "type": code, "code": code}}
    model.failure_headers = {"retry-after-ms": str(retry_ms)}
    model.failure = status


def is_billing(world, session):
    return session_states.read(Store(str(world.store)), session.id).billing


def start_work(world, session, *first):
    """Returns the file that ends its command."""
    started, go = world.project / "started", world.project / "go"
    started.unlink(missing_ok=True)
    go.unlink(missing_ok=True)
    work = f"touch {started}; until [ -e {go} ]; do sleep 0.1; done"
    session.prompt(session.model.script("; ".join([*first, work])).cue)
    until(started.exists, "the command to start")
    return go


def joins_busy_and_outlasts_its_bridge(world, session):
    go = start_work(world, session, JOIN)
    busy = status(world)
    assert (busy["state"], busy["directory"]) == ("busy", str(world.project))
    [(_, helper)] = helpers(world)
    helper.kill()
    until(lambda: [each for _, each in helpers(world) if each != helper], "a new helper")
    assert reaches(world, "busy") == busy
    go.touch()
    assert reaches(world, "idle")["since"] >= busy["since"]


def fails_and_recovers(world, session, error, state):
    fail_with(session.model, error)
    session.prompt("Go on.")
    reaches(world, state, error[2])
    session.wait_until_idle()
    until(lambda: is_billing(world, session) == (error is NO_CREDIT), "the kind of error")
    reaches(world, state, error[2])
    session.model.failure = None
    wake(world, session, f"After {error[1]}.")
    assert not reaches(world, "idle")["detail"]


def is_killed_at_work(world, session):
    """Its command lives on, and must not keep the bridge alive."""
    start_work(world, session)
    reaches(world, "busy")
    os.kill(session.pid, signal.SIGKILL)
    assert reaches(world, "gone")["directory"] == str(world.project)
    until(lambda: not helpers(world), "the helpers to end")


GATE = """
export default function (pi) {
  pi.on("tool_call", async ({ input }, ctx) => {
    if (input.command === "echo risky") await ctx.ui.confirm("Run it?", input.command);
  });
}
"""


def test_pi(routed, model):
    world = routed
    world.join("peer")
    install_extension(world)
    (world.home / "gate.js").write_text(GATE)
    (world.home / ".pi/agent/settings.json").write_text('{"retry": {"baseDelayMs": 1}}')
    pi = Pi(world, model, "-e", world.home / "gate.js")
    joins_busy_and_outlasts_its_bridge(world, pi)

    pi.prompt(model.script("echo risky").cue)
    reaches(world, "blocked", "Run it?")
    pi.terminal.press("Enter")
    reaches(world, "idle")

    fails_and_recovers(world, pi, BAD_REQUEST, "idle")
    fails_and_recovers(world, pi, NO_CREDIT, "limited")
    fails_and_recovers(world, pi, RATE_LIMIT, "limited")

    start_work(world, pi)
    pi.terminal.press("Escape")
    assert not reaches(world, "idle")["detail"]

    fail_with(model, RATE_LIMIT)
    pi.prompt("Go on.")
    reaches(world, "limited")
    holder = pi.id
    pi.switch("/new")
    reaches(world, "gone")
    pi.switch("/resume", choice="› task-")
    reaches(world, "limited")
    assert [path.stem for path in world.store.glob("*/*.state")] == [holder]

    model.failure = None
    is_killed_at_work(world, pi)


QUESTION = {
    "question": "Which one?",
    "header": "Choice",
    "options": [{"label": each, "description": each} for each in ("First", "Second")],
}


def delegate_once(request):
    if "Delegate." in request.text:
        task = {"description": "Help", "prompt": "Take a risk.", "subagent_type": "general"}
        return Use("task", task, "call_task")
    return Call("call_risk", "echo risky") if "Take a risk." in request.text else "ok"


def test_opencode(world, model):
    world.join("peer")
    install_plugin(world)
    rules = {"permission": {"bash": {"*": "allow", "echo risky": "ask"}}}
    (world.home / ".config/opencode/opencode.json").write_text(json.dumps(rules))
    world.start_daemon()
    opencode = OpenCode(world, model)
    joins_busy_and_outlasts_its_bridge(world, opencode)

    opencode.prompt(model.script("echo risky").cue)
    reaches(world, "blocked", "permission prompt: bash")
    opencode.terminal.wait_for("Allow once")
    opencode.terminal.press("Enter")
    reaches(world, "idle")
    fails_and_recovers(world, opencode, NO_CREDIT, "limited")

    world.stop_daemon()
    opencode.prompt(model.script(Use("question", {"questions": [QUESTION]})).cue)
    reaches(world, "blocked", "question")
    opencode.terminal.wait_for("Second")
    opencode.terminal.press("Escape")
    reaches(world, "idle")

    model.respond = delegate_once
    opencode.prompt("Delegate.")
    reaches(world, "blocked", "permission prompt: bash")
    opencode.terminal.wait_for("Allow once")
    opencode.terminal.press("Enter")
    reaches(world, "idle")
    model.respond = None

    fails_and_recovers(world, opencode, BAD_REQUEST, "idle")

    fail_with(model, RATE_LIMIT, retry_ms=3_600_000)
    opencode.prompt("Go on.")
    reaches(world, "limited", RATE_LIMIT[2])
    opencode.terminal.press("Escape")
    opencode.terminal.wait_for("again to interrupt")
    opencode.terminal.press("Escape")
    reaches(world, "idle")

    fail_with(model, RATE_LIMIT)
    opencode.prompt("Go on.")
    reaches(world, "limited")
    opencode.wait_until_idle()
    holder = opencode.id
    opencode.close()
    reaches(world, "gone")
    model.failure = None
    opencode = OpenCode(world, model, "--session", holder)
    reaches(world, "limited", RATE_LIMIT[2])
    is_killed_at_work(world, opencode)
