"""Waking the real Codex, in its current version and in an older one."""

import pytest

from parley_client.harnesses.codex import waking as codex
from parley_client.harnesses.codex.app_server import AppServer, NoAnswer
from parley_client.store.sessions import Endpoint
from tests.real import install
from tests.real.codex import Codex, CodexTerminal, configure, shared_server
from tests.support import TIMEOUT, until

JOIN = "parley join c --as worker"
NO_SANDBOX = ("--sandbox", "danger-full-access")


@pytest.fixture(autouse=True, params=[install.CODEX, install.OLD_CODEX], ids=lambda p: p.version)
def pin(request, world):
    world.prefer(request.param.bin)
    assert request.param.version in world.spawn("codex", "--version").finish().out
    return request.param


def only(pin):
    return pytest.mark.parametrize("pin", [pin], indirect=True, ids=[pin.version])


@pytest.fixture(params=["direct", "daemon"])
def courier(request, world):
    world.join("lead")
    if request.param == "daemon":
        world.start_daemon()
    return request.param


def worker(world):
    members = world.run("members", "list", "c", "--json").json
    return next(member for member in members if member["role"] == "worker")


def send(world, text, *outcomes):
    """Send once, and return the wake's report when it is one of `outcomes`.

    On a busy machine a sender gives up its delivery early. Repeating the id only wakes again.
    """
    arguments = ("send", "c", "--as", "lead", "--to", "worker", "-m", text, "--id", text, "--json")

    def report():
        wake = world.run(*arguments).notes["wake"]
        return wake["status"] in (outcomes or ("notified", "read")) and wake

    return until(report, f"the wake for {text!r}")


def succeeds(output):
    assert "exited with code 0" in output, output
    return output


def test_an_idle_thread_is_started_and_an_active_one_steered(world, model, courier):
    session = Codex(world, model, sandboxed=False)
    succeeds(session.run(JOIN))
    assert (worker(world)["sid"], worker(world)["wakeable"]) == (session.id, True)
    model.follow_notices(reply="Done.")
    send(world, "idle")
    model.wait_to_read("idle")
    model.followed[0].wait()
    session.wait_until_idle()
    assert [message["text"] for message in world.recv("lead")] == ["Done."]

    busy = model.script("touch busy; until [ -e go ]; do sleep 0.05; done")
    session.prompt(busy.cue)
    until((world.project / "busy").exists, "the command to start")
    send(world, "active")
    send(world, "more", "already_notified")
    (world.project / "go").touch()
    seq = model.wait_to_read("active")["seq"]
    model.wait_to_read("more")
    session.wait_until_idle()
    succeeds(busy.wait()[0])
    turn = str(session.turns()[-1])
    assert busy.cue in turn
    assert f"[Parley #{seq} pending" in turn
    assert f"[Parley #{seq + 1} pending" not in turn


def test_a_thread_is_woken_after_its_server_restarts(world, model, courier):
    session = Codex(world, model, sandboxed=False)
    succeeds(session.run(JOIN))
    model.follow_notices()
    send(world, "before")
    model.wait_to_read("before")
    session.wait_until_idle()
    session.server.kill()
    assert "not open" in worker(world)["wakeProblem"]
    session.server.start()
    assert "not open" in worker(world)["wakeProblem"]
    assert "not open" in send(world, "during", "unreachable")["reason"]
    session.resume()
    assert worker(world)["wakeable"]
    if courier == "direct":  # Only a daemon tries again by itself.
        send(world, "after")
    model.wait_to_read("during")


@pytest.mark.parametrize("lost", ["request", "answer"])
def test_a_notice_arrives_once_when_an_exchange_is_lost(world, model, monkeypatch, lost):
    session = Codex(world, model, sandboxed=False)
    say = AppServer.say

    def lose_once(server, *arguments):
        monkeypatch.setattr(AppServer, "say", say)
        if lost == "answer":
            say(server, *arguments)
            model.wait_for("a notice")
            session.wait_until_idle()
        raise NoAnswer("it timed out")

    monkeypatch.setattr(AppServer, "say", lose_once)
    monkeypatch.setattr(codex, "_FIRST_ATTEMPT_TIMEOUT", TIMEOUT)
    monkeypatch.setattr(codex, "_ATTEMPT_TIMEOUT", TIMEOUT)
    codex.deliver(Endpoint("codex", session.id, session.id, str(session.server.home)), "a notice")
    model.wait_for("a notice")
    session.prompt("the end")
    model.wait_for("the end")
    assert sum(request.text.count("a notice") for request in model.requests) == 1
    assert not session.client.has_heard(session.id, "another id")


