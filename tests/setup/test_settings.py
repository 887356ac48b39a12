"""What `doctor` makes of each harness's settings. tests/real shows that the harnesses agree."""

import json

import pytest

from parley_client.admin import setup
from parley_client.admin.doctor import installation
from parley_client.harnesses.claude import settings as claude
from parley_client.harnesses.codex import settings as codex
from parley_client.harnesses.opencode import settings as opencode
from parley_client.store.home import Store
from tests.setup.helpers import CONFIG, OPENCODE, SETTINGS, STATE, load, save, set_up

pytestmark = pytest.mark.in_process

PI = ".pi/agent/settings.json"
PROJECT, LOCAL = "p/.claude/settings.json", "p/.claude/settings.local.json"
MANAGED = "etc/managed-settings.json"
CODEX_PROJECT, RULES = "p/.codex/config.toml", ".codex/rules/mine.rules"
TRUST = '[projects."<home>/p"]\ntrust_level = "trusted"\n'
SERVER = "[mcp_servers.parley]\n"
POLICY = "[shell_environment_policy]\n"
ASKS = '{"permission": {"bash": "ask"}}'
ENFORCED = """[[rules.prefix_rules]]
pattern = [{token = "parley"}, {any_of = ["send", "x"]}]
decision = "forbidden"
"""


@pytest.fixture
def diagnose(world, monkeypatch):
    """Saves these files, sets up, and gives what `doctor` says of the harness in the project."""
    (world.home / "p/.git").mkdir(parents=True)
    for module, name in ((claude, "MANAGED"), (codex, "SYSTEM"), (opencode, "MANAGED")):
        monkeypatch.setattr(module, name, str(world.home / "etc"))

    def diagnose(harness, files, **env):
        for name, content in files.items():
            text = content if isinstance(content, str) else json.dumps(content)
            save(world, name, text.replace("<home>", str(world.home)))
        with monkeypatch.context() as patch:
            patch.setattr("os.environ", world.env | env)
            patch.chdir(world.home / "p")
            store = Store()
            plan = setup.make_plan(store, [harness], remove=False)
            setup.carry_out(store, [harness], plan, remove=False)
            return [each for each in installation.harnesses(store) if each.check == harness]

    return diagnose


def rules(**lists):
    return {"permissions": lists}


def in_project(text):
    return {CONFIG: TRUST, CODEX_PROJECT: text}


