"""What `parley setup` shows, asks, adds and takes out."""

import json
import os
import pty
import re
from unittest.mock import patch

import pytest

from parley_client.cli.commands import COMMANDS
from parley_client.harnesses.claude import setup as claude
from parley_client.harnesses.table import BY_NAME
from tests.setup.helpers import (
    ALL,
    CONFIG,
    EXTENSION,
    OPENCODE,
    PLUGIN,
    RULES,
    SETTINGS,
    SKILLS,
    STATE,
    load,
    program,
    save,
    set_up,
    snapshot,
)
from tests.support import BIN

pytestmark = pytest.mark.in_process

PARLEY = str(BIN / "parley")


def ask(world, answer, meanwhile=lambda: None):
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", 0) as keys, open(terminal, "rb", 0) as stdin:
        running = world.start("setup", "codex", stdin=stdin, bufsize=0)
        assert any(b"[y/N]" in line for line in iter(running.process.stderr.readline, b""))
        meanwhile()
        keys.write(answer)
        return running.finish(None)


@pytest.mark.real_processes
def test_a_dry_run_shows_the_same_changes_and_makes_none(world):
    dry = world.run("setup", *ALL, "--dry-run", "--json")
    assert list(world.home.iterdir()) == []
    names = ["store", SETTINGS, STATE, SKILLS[0], CONFIG, RULES, SKILLS[1]]
    names += [PLUGIN, OPENCODE, EXTENSION]
    assert [each["path"] for each in dry.json] == [str(world.home / name) for name in names]
    assert "outside its sandbox" in dry.notes["about_codex"]["note"]
    assert set_up(world, *ALL).json == dry.json
    assert all((world.home / name).exists() for name in names)
    assert world.store.stat().st_mode & 0o777 == 0o700


def test_it_finds_a_harness_by_its_program_or_its_directory(world):
    assert "no_harness" in set_up(world).notes
    program(world, "pi", "")
    (world.home / ".codex").mkdir()
    assert {each["harness"] for each in set_up(world).json} == {"codex", "pi"}


def test_it_follows_the_harnesses_own_variables(world):
    places = {"CLAUDE_CONFIG_DIR": "a", "CODEX_HOME": "b", "PI_CODING_AGENT_DIR": "c"}
    env = {name: world.home / to for name, to in (places | {"XDG_CONFIG_HOME": "d"}).items()}
    set_up(world, *ALL, env=env)
    assert {name for name in snapshot(world) if not name.endswith("setup.json")} == {
        "a/settings.json",
        "a/.claude.json",
        "a/skills/parley-build-it-out/SKILL.md",
        "b/skills/parley-build-it-out/SKILL.md",
        "b/config.toml",
        "b/rules/parley.rules",
        "c/extensions/parley.js",
        "d/opencode/opencode.json",
        "d/opencode/plugins/parley.js",
    }


def test_the_server_moves_to_the_early_file_that_claude_code_prefers(world):
    set_up(world, "claude")
    save(world, ".claude/.config.json", '{"theme": "dark"}')
    set_up(world, "claude")
    assert load(world, ".claude/.config.json")["mcpServers"]["parley"]["command"] == PARLEY
    assert not (world.home / STATE).exists()  # Claude Code warns if both exist.
    assert set_up(world, "claude").json == []
    set_up(world, "--remove")
    assert load(world, ".claude/.config.json") == {"theme": "dark"}


def test_a_windows_launcher_is_found_although_it_hides_its_suffix(world):
    launcher = save(world, "Scripts/parley.exe", (BIN / "parley").read_bytes())
    world.spawn(BIN / "python", launcher, "setup", "claude", "--yes").finish()
    assert load(world, STATE)["mcpServers"]["parley"]["command"] == str(launcher)


def test_a_name_is_taken_in_any_case_and_an_unknown_one_is_refused(world):
    assert "use one of claude, codex" in world.refusal("setup", "pi", "cursor", "-y")["error"]
    assert snapshot(world) == {}
    assert set_up(world, "Codex").json[-1]["harness"] == "codex"


