"""The real harnesses accept what `parley setup` writes."""

import json

import pytest

from tests.real import claude, codex, install
from tests.real.claude import Claude
from tests.real.codex import Codex
from tests.support import BIN

HEREDOC = "parley send c --as a --to b <<'EOF'\nHello.\nEOF"


def test_doctor_finds_all_four_and_their_versions(world):
    world.run("setup", "--yes")
    findings = {each["check"]: each for each in world.run("doctor", "--json").json}
    for pin in install.CURRENT:
        if pin.command != "node":
            assert findings[pin.command]["detail"].endswith(f" {pin.version} is set up.")


@pytest.mark.parametrize("old", [False, True], ids=["current", "oldest"])
def test_codex_allows_the_messaging_commands_only(world, old):
    odd = world.home / 'it\'s a "café" 😀'
    odd.mkdir()
    (odd / "parley").symlink_to(BIN / "parley")
    world.prefer(odd, *([install.OLD_CODEX.bin] if old else []))
    world.run("setup", "codex", "--yes")
    rules = world.home / ".codex/rules/parley.rules"

    def decision(*command):
        check = ("codex", "execpolicy", "check", "--resolve-host-executables", "--rules", rules)
        return json.loads(world.spawn(*check, *command).finish().out).get("decision")

    assert decision("parley", "send", "c") == decision("parley", "members", "list") == "allow"
    assert decision(odd / "parley", "recv", "c") == "allow"
    assert decision(world.project / "parley", "recv", "c") is None
    for words in ("setup", "admin prune", "members remove", "drop", "daemon start"):
        assert decision("parley", *words.split()) is None


@pytest.mark.parametrize(
    "config", ["", 'default_permissions = "p"\n[permissions.p]\nextends = ":workspace"\n']
)
def test_codexs_sandbox_names_setup_and_then_lets_the_store_be_written(world, model, config):
    (world.home / ".codex").mkdir()
    (world.home / ".codex/config.toml").write_text(config)
    world.join("a", "b")
    send = HEREDOC.replace("--as a", "--as a --sid a")
    before = Codex(world, model)
    assert "Run `parley setup` outside the sandbox" in before.run(send)
    assert "fix: Run `parley setup` outside the sandbox" in before.run("parley doctor")
    assert world.log() == []
    world.run("setup", "codex", "--yes")
    Codex(world, model).run(send)
    assert [each["text"] for each in world.recv("b")] == ["Hello."]


@pytest.mark.parametrize("early_file", [False, True])
def test_claude_code_connects_to_the_bridge_until_it_is_removed(world, early_file):
    if early_file:
        (world.home / ".claude").mkdir()
        (world.home / ".claude/.config.json").write_text("{}")
    world.run("setup", "claude", "--yes")
    listed = world.spawn("claude", "mcp", "list").finish().out
    assert f"parley: {BIN}/parley integrations mcp" in listed and "Connected" in listed
    world.run("setup", "--remove", "--yes")
    assert "parley" not in world.spawn("claude", "mcp", "list").finish().out


def test_claude_code_runs_the_messaging_commands_unasked_and_no_others(world, model):
    world.run("setup", "claude", "--yes")
    claude = Claude(world, model, mode="dontAsk", allow=None)
    claude.run("parley join c --as a", HEREDOC)
    assert [each["from"] for each in world.log()] == ["a"]
    assert claude.id in claude.run("parley whoami --json")
    assert "denied" not in claude.run("parley whoami")
    assert "denied" in claude.run("parley drop c --as a --yes")
    assert len(world.log()) == 1


@pytest.mark.parametrize(
    "command", ["claude -p Hello", "codex exec -m gpt-5.6-terra --skip-git-repo-check Hello"]
)
def test_the_model_is_offered_the_skill(world, model, command):
    codex.configure(world, model)
    world.run("setup", "claude", "codex", "--yes")
    world.spawn(*command.split(), env=claude.environment(model), cwd=world.project).finish()
    assert "- parley-build-it-out: " in json.dumps(model.requests[0].body)