# The last file has the setting.
IN_THE_WAY = [
    ("claude", {SETTINGS: rules(ask=["Bash"])}, 'permissions.ask has "Bash"'),
    ("claude", {PROJECT: rules(deny=["Bash(*)"])}, "refuses every `parley` command"),
    ("claude", {LOCAL: rules(deny=["Bash(parley send:*)"])}, "refuses `parley send`."),
    ("claude", {MANAGED: rules(ask=["Bash(parley *)"])}, "stops to ask"),
    ("claude", {"etc/managed-settings.d/1.json": rules(deny=["mcp__parley"])}, "tools join, "),
    ("claude", {SETTINGS: rules(ask=["mcp__parley__send"], defaultMode="dontAsk")}, "refuses"),
    ("claude", {PROJECT: rules(defaultMode="plan")}, "only the tools that look"),
    ("claude", {LOCAL: {"crossSessionInbound": "refuse"}}, "no notice wakes"),
    ("claude", {MANAGED: {"allowManagedPermissionRulesOnly": True}}, "does not count"),
    ("claude", {MANAGED: {"allowedMcpServers": [{"serverName": "x"}]}}, "allowedMcpServers"),
    ("claude", {MANAGED: {"deniedMcpServers": [{"serverName": "parley"}]}}, "deniedMcpServers"),
    ("claude", {"etc/managed-mcp.json": {"mcpServers": {}}}, "the only MCP servers"),
    ("claude", {STATE: {"projects": {"<home>/p": {"disabledMcpServers": ["parley"]}}}}, "disabled"),
    (
        "claude",
        {STATE: {"projects": {"<home>/p": {"mcpServers": {"parley": {"a": 1}}}}}},
        "another",
    ),
    ("claude", {PROJECT: {"env": {"PARLEY_HOME": "/other"}}}, "another store"),
    ("claude", {LOCAL: {"sandbox": {"enabled": True, "filesystem": {"denyRead": ["~"]}}}}, "deny"),
    ("claude", {PROJECT: "{"}, "not valid JSON"),
    ("codex", {CONFIG: 'sandbox_mode = "read-only"'}, 'sandbox_mode is "read-only"'),
    ("codex", {"etc/config.toml": 'default_permissions = ":read-only"'}, "default_permissions"),
    ("codex", in_project('sandbox_mode = "read-only"'), "heredoc"),
    ("codex", in_project("sandbox_workspace_write.writable_roots = []"), "replaces the list"),
    ("codex", in_project('default_permissions = "x"\npermissions.x.extends = "x"'), "not open"),
    ("codex", in_project(SERVER + "enabled = false"), "enabled is false"),
    ("codex", in_project(SERVER + 'disabled_tools = ["send"]'), "the tools send."),
    ("codex", in_project(SERVER + 'enabled_tools = ["join"]'), "the tools send, recv"),
    ("codex", in_project(SERVER + 'tools.recv.approval_mode = "prompt"'), "approval for recv."),
    ("codex", in_project(SERVER + "env_vars = []"), "does not pass PARLEY_HOME"),
    ("codex", in_project(POLICY + 'inherit = "core"'), "inherit in"),
    ("codex", in_project(POLICY + 'exclude = ["parley_*"]'), "hides PARLEY_HOME"),
    ("codex", in_project(POLICY + 'include_only = ["PATH"]'), "hides PARLEY_HOME"),
    ("codex", {CONFIG: POLICY + 'inherit = "none"'}, "hides PATH"),
    ("codex", {CONFIG: POLICY + 'set.PARLEY_HOME = "/other"'}, "another store"),
    ("codex", {CONFIG: "features.shell_tool = false"}, "shell_tool"),
    ("codex", {CONFIG: 'approval_policy = "untrusted"'}, "approval_policy"),
    ("codex", {CONFIG: 'profile = "a"'}, "do not start"),
    ("codex", {RULES: 'prefix_rule(pattern=[["x", "parley"]], decision="forbidden")'}, "refuses"),
    ("codex", {RULES: 'prefix_rule(["parley", "send"], "prompt")'}, "ask before `parley send`."),
    ("codex", {"etc/requirements.toml": ENFORCED}, "refuses `parley send`."),
    ("codex", {"etc/requirements.toml": "[mcp_servers.x]"}, "leaves Parley out"),
    ("opencode", {"p/opencode.jsonc": '{"permission": {"bash": "ask",}} // Mine.'}, "stop to ask"),
    ("opencode", {"p/.opencode/opencode.json": {"tools": {"parley_*": False}}}, "tools.parley_*"),
    ("opencode", {"p/opencode.json": {"mcp": {"parley": {"enabled": False}}}}, "enabled is false"),
    ("opencode", {OPENCODE: {"permission": {"bash": {"parley *": "deny"}}}}, "refuse every"),
    ("opencode", {OPENCODE: {"permission": {"bash": "allow", "*": "ask"}}}, "permission.* in"),
    ("opencode", {"etc/opencode.json": {"agent": {"build": {"permission": "ask"}}}}, "agent.build"),
    ("opencode", {"p/.opencode/agents/build.md": "---\npermission:\n  bash: ask\n---\n"}, "ask"),
    ("pi", {PI: {"extensions": ["-extensions/parley.js"]}}, "cannot be woken"),
    ("pi", {PI: {"extensions": ["!*.js"]}}, "cannot be woken"),
    ("pi", {PI: {"defaultTools": ["read"]}}, "no shell tool"),
    ("pi", {PI: {"shellPath": "/no/shell"}}, "shellPath"),
    (
        "pi",
        {".pi/agent/trust.json": {"<home>": True}, "p/.pi/settings.json": {"defaultTools": []}},
        "no shell tool",
    ),
]
HARMLESS = [
    ("claude", {SETTINGS: rules(deny=["Bash(rm *)", "Read(.env)", "mcp__x"], ask=["Bash(git:*)"])}),
    ("claude", {SETTINGS: rules(defaultMode="plan"), LOCAL: rules(defaultMode="acceptEdits")}),
    ("claude", {PROJECT: {"permissions": {"deny": [1, None], "ask": "Bash"}, "env": []}}),
    ("codex", {CODEX_PROJECT: 'sandbox_mode = "read-only"'}),  # The project is not trusted.
    ("codex", {CONFIG: 'approval_policy = "never"\nsandbox_mode = "danger-full-access"'}),
    ("codex", {CONFIG: 'sandbox_mode = "read-only"\ndefault_permissions = "p"\n[permissions.p]'}),
    ("codex", {CONFIG: POLICY + 'exclude = ["AWS_*"]', RULES: 'prefix_rule(["rm"], "forbidden")'}),
    ("codex", in_project('sandbox_workspace_write.writable_roots = ["~"]')),
    ("opencode", {OPENCODE: {"permission": {"bash": {"rm *": "deny"}, "edit": "ask"}}}),
    ("opencode", {OPENCODE: {"permission": "ask"}}),
    ("opencode", {OPENCODE: {"tools": {"bash": False}}}),
    ("opencode", {"p/opencode.json": {"permission": {"bash": 7, "*": None}}}),
    ("opencode", {OPENCODE: {"agent": {"plan": {"permission": {"*": "deny", "bash": "ask"}}}}}),
    ("opencode", {"p/opencode.json": {"agent": {"x": {"mode": "subagent", "permission": "deny"}}}}),
    ("pi", {PI: {"defaultTools": ["+grep"], "extensions": ["!*.js", "+extensions/parley.js"]}}),
    ("pi", {"p/.pi/settings.json": {"defaultTools": []}}),  # The project is not trusted.
]