@pytest.mark.real_processes
def test_it_says_if_agents_will_not_find_the_command(world):
    assert "not_on_path" not in set_up(world, "pi").notes
    assert str(BIN) in set_up(world, "pi", env={"PATH": world.home}).notes["not_on_path"]["note"]


@pytest.mark.parametrize(("answer", "agreed"), [(b"y\n", True), (b"n\n", False), (b"\n", False)])
def test_it_asks(world, answer, agreed):
    result = ask(world, answer)
    assert result.code == 0 and "writable_roots" in result.out
    assert (world.home / CONFIG).exists() == world.store.exists() == agreed


def test_without_a_terminal_it_needs_yes(world):
    assert "confirmation_required" in world.run("setup", "pi", "--json", code=1).notes
    assert list(world.home.iterdir()) == []


def test_an_edit_made_while_it_asks_is_kept(world):
    ask(world, b"y\n", lambda: save(world, CONFIG, 'model = "new"\n'))
    added = ["thread_unload_delay_secs", "sandbox_workspace_write", "mcp_servers"]
    assert list(load(world, CONFIG)) == ["model", *added]


def test_it_does_nothing_but_what_was_agreed(world):
    result = ask(world, b"y\n", lambda: save(world, CONFIG, 'default_permissions = "p"\n'))
    assert result.code == 1 and "changed meanwhile" in result.err
    assert list(snapshot(world)) == [CONFIG]


def test_a_second_run_changes_nothing_and_does_not_ask(world):
    set_up(world, *ALL)
    before = snapshot(world)
    again = world.run("setup", "--json")
    assert again.json == [] and "unchanged" in again.notes
    assert snapshot(world) == before


def test_only_messaging_is_pre_approved_and_only_the_store_is_opened(world):
    set_up(world, "claude", "codex")
    approved = ["join", "leave", "handoff", "whoami", "prompt", "inbox", "send", "recv", "tasks"]
    approved += ["members list", "members wait", "messages log", "messages show"]
    approved += ["messages search", "messages export", "channels list"]
    assert set(approved) < set(COMMANDS)
    names = ("join", "send", "recv", "members", "inbox", "leave", "search", "log")
    names += ("tasks", "release", "handoff")
    names += ("lane_commit", "lane_submit", "lane_update", "lane_show", "lane_review")
    remind = {"type": "command", "command": f"{PARLEY} integrations remind"}
    tools = [f"mcp__parley__{each}" for each in names]
    assert load(world, SETTINGS) == {
        "permissions": {"allow": [f"Bash(parley {each} *)" for each in approved] + tools},
        "sandbox": {"filesystem": {"allowWrite": [str(world.store)]}},
        "hooks": {"SessionStart": [{"matcher": "compact|resume|clear", "hooks": [remind]}]},
    }
    patterns = re.findall(r"pattern=(\[.*\])", (world.home / RULES).read_text())
    assert [" ".join(json.loads(each)) for each in patterns] == [f"parley {c}" for c in approved]
    config = load(world, CONFIG)
    for servers in (config.pop("mcp_servers"), load(world, STATE)["mcpServers"]):
        commands = {name: [each["command"], *each["args"]] for name, each in servers.items()}
        assert commands == {"parley": [PARLEY, "integrations", "mcp"]}
    assert config.pop("thread_unload_delay_secs") == 0
    assert config == {"sandbox_workspace_write": {"writable_roots": [str(world.store)]}}


def test_no_harness_has_a_team_or_lane_command_pre_approved(world):
    save(world, OPENCODE, '{"permission": {"*": "ask"}}')
    shown = world.run("setup", *BY_NAME, "--yes").out + (world.home / RULES).read_text()
    assert "parley send *" in shown and "parley_lane_commit" in shown
    assert not re.search(r'parley(", "| )(team|lane|\*)', shown)
    for words in ("team up --yes", "team run c a", "lane submit b --check x", "send c -m x"):
        command = {"command": f"parley {words}"}
        asked = {"tool_name": "run_shell_command", "tool_input": command}
        asked |= {"toolName": "bash", "toolInput": command}
        for name in ("qwen", "copilot"):
            answer = json.dumps(BY_NAME[name].module("approval").answer(asked))
            assert ("allow" in answer) == words.startswith("send")


