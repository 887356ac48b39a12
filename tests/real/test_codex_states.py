"""Every state of the real Codex, as `parley status` names it."""

import time
from datetime import datetime

import pytest

from parley_client.harnesses.codex import home as homes
from tests.real import install
from tests.real.codex import Codex, CodexTerminal, configure, shared_server
from tests.real.protocols import Use
from tests.support import until

JOIN = "parley join c --as worker"
NO_SANDBOX = ("--sandbox", "danger-full-access")
OUTLIVES = "Codex may keep this session"
QUESTION = {
    "id": "colour",
    "header": "Colour",
    "question": "Which colour?",
    "options": [{"label": name, "description": name} for name in ("Red", "Blue")],
}


def reaches(world, state, detail=None):
    """The worker's line in `parley status`, once it names this state and begins its detail so."""

    def line():
        roles = world.run("status", "--json").json
        [worker] = [each for each in roles if each.get("role") == "worker"]
        print(worker)  # Shown if the test failed.
        fits = (worker["detail"] or "").startswith(detail) if detail else not worker["detail"]
        return worker["state"] == state and fits and worker

    return until(line, f"the worker to be {state}")


def start_turn(session, text, **more):
    session.call("turn/start", threadId=session.id, input=[{"type": "text", "text": text}], **more)


def interrupt(session):
    session.call("turn/interrupt", threadId=session.id, turnId=session.turns()[-1]["id"])


@pytest.mark.parametrize(
    ("pin", "daemon"),
    [(install.CODEX, False), (install.CODEX, True), (install.OLD_CODEX, True)],
    ids=["direct", "daemon", "older"],
)
def test_status_names_every_state(world, model, pin, daemon):
    world.prefer(pin.bin)
    world.join("lead")
    if daemon:
        world.start_daemon()
    session = Codex(world, model, sandboxed=False, approvalPolicy="untrusted")
    session.call("thread/shellCommand", threadId=session.id, command=JOIN)
    until(lambda: len(world.run("members", "list", "c", "--json").json) > 1, "the join")
    assert reaches(world, "idle")["directory"] == str(world.project)

    def began_since(line, moment):
        return int(moment) <= datetime.fromisoformat(line["since"]).timestamp() <= time.time()

    before = time.time()
    with model.paused():
        start_turn(session, model.script("touch made").cue)
        assert began_since(reaches(world, "busy"), before)
    reaches(world, "blocked", "permission prompt")
    interrupt(session)
    assert began_since(reaches(world, "idle"), before)

    tool = "request_user_input" if pin is install.OLD_CODEX else "message_user__request_user_input"
    model.respond = lambda _: Use(tool, {"questions": [QUESTION]}, "call_question")
    plan = {"mode": "plan", "settings": {"model": "scripted-model"}}
    start_turn(session, "Ask me.", collaborationMode=plan)
    reaches(world, "blocked", "question")
    interrupt(session)
    reaches(world, "idle")

    def fail(status, **error):
        model.failure, model.failure_body = status, {"error": {"message": "No."} | error}
        start_turn(session, "Go on.")

    fail(400, code="invalid_request")
    reaches(world, "idle", "its last turn failed")
    fail(429, type="insufficient_quota", code="insufficient_quota")
    # The older one cannot tell this answer from any other 429.
    reaches(world, "limited", "usage limit" if pin is install.OLD_CODEX else "billing error")
    fail(429, type="usage_limit_reached", resets_at=int(time.time()) + 3600)
    assert began_since(reaches(world, "limited", "usage limit; try again at"), before)

    model.failure, model.respond = None, lambda _: "ok"
    world.send("lead", "worker", "The limit has been reset.")
    model.wait_for("[Parley #1 pending")
    reaches(world, "idle")

    session.server.kill()
    reaches(world, "gone", "its Codex session is not open")
    session.server.start()
    session.resume()
    reaches(world, "idle")


