"""`parley setup` on configuration files as people save them."""

import json
import re

import pytest

from tests.setup.helpers import (
    ALL,
    CONFIG,
    OPENCODE,
    PLUGIN,
    SETTINGS,
    STATE,
    load,
    run_unprivileged,
    save,
    set_up,
    snapshot,
)

pytestmark = pytest.mark.in_process

TOML = """\
# Mine.
model = "gpt"  # the usual

[sandbox_workspace_write]
writable_roots = [
    "/srv/café",  # builds
]

[tui]
theme = 'dark'
"""
JSON = json.dumps({"env": {"A": "é"}, "permissions": {"allow": ["Read"]}}, indent=4, ensure_ascii=0)
STYLES = {
    "plain": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace("    ", "\t"),
    "blank lines": lambda text: "\n\n" + text + "\n\n",
    "no last newline": str.rstrip,
}


def roots(world):
    return load(world, CONFIG)["sandbox_workspace_write"]["writable_roots"]


@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
def test_settings_comments_and_style_are_kept_and_remove_restores_them(world, style):
    config = save(world, CONFIG, style(TOML))
    settings = save(world, SETTINGS, style(JSON + "\n"))
    before = snapshot(world)
    set_up(world)
    assert roots(world) == ["/srv/café", str(world.store)]
    server = rb"(?s)(\r?\n)+\[mcp_servers.parley\].*tool_timeout_sec = \d+"
    delay = rb"thread_unload_delay_secs = 0\r?\n"
    kept = re.sub(server + b"|" + delay, b"", config.read_bytes()).splitlines(True)
    assert [line for line in kept if bytes(world.store) not in line] == before[CONFIG].splitlines(1)
    assert load(world, SETTINGS)["permissions"]["allow"][:2] == ["Read", "Bash(parley join *)"]
    assert settings.read_bytes().startswith(before[SETTINGS].partition(b'"Read"')[0])
    set_up(world, "--remove")
    assert snapshot(world) == before


@pytest.mark.parametrize(
    "text",
    [
        'model = "gpt"\n',
        "# Only a comment.\n",
        '[mcp_servers.other]\ncommand = "x"\n\n[tui]\nx = 1\n',
        'mcp_servers.other.command = "x"\n[tui]\nx = 1\n',
        'mcp_servers = { other = { command = "x" } }\n',
        "[tui]\nx = 1\n\n# The end.\n",
        "\n[tui]\nx = 1\n",
        "#:schema codex.json\n\n# Looks.\n[tui]\nx = 1\n",
        "# No line ends.",
        "thread_unload_delay_secs = 300\n",
        "[sandbox_workspace_write]\nwritable_roots = []\n",
        "sandbox_workspace_write.network_access = false\n[tui]\nx = 1\n",
        "sandbox_workspace_write = { network_access = false }\n",
        'default_permissions = "p"\n[permissions.p]\nextends = ":workspace"\n[tui]\nx = 1\n',
        'default_permissions = "p"\n[permissions.p]\n[tui]\n[permissions.p.network]\nx = 1\n',
        'default_permissions = "p"\npermissions.p.extends = ":workspace"\n',
        'default_permissions = "p"\n[permissions]\np = { extends = ":workspace" }\n',
    ],
)
def test_every_way_of_writing_toml(world, text):
    config = save(world, CONFIG, text)
    before = load(world, CONFIG)
    set_up(world)
    assert roots(world) == [str(world.store)]
    set_up(world, "--remove")
    assert load(world, CONFIG) == before
    assert config.read_text() == text


def test_empty_files_are_filled_and_stay_the_users(world):
    save(world, CONFIG, "")
    save(world, SETTINGS, "\n")
    set_up(world)
    assert roots(world) == load(world, SETTINGS)["sandbox"]["filesystem"]["allowWrite"]
    set_up(world, "--remove")
    assert snapshot(world) == {CONFIG: b"", SETTINGS: b"\n"}


def test_a_symlink_and_the_mode_are_kept(world):
    target = save(world, "dotfiles/codex.toml", TOML)
    target.chmod(0o640)
    (world.home / ".codex").mkdir()
    (world.home / CONFIG).symlink_to("../dotfiles/codex.toml")
    set_up(world)
    assert (world.home / CONFIG).is_symlink() and str(world.store) in target.read_text()
    assert target.stat().st_mode & 0o777 == 0o640
    set_up(world, "--remove")
    assert target.read_text() == TOML


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (CONFIG, 'a = 1\nkey = "secret\n', "not valid TOML at line 2"),
        (CONFIG, 'key = "secret"'.encode("utf-16"), "not UTF-8"),
        (CONFIG, '[sandbox_workspace_write]\nwritable_roots = "secret"', "is not a list"),
        (SETTINGS, '{\n// secret\n"a": 1}', "not valid JSON at line 2"),
        (SETTINGS, '{"permissions": ["secret"]}', "permissions is not a table"),
        (SETTINGS, '{"env": {"A": "secret"}, "env": {}}', '"env" appears twice'),
        (STATE, '["secret"]', "does not hold a JSON object"),
    ],
)
def test_a_config_that_cannot_be_used_stops_everything(world, name, content, cause):
    path = save(world, name, content)
    before = snapshot(world)
    refusal = world.refusal("setup", *ALL, "--yes")
    assert refusal["code"] == "bad_harness_config"
    assert str(path) in refusal["error"] and cause in refusal["error"]
    assert "secret" not in refusal["error"]
    assert snapshot(world) == before and not world.store.exists()


def test_a_read_only_config_stops_everything(world):
    save(world, CONFIG, TOML).chmod(0o444)
    result = run_unprivileged(world, "setup", *ALL, "--yes", code=1)
    assert "read-only" in result.notes["bad_harness_config"]["error"]
    assert snapshot(world) == {CONFIG: TOML.encode()}


def test_opencode_gets_its_plugin_although_its_config_is_read_only(world):
    save(world, OPENCODE, "{}").chmod(0o444)
    note = run_unprivileged(world, "setup", "opencode", "--yes", code=0).notes["obstacle"]["note"]
    assert "read-only" in note and "+ mcp.parley" in note
    assert (world.home / PLUGIN).exists() and load(world, OPENCODE) == {}