def test_an_earlier_set_up_gains_the_hook_beside_the_users_own(world):
    own = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "date"}]}]}}
    save(world, SETTINGS, json.dumps(own))
    files = claude.files

    def earlier(site):
        settings, *rest = files(site)
        kept = [each for each in settings.wanted({}) if each.keys[0] != "hooks"]
        return [settings._replace(wanted=lambda _: kept), *rest]

    with patch.object(claude, "files", earlier):
        set_up(world, "claude")
    assert load(world, SETTINGS)["hooks"] == own["hooks"]
    assert "parley setup claude" in world.run("doctor", code=None).out
    assert "integrations remind" in world.run("setup", "claude", "--dry-run").out
    set_up(world, "claude")
    assert len(load(world, SETTINGS)["hooks"]["SessionStart"]) == 2
    assert "parley setup claude" not in world.run("doctor", code=None).out
    set_up(world, "--remove")
    assert load(world, SETTINGS) == own


def test_remove_deletes_the_files_it_made_and_keeps_the_store(world):
    world.join("a")
    before = snapshot(world)
    set_up(world, *ALL)
    assert [each["harness"] for each in set_up(world, "pi", "--remove").json] == ["pi"]
    assert world.run("setup", "--remove", "--dry-run").out and (world.home / PLUGIN).exists()
    set_up(world, "--remove")
    assert snapshot(world) == before
    assert "unchanged" in set_up(world, "--remove").notes


def test_remove_keeps_what_the_user_had_or_added_later(world):
    save(world, SETTINGS, '{"permissions": {"allow": ["Bash(parley send *)"]}}')
    set_up(world, "claude")
    settings = load(world, SETTINGS)
    settings["sandbox"]["enabled"] = True
    save(world, SETTINGS, json.dumps(settings))
    set_up(world, "--remove")
    assert load(world, SETTINGS) == {
        "permissions": {"allow": ["Bash(parley send *)"]},
        "sandbox": {"enabled": True},
    }


def test_an_edited_file_is_neither_replaced_nor_deleted(world):
    set_up(world, "pi")
    edited = save(world, EXTENSION, "// mine\n")
    for more in ([], ["--remove"]):
        assert str(edited) in set_up(world, "pi", *more).notes["obstacle"]["note"]
        assert edited.read_text() == "// mine\n"


@pytest.mark.parametrize(("command", "works"), [(PARLEY, True), ("/gone/parley", False)])
def test_the_users_own_bridge_stays(world, command, works):
    state = {"mcpServers": {"parley": {"command": command, "args": ["integrations", "claude"]}}}
    save(world, STATE, json.dumps(state))
    assert ("obstacle" not in set_up(world, "claude").notes) == works
    set_up(world, "--remove")
    assert load(world, STATE) == state


def test_a_named_permission_profile_gets_the_store(world):
    save(world, CONFIG, 'default_permissions = "p"\n[permissions.p]\nextends = ":workspace"\n')
    set_up(world, "codex")
    assert load(world, CONFIG)["permissions"]["p"]["filesystem"] == {str(world.store): "write"}


def test_a_moved_store_and_command_replace_the_old_ones_whatever_their_names(world):
    set_up(world, *ALL)
    odd = world.home / 'it\'s a "café" $HOME `x` \\ 😀'
    odd.mkdir()
    os.symlink(PARLEY, odd / "parley")
    set_up(world, *ALL, env={"PARLEY_HOME": odd / "store", "PATH": odd})
    command, store = str(odd / "parley"), str(odd / "store")
    assert load(world, SETTINGS)["sandbox"]["filesystem"]["allowWrite"] == [store]
    assert load(world, CONFIG)["sandbox_workspace_write"]["writable_roots"] == [store]
    assert load(world, STATE)["mcpServers"]["parley"]["command"] == command
    assert json.loads(re.search(r"paths=(.*)\)", (world.home / RULES).read_text())[1]) == [command]
    for name in (EXTENSION, PLUGIN):
        literal = re.search(r"^const PARLEY = (.*);", (world.home / name).read_text(), re.M)[1]
        assert json.loads(literal) == command