@pytest.mark.parametrize(("harness", "files", "said"), IN_THE_WAY)
def test_a_setting_in_the_way_is_named_with_its_file(world, diagnose, harness, files, said):
    findings = diagnose(harness, files)
    assert all(each.status != "ok" and each.fix for each in findings)
    assert said in findings[0].detail
    assert str(world.home / list(files)[-1]) in findings[0].detail + findings[0].fix


@pytest.mark.parametrize(("harness", "files"), HARMLESS)
def test_a_harmless_setting_raises_no_alarm(diagnose, harness, files):
    [finding] = diagnose(harness, files)
    assert finding.status == "ok" and finding.detail.endswith("is set up.")


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("OPENCODE_PURE", "1", "cannot be woken"),
        ("OPENCODE_CONFIG", "~/other/opencode.json", "other/opencode.json"),
        ("OPENCODE_CONFIG_DIR", "~/other", "other/opencode.json"),
        ("OPENCODE_CONFIG_CONTENT", ASKS, "permission.bash in OPENCODE_CONFIG_CONTENT"),
        ("OPENCODE_PERMISSION", '{"bash": "ask"}', "permission.bash in OPENCODE_PERMISSION"),
    ],
)
def test_opencodes_variables_count(world, diagnose, name, value, said):
    [finding] = diagnose("opencode", {"other/opencode.json": ASKS}, **{name: value})
    assert finding.status == "warning" and said in finding.detail


def test_opencode_can_be_told_to_ignore_the_project(diagnose):
    files = {"p/opencode.json": ASKS}
    [finding] = diagnose("opencode", files, OPENCODE_DISABLE_PROJECT_CONFIG="true")
    assert finding.status == "ok"


def test_the_fix_for_an_opencode_project_outranks_a_table_of_the_users(diagnose):
    user, project = {"permission": {"bash": {"rm *": "deny"}}}, {"permission": {"*": "ask"}}
    commands, tools = diagnose("opencode", {OPENCODE: user, "p/opencode.json": project})
    assert '"parley_*": "allow" last in permission' in tools.fix
    project["permission"]["parley_*"] = "allow"
    lines = commands.fix.partition("last in agent.build.permission there: ")[2]
    project["agent"] = {"build": {"permission": json.loads(f"{{{lines}}}")}}
    assert {each.status for each in diagnose("opencode", {"p/opencode.json": project})} == {"ok"}


DEEP = "[shell_environment_policy" + ".a" * 990 + "]"
NO_NAMES = ["~\0", "/\0", "/\ud800"]
HOSTILE = [
    ("claude", {PROJECT: {"env": {"PARLEY_HOME": NO_NAMES[2]}}}),
    ("claude", {PROJECT: {"sandbox": {"enabled": True, "filesystem": {"denyRead": NO_NAMES}}}}),
    ("codex", {RULES: 'prefix_rule([["parley", b"", {1}]], "forbidden")'}),
    ("codex", {RULES: "-" * 10_000 + "1"}),
    ("codex", {CONFIG: 'projects."\\u0000".trust_level = "trusted"'}),
    ("codex", {CONFIG: POLICY + "set.PARLEY_HOME = 1979-05-27"}),
    ("codex", dict.fromkeys(["etc/config.toml", "etc/managed_config.toml"], DEEP)),
    ("opencode", {"p/opencode.json": {"permission": {"bash": {"*?" * 20 + "!": "ask"}}}}),
    ("opencode", {"p/opencode.json": "/* " * 100_000}),
    ("opencode", {"p/opencode.json": '"\\' * 100_000}),
    ("opencode", {"p/.opencode/agents/a.md": "---" + "\n" * 200_000}),
    ("pi", {PI: {"shellPath": NO_NAMES[0]}}),
]


@pytest.mark.parametrize(("harness", "files"), HOSTILE)
def test_no_config_makes_it_crash_or_hang(diagnose, harness, files):
    assert diagnose(harness, files)


def test_links_that_loop_among_opencodes_agents_do_not_hang_it(world, diagnose):
    agents = save(world, "p/.opencode/agents/x.md", "---\npermission: ask\n---\n").parent
    for name in "ab":
        (agents / name).symlink_to(".")
    assert "the agent x:" in diagnose("opencode", {})[1].detail