def test_a_quit_terminal_is_gone_and_gets_no_turn_after_set_up(world, model):
    world.join("lead")
    world.run("setup", "codex", "--yes")
    world.start_daemon()
    configure(world, model)
    server = shared_server(world)
    session = CodexTerminal(world, model, "--remote", "unix://", *NO_SANDBOX)
    joined = session.run(JOIN)
    assert "a notice will wake you" in joined
    assert OUTLIVES not in joined
    reaches(world, "idle")
    session.terminal.enter("/quit")
    until(session.terminal.has_ended, "the terminal to end")
    quit_at = time.monotonic()
    reaches(world, "gone", "its Codex session is not open")
    assert time.monotonic() < quit_at + 50, "Codex waited out its usual minute"
    wake = world.run("send", "c", "--as", "lead", "--to", "worker", "-m", "x", "--json").notes[
        "wake"
    ]
    assert wake["status"] == "unreachable"
    assert server.process.poll() is None
    assert model.notices == []


@pytest.mark.parametrize("pin", [install.CODEX, install.OLD_CODEX], ids=lambda pin: pin.version)
def test_join_says_when_codex_will_outlive_its_terminal(world, model, pin):
    world.prefer(pin.bin)
    earlier = Codex(world, model, sandboxed=False)
    assert OUTLIVES in earlier.run(JOIN)
    world.run("setup", "codex", "--yes")
    assert OUTLIVES in earlier.run(JOIN)
    later = Codex(world, model, sandboxed=False)
    assert (OUTLIVES in later.run("parley join c --as later")) == (pin is install.OLD_CODEX)


def test_join_gives_no_warning_when_codex_has_saved_a_setting_of_its_own(world, model):
    world.run("setup", "codex", "--yes")
    session = Codex(world, model, sandboxed=False)
    change = {"keyPath": "hide_agent_reasoning", "value": True, "mergeStrategy": "replace"}
    session.call("config/value/write", **change)
    assert "hide_agent_reasoning" in (session.server.home / "config.toml").read_text()
    assert OUTLIVES not in session.run(JOIN)


def test_the_daemon_keeps_no_subagent_loaded(world, model):
    world.run("setup", "codex", "--yes")
    world.start_daemon()
    session = Codex(world, model, sandboxed=False)
    session.run(JOIN)
    reaches(world, "idle")
    with model.paused():  # Until the daemon is seen to follow the thread.
        start_turn(session, "Think.")
        until(lambda: any('"busy"' in each.read_text() for each in world.store.rglob("*.state")))
    session.run(Use("multi_agent_v1__spawn_agent", {"message": "Say a word."}))
    model.wait_for("Say a word.")
    threads = session.call("thread/loaded/list", limit=10)["data"]
    assert len(threads) == 2
    session.close()
    until(lambda: not homes.not_closed(str(session.server.home), threads), "both to be closed")


def test_what_cannot_be_asked_is_unknown_until_it_ends(world, model):
    world.run("setup", "codex", "--yes")
    world.start_daemon()
    session = CodexTerminal(world, model, *NO_SANDBOX, "--no-daemon")
    assert OUTLIVES not in session.run(JOIN)
    reaches(world, "unknown", "its Codex session is not on the shared app-server")
    session.terminal.close()
    reaches(world, "gone", "its Codex session is not open")


def test_a_sandboxed_command_knows_a_state_only_from_the_daemon(world, model):
    world.run("setup", "codex", "--yes")
    session = Codex(world, model)
    status = "parley status --json | cat"  # With a pipe, it stays in the sandbox.
    output = session.run(JOIN, status)
    assert '"unknown"' in output
    assert "a sandbox denies its socket" in output
    world.start_daemon()
    until(lambda: '"busy"' in session.run(status), "the daemon's word")


def test_an_ephemeral_thread_has_no_lock_and_is_not_gone(world, model):
    Codex(world, model, sandboxed=False).run("true")  # So that the home has locks at all.
    model.run(Codex(world, model, sandboxed=False, ephemeral=True), JOIN)
    reaches(world, "idle")
