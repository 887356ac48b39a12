"""What `join` tells a real one-shot run, which exits when its turn ends."""

import pytest

from tests.real import claude, codex, install, opencode
from tests.real.protocols import Use

JOIN = "parley join c --as worker"
TOOL = Use("mcp__parley__join", {"channel": "c", "role": "tool"})
# It stays in the sandbox although it is pre-approved, and sees no other process.
SANDBOXED = "echo | parley join c --as boxed"
END = "end your turn"


def assert_told_to_listen(script):
    for output in script.wait():
        assert "Then listen" in output and END not in output and "Endpoint: live" not in output


@pytest.mark.parametrize("pin", [install.CODEX, install.OLD_CODEX], ids=lambda p: p.version)
def test_codex_exec(world, model, pin):
    world.prefer(pin.bin)
    world.run("setup", "codex", "--yes")
    codex.configure(world, model)
    world.start_daemon()
    script = model.script(SANDBOXED, JOIN, TOOL)
    options = ("--skip-git-repo-check", "--sandbox", "workspace-write")
    world.spawn("codex", "exec", *options, script.cue, cwd=world.project).finish()
    assert_told_to_listen(script)
    for output in script.outputs[:2]:
        assert "exits when its turn ends" in output


def test_a_codex_thread_is_called_live_only_where_that_can_be_seen(world, model):
    world.run("setup", "codex", "--yes")
    world.start_daemon()
    session = codex.Codex(world, model)
    assert END in session.run(JOIN) and END in session.run(TOOL)
    assert "Endpoint: not confirmed, as a sandbox" in session.run(SANDBOXED)


@pytest.mark.parametrize("nested", [False, True])
def test_claude_print(world, model, nested):
    world.run("setup", "claude", "--yes")
    claude.configure(world)
    env = claude.environment(model)
    if nested:  # Started from the shell of a session in a terminal.
        env |= {"CLAUDE_CODE_ENTRYPOINT": "cli", "CLAUDE_CODE_SESSION_ATTENDED": 1}
    script = model.script(JOIN, TOOL)
    options = ("--permission-mode", "dontAsk")
    world.spawn("claude", "-p", script.cue, *options, cwd=world.project, env=env).finish()
    assert_told_to_listen(script)


def test_claude_in_a_terminal_may_end_its_turn(world, model):
    world.run("setup", "claude", "--yes")
    session = claude.Claude(world, model)
    assert END in session.run(JOIN) and END in session.run(TOOL)


def test_opencode_run(world, model):
    opencode.install_plugin(world)
    script = model.script(JOIN)
    env = opencode.environment(world, model)
    world.spawn("opencode", "run", script.cue, cwd=world.project, env=env).finish()
    assert_told_to_listen(script)
