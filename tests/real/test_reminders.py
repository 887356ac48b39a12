"""After compaction or a resume, a real session is told its role and tasks with no keystroke."""

import json
import signal

import pytest

from parley_client.team.record import Member
from tests.real import install
from tests.real.claude import Claude
from tests.real.codex import Codex
from tests.real.opencode import OpenCode
from tests.real.pi import Pi
from tests.support import until
from tests.team.members import save_team

BRIEF = "Mind the $(till), and `only` that."


def hire(world, session, agent):
    save_team(world, world.project, [Member("api", agent, BRIEF)], lane=False)
    world.run("join", "shop", "--as", "lead", "--wake", "never")
    session.run("parley join shop --as api")


def give(world, title):
    """It is open and raises no notice, so only a reminder can bring its title."""
    world.run("send", "shop", "--as", "lead", "--broadcast", "--task", "--quiet", "-m", title)


def times_told(model, text):
    return json.dumps(model.requests[-1].body).count(text)


def assert_reminded(session, title):
    session.run("true")
    assert times_told(session.model, title) == 1 and times_told(session.model, BRIEF)


def test_claude(world, model):
    world.run("setup", "claude", "--yes")
    claude = Claude(world, model)
    hire(world, claude, "claude")
    give(world, "First-task")
    claude.compact()
    assert_reminded(claude, "First-task")

    give(world, "Second-task")
    claude.clear()
    assert_reminded(claude, "Second-task")

    give(world, "Third-task")
    sid = claude.id
    claude.close()
    assert_reminded(Claude(world, model, "--resume", sid), "Third-task")


@pytest.mark.parametrize("pin", [install.CODEX, install.OLD_CODEX], ids=lambda p: p.version)
def test_codex_with_no_hook(world, model, pin):
    def saved(text):
        [rollout] = world.home.glob(".codex/sessions/*/*/*/*.jsonl")
        return rollout.read_text().count(text)

    def compact():
        before = saved('"type":"compacted"')
        codex.call("thread/compact/start", threadId=codex.id)
        until(lambda: saved('"type":"compacted"') > before, "the compaction")
        codex.wait_until_idle()

    world.prefer(pin.bin)
    world.run("setup", "codex", "--yes")
    assert not (world.home / ".codex/hooks.json").exists()
    world.start_daemon()
    codex = Codex(world, model)
    hire(world, codex, "codex")
    assert BRIEF in codex.run("true | parley prompt")  # With a pipe, it stays in the sandbox.
    give(world, "First-task")
    asked = len(model.requests)
    compact()
    until(lambda: saved("First-task"), "the reminder")
    assert not any("First-task" in each.text for each in model.requests[asked:])  # No turn.
    assert_reminded(codex, "First-task")

    # As after a compaction within a turn, the daemon finds the thread busy.
    give(world, "Second-task")
    world.daemon.send_signal(signal.SIGSTOP)
    compact()

    def go_on(_):
        world.daemon.send_signal(signal.SIGCONT)
        return None if times_told(model, "Second-task") else "sleep 0.5"

    codex.run(*[go_on] * 60)
    assert times_told(model, "Second-task") == 1

    give(world, "Third-task")
    codex.server.kill()
    gone = world.store / f"activity/{codex.id}.state"
    until(lambda: '"gone"' in gone.read_text(), "the daemon to miss it")
    codex.server.start()
    codex.resume()
    until(lambda: saved("Third-task"), "the reminder")
    assert_reminded(codex, "Third-task")


def test_pi(world, model):
    world.run("setup", "pi", "--yes")
    settings = {"compaction": {"keepRecentTokens": 1}}
    (world.home / ".pi/agent/settings.json").write_text(json.dumps(settings))
    pi = Pi(world, model)
    hire(world, pi, "pi")
    give(world, "First-task")
    asked = len(model.requests)
    pi.prompt("/compact")
    pi.terminal.wait_for("Compacted from")
    assert len(model.requests) == asked
    assert_reminded(pi, "First-task")

    give(world, "Second-task")
    pi.close()
    assert_reminded(Pi(world, model, "-c"), "Second-task")


def test_opencode(world, model):
    world.run("setup", "opencode", "--yes")
    opencode = OpenCode(world, model)
    hire(world, opencode, "opencode")
    assert not times_told(model, BRIEF)
    give(world, "First-task")
    opencode.prompt("/compact")
    until(lambda: opencode.agent == "compaction", "the compaction")
    assert_reminded(opencode, "First-task")

    give(world, "Second-task")
    sid = opencode.id
    opencode.close()
    assert_reminded(OpenCode(world, model, "--session", sid), "Second-task")