def test_it_is_broken_only_if_neither_commands_nor_tools_are_left(diagnose):
    def statuses(**lists):
        return [each.status for each in diagnose("claude", {PROJECT: rules(**lists)})]

    assert statuses(ask=["Bash"], deny=["mcp__*"]) == ["warning", "warning"]
    assert statuses(deny=["Bash", "mcp__*"]) == ["broken", "broken"]


@pytest.mark.parametrize(
    ("harness", "files", "said"),
    [
        ("codex", {".codex/look.config.toml": 'sandbox_mode = "read-only"'}, "--profile look"),
        ("opencode", {"p/opencode.json": {"agent": {"x": {"permission": "ask"}}}}, "the agent x"),
    ],
)
def test_a_profile_or_agent_that_must_be_chosen_is_named_without_alarm(
    diagnose, harness, files, said
):
    findings = diagnose(harness, files)
    assert {each.status for each in findings} == {"ok"} and said in findings[1].detail


def test_a_linked_worktree_has_its_repositorys_trust(world, diagnose):
    (world.home / "p/.git").rmdir()
    files = {CONFIG: TRUST.replace("/p", "/main"), "p/.git": "gitdir: <home>/main/.git/worktrees/p"}
    [finding] = diagnose("codex", files | {CODEX_PROJECT: 'sandbox_mode = "read-only"'})
    assert "read-only" in finding.detail


def test_a_projects_text_cannot_drive_the_terminal(diagnose):
    files = {"p/opencode.json": {"agent": {"\x1b[2J\n": {"permission": "ask"}}}}
    _, *findings = diagnose("opencode", files)
    assert findings and all((each.detail + each.fix).isprintable() for each in findings)


@pytest.mark.parametrize(
    "policy", ['inherit = "core"', 'exclude = ["*_HOME"]', 'filters = {"*_HOME" = "exclude"}']
)
def test_codexs_commands_and_tools_get_the_same_hidden_variables(world, diagnose, policy):
    home = str(world.home / ".codex")
    [finding] = diagnose("codex", {CONFIG: POLICY + policy}, CODEX_HOME=home, PARLEY_ID="one")
    config = load(world, CONFIG)
    given, server = config["shell_environment_policy"]["set"], config["mcp_servers"]["parley"]
    assert given == server["env"] == {"PARLEY_HOME": str(world.store), "CODEX_HOME": home}
    assert ("PARLEY_ID" in server["env_vars"]) == ("core" not in policy)
    assert finding.status == "ok"


def test_set_up_names_what_it_cannot_mend_and_only_that(world):
    save(world, CONFIG, 'sandbox_mode = "read-only"')
    save(world, OPENCODE, '{"permission": "ask"}')
    assert (
        "read-only" in world.run("setup", "codex", "--dry-run", "--json").notes["obstacle"]["note"]
    )
    assert "obstacle" not in world.run("setup", "opencode", "--dry-run", "--json").notes


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"permission": {"bash": "deny"}},
        {"tools": {"bash": False}},
        {"permission": {"*": "ask", "bash": {"parley *": "ask"}, "parley_*": "deny"}},
    ],
)
def test_opencode_gets_no_approval_that_is_needless_or_against_the_users_word(world, config):
    save(world, OPENCODE, json.dumps(config))
    set_up(world, "opencode")
    after = load(world, OPENCODE)
    assert after.pop("mcp")["parley"] and after.pop("$schema") and after == config


@pytest.mark.parametrize("general", [{"*": "ask", "bash": {}}, {"bash": {"*": "ask"}}])
def test_the_users_exceptions_outrank_opencodes_approvals(world, general):
    exceptions = {"*.env*": "deny", "parley send secret *": "deny"}
    permission = general | {"bash": general["bash"] | exceptions}
    save(world, OPENCODE, json.dumps({"permission": permission}))
    set_up(world, "opencode")
    *first, ours, one, two = load(world, OPENCODE)["permission"]["bash"]
    assert ours.startswith("parley ") and [one, two] == list(exceptions)
    assert "*" not in first[1:]


def test_opencodes_approvals_do_not_replace_the_word_of_an_earlier_file(world):
    save(world, OPENCODE, '{"permission": {"bash": "ask"}}')
    save(world, OPENCODE + "c", '{"permission": {"edit": "ask"}}')
    set_up(world, "opencode")
    shell = load(world, OPENCODE + "c")["permission"]["bash"]
    assert next(iter(shell.items())) == ("*", "ask") and shell["parley send *"] == "allow"


def test_a_sandboxs_refusal_advises_set_up_only_until_that_is_done(world, monkeypatch):
    monkeypatch.setattr("os.environ", world.env)
    assert "Run `parley setup`" in Store().sandbox_advice()
    set_up(world, "codex")
    advice = Store().sandbox_advice()
    assert "parley setup" not in advice and "-m" in advice and "parley doctor" in advice