def test_a_terminal_on_the_shared_server_is_woken(world, model):
    world.join("lead")
    configure(world, model)
    shared_server(world)
    session = CodexTerminal(world, model, "--remote", "unix://", *NO_SANDBOX)
    succeeds(session.run(JOIN))
    model.follow_notices()
    send(world, "hello")
    seq = model.wait_to_read("hello")["seq"]
    session.terminal.wait_for(f"[Parley #{seq} pending")


@only(install.CODEX)
def test_a_terminal_off_the_shared_server_is_woken_by_codex_queue(world, model, courier):
    session = CodexTerminal(world, model, *NO_SANDBOX, "--no-daemon")
    succeeds(session.run(JOIN))
    if courier == "daemon":
        shared_server(world)  # One that does not have the thread changes nothing.
    until(lambda: worker(world)["wakeable"], "`codex queue` to be found")
    model.follow_notices()
    send(world, "hello")
    model.wait_to_read("hello")
    assert not (world.home / ".codex/packages").exists(), "it installed a shared server"


@only(install.OLD_CODEX)
def test_the_advice_for_a_codex_without_queue_works(world, model):
    world.join("lead")
    session = CodexTerminal(world, model, *NO_SANDBOX)
    succeeds(session.run(JOIN))
    advice = "`codex app-server --listen unix://` running, use `codex --remote unix:// resume`"
    until(lambda: advice in worker(world)["wakeProblem"], "the advice")
    until(lambda: advice in send(world, "hello", "unreachable")["reason"], "the same from send")
    session.terminal.close()
    until(lambda: "not open" in worker(world)["wakeProblem"], "the session to end")
    shared_server(world)
    CodexTerminal(world, model, "--remote", "unix://", "resume", worker(world)["sid"])
    until(lambda: worker(world)["wakeable"], "the session to be resumed")
    send(world, "again")
    model.wait_for_notice(2)


def test_a_sandbox_that_denies_the_store_names_setup(world, model):
    world.join("lead")
    output = Codex(world, model).run(JOIN)
    assert "exited with code 1" in output
    assert f"keeps this command from writing to {world.store}" in output
    assert "parley setup" in output


def test_a_sandboxed_send_lands_and_the_daemon_wakes(world, new_model, pin):
    world.join("lead")
    world.run("setup", "codex", "--yes")
    recipient = Codex(world, new_model())
    succeeds(recipient.run(JOIN))
    recipient.model.follow_notices()
    sender = Codex(world, new_model())
    # With a heredoc, a command stays in the sandbox although it is pre-approved.
    command = "parley send c --as sender --to worker <<'END'\n{}\nEND".format
    if pin is install.OLD_CODEX:  # It applies the approval to a heredoc too.
        command = "echo {} | parley send c --as sender --to worker".format
    output = succeeds(sender.run("parley join c --as sender", command("first")))
    assert "worker: unreachable, as a sandbox denies" in output
    assert recipient.model.notices == []

    world.start_daemon()
    recipient.model.wait_to_read("first")
    recipient.wait_until_idle()
    output = succeeds(sender.run(command("second")))
    assert "worker: unreachable" not in output
    recipient.model.wait_to_read("second")


@pytest.mark.parametrize("sandboxed", [True, False])
def test_codex_started_from_claude_code_joins_as_codex(world, model, sandboxed):
    world.join("lead")
    world.run("setup", "codex", "--yes")
    outer = {
        "CLAUDECODE": 1,
        "CLAUDE_CODE_SESSION_ID": "11111111-2222-3333-4444-555555555555",
        "CLAUDE_CODE_MESSAGING_SOCKET": world.runtime / "cc-socks/1.sock",
    }
    session = Codex(world, model, sandboxed=sandboxed, env=outer)
    output = succeeds(session.run(f"echo $CLAUDE_CODE_SESSION_ID; {JOIN} < /dev/null"))
    assert outer["CLAUDE_CODE_SESSION_ID"] in output
    assert (worker(world)["wake"], worker(world)["sid"]) == ("codex", session.id)
