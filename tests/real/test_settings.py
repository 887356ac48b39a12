"""What `doctor` says of a setting is what the real harness does, and its fix works."""

import json
import re
import subprocess

import pytest

from tests.real import claude, codex, opencode, pi
from tests.real.codex import Codex
from tests.real.opencode import OpenCode
from tests.real.pi_and_opencode import member
from tests.real.protocols import Use
from tests.setup.helpers import CONFIG, OPENCODE, SETTINGS, save

HEREDOC = "parley send c --as a --sid a --to b <<'EOF'\nBy heredoc.\nEOF"
PLAIN = "parley send c --as a --sid a --to b -m Plain."
SEAT = {"channel": "c", "role": "agent"}


@pytest.fixture(autouse=True)
def repository(world):
    subprocess.run(["git", "init", "-q", world.project], check=True)


def set_up(world, harness):
    world.run("setup", harness, "--yes")
    world.join("a", "b")


def problems(world, harness):
    # With no harness on PATH, it does not start each one to ask its version.
    path = {"PATH": world.env["PATH"].partition(":")[0]}
    found = world.run("doctor", "--json", code=None, cwd=world.project, env=path).json
    return [each for each in found if each["check"] == harness and each["status"] != "ok"]


def texts(world):
    return [each["text"] for each in world.log()]


@pytest.fixture
def once(world, new_model):
    """A one-shot run, in which nobody answers a question. Returns the steps' outputs."""

    def once(harness, *steps, options=()):
        model = new_model()  # One that a question has stopped would go on with its old script.
        if harness == "codex":
            codex.configure(world, model)
            # Otherwise the first turn may start before the tools have.
            command, env = ["exec", "--config=mcp_servers.parley.required=true"], None
        elif harness == "claude":
            claude.configure(world)
            command, env = ["-p"], claude.environment(model)
        elif harness == "opencode":
            command, env = ["run"], opencode.environment(world, model)
        else:
            command, env = [*pi.configure(world, model), "-p"], pi.ENV
        script = model.script(*steps)
        words = [harness, *options, *command, script.cue]
        world.spawn(*words, env=env, cwd=world.project).finish(None)
        assert model.requests
        return script.outputs

    return once


def test_codex_read_only(world, once):
    config = save(world, CONFIG, line := 'sandbox_mode = "read-only"')
    set_up(world, "codex")
    [finding] = problems(world, "codex")
    assert f'sandbox_mode is "read-only" in {config}' in finding["detail"]
    tool = Use("mcp__parley__send", SEAT | {"to": ["b"], "text": "By tool."})
    refusal, *_ = once("codex", HEREDOC, PLAIN, Use("mcp__parley__join", SEAT), tool)
    assert "MCP tools" in refusal and "after -m" in refusal and "parley setup" not in refusal
    assert texts(world) == ["Plain.", "By tool."]

    advice = re.search(r"line with (.*), and add (.*) with (.*) and (.*)", finding["fix"])
    first, *table = advice.groups()
    config.write_text("\n".join([config.read_text().replace(line, first), *table]))
    assert problems(world, "codex") == []
    once("codex", HEREDOC)
    assert texts(world)[-1] == "By heredoc."


@pytest.mark.parametrize(
    "policy",
    ['inherit = "core"', 'include_only = ["PATH", "HOME"]', 'filters = {"PARLEY_*" = "exclude"}'],
)
def test_codex_that_hides_variables_has_one_store_and_is_woken(world, model, policy):
    world.env["PARLEY_HOME"] = str(world.home / "elsewhere")
    world.env["CODEX_HOME"] = str(world.home / ".codex")
    save(world, CONFIG, f"[shell_environment_policy]\n{policy}\n")
    set_up(world, "codex")
    assert problems(world, "codex") == []
    session = Codex(world, model)
    session.run("parley join c --as agent", HEREDOC)
    assert '"agent"' in session.run(Use("mcp__parley__inbox", {}))
    assert world.env["CODEX_HOME"] in session.run("echo $CODEX_HOME")
    assert texts(world) == ["By heredoc."] and not (world.home / ".parley").exists()
    world.send("a", "agent", "Awake?")
    model.wait_for_notice(2)


@pytest.mark.parametrize(
    ("name", "text", "step", "said"),
    [
        ("config.toml", "sandbox_workspace_write.writable_roots = []", HEREDOC, "A sandbox"),
        ("rules/a.rules", 'prefix_rule(["parley"], "forbidden")', PLAIN, "forbids"),
        ("config.toml", "features.shell_tool = false", PLAIN, "unsupported"),
        ("config.toml", "mcp_servers.parley.enabled = false", None, "unsupported"),
        ("config.toml", 'mcp_servers.parley.disabled_tools = ["join"]', None, "unsupported"),
        ("config.toml", 'mcp_servers.parley.tools.join.approval_mode = "prompt"', None, "approval"),
    ],
)
def test_a_trusted_codex_project(world, model, once, name, text, step, said):
    set_up(world, "codex")
    codex.configure(world, model)
    path = save(world, f"project/.codex/{name}", text)
    step = step or Use("mcp__parley__join", SEAT)
    [finding] = problems(world, "codex")
    assert str(path) in finding["detail"]
    assert said in once("codex", step)[0]
    assert not texts(world) and not member(world, "agent")
    path.unlink()
    assert problems(world, "codex") == []
    once("codex", step)
    assert texts(world) or member(world, "agent")


@pytest.mark.parametrize(
    ("name", "sandbox"), [(SETTINGS, False), ("project/.claude/settings.local.json", True)]
)
def test_claude_code_that_asks_for_bash_and_denies_the_tools(world, once, name, sandbox):
    rules = {"ask": ["Bash"], "deny": ["mcp__*"]}
    path = save(world, name, json.dumps({"permissions": rules, "sandbox": {"enabled": sandbox}}))
    set_up(world, "claude")
    commands, tools = problems(world, "claude")
    assert f'permissions.ask has "Bash" in {path}' in commands["detail"]
    assert f'permissions.deny has "mcp__*" in {path}' in tools["detail"]
    steps = (PLAIN, Use("mcp__parley__join", SEAT))
    assert len(once("claude", *steps)) == 2
    assert not texts(world) and not member(world, "agent")

    narrowed = path.read_text().replace('"Bash"', '"Bash(git *)"').replace("mcp__*", "mcp__x__*")
    path.write_text(narrowed)
    assert problems(world, "claude") == []
    once("claude", *steps)
    assert texts(world) and member(world, "agent")


@pytest.mark.parametrize(
    ("settings", "step"),
    [
        ({"permissions": {"deny": ["Bash(parley:*)"]}}, PLAIN),
        ({"sandbox": {"enabled": True, "filesystem": {"denyWrite": ["~/.parley"]}}}, PLAIN),
        ({"env": {"PARLEY_HOME": "~/other"}}, PLAIN),
        ({"deniedMcpServers": [{"serverName": "parley"}]}, Use("mcp__parley__join", SEAT)),
        ({"allowedMcpServers": [{"serverName": "other"}]}, Use("mcp__parley__join", SEAT)),
    ],
)
def test_a_claude_code_project(world, once, settings, step):
    path = save(world, "project/.claude/settings.json", json.dumps(settings))
    set_up(world, "claude")
    [finding] = problems(world, "claude")
    assert str(path) in finding["detail"]
    assert once("claude", step) and not texts(world) and not member(world, "agent")


def test_claude_code_in_plan_mode(world, once):
    path = save(world, "project/.claude/settings.json", '{"permissions": {"defaultMode": "plan"}}')
    set_up(world, "claude")
    [finding] = problems(world, "claude")
    assert f'defaultMode is "plan" in {path}' in finding["detail"]
    join = Use("mcp__parley__join", SEAT)
    assert "plan mode" in once("claude", join, PLAIN)[0]
    assert not member(world, "agent") and texts(world) == ["Plain."]
    once("claude", join, options=re.search("`claude (.*)`", finding["fix"])[1].split())
    assert member(world, "agent")


def test_opencode_that_asks_before_commands(world, once):
    before = '{\n  // Careful.\n  "permission": {\n    "bash": "ask", // Always.\n  },\n}\n'
    path = save(world, OPENCODE + "c", before)
    set_up(world, "opencode")
    assert problems(world, "opencode") == []
    # The run ends at the first question.
    once("opencode", "parley join c --as agent", HEREDOC, "parley whoami > written")
    assert member(world, "agent")["wake"] == "opencode" and texts(world) == ["By heredoc."]
    assert not (world.project / "written").exists()
    once("opencode", "parley drop c --as a --sid a --yes")
    assert texts(world) == ["By heredoc."]
    world.run("setup", "--remove", "--yes")
    assert path.read_text() == before


def test_opencode_still_denies_what_the_user_denies(world, once):
    save(world, OPENCODE, '{"permission": {"bash": {"*": "ask", "*.env*": "deny"}}}')
    save(world, "project/.env", "Secret.")
    set_up(world, "opencode")
    once("opencode", "parley send c --as a --sid a --to b < .env", PLAIN)
    assert texts(world) == ["Plain."]


def test_opencodes_variable_of_permissions(world, once):
    set_up(world, "opencode")
    world.env["OPENCODE_PERMISSION"] = '{"bash": "ask"}'
    [finding] = problems(world, "opencode")
    once("opencode", PLAIN)
    assert texts(world) == []
    world.env["OPENCODE_PERMISSION"] = "{" + finding["fix"].partition("there: ")[2] + "}"
    assert problems(world, "opencode") == []
    once("opencode", PLAIN)
    assert texts(world) == ["Plain."]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (OPENCODE, '{"permission": {"bash": "allow", "*": "ask"}}'),
        ("project/.opencode/agents/build.md", "---\npermission:\n  bash: ask\n---\nBuild."),
    ],
)
def test_an_opencode_rule_that_comes_later_wins(world, once, name, text):
    path = save(world, name, text)
    set_up(world, "opencode")
    [finding] = problems(world, "opencode")
    assert str(path) in finding["detail"]
    once("opencode", Use("parley_join", SEAT), PLAIN)
    assert member(world, "agent") and texts(world) == []


def test_an_opencode_project_that_asks_before_commands(world, once):
    path = save(world, "project/opencode.json", '{"permission": {"bash": "ask"}}')
    set_up(world, "opencode")
    [finding] = problems(world, "opencode")
    assert f"permission.bash in {path}" in finding["detail"]
    once("opencode", PLAIN)
    assert texts(world) == []
    path.write_text('{"permission": {' + finding["fix"].partition("there: ")[2] + "}}")
    assert problems(world, "opencode") == []
    once("opencode", PLAIN)
    assert texts(world) == ["Plain."]


@pytest.mark.parametrize("config", [{"tools": {"bash": False}}, {"permission": "deny"}])
def test_opencode_with_no_shell_uses_the_tools_as_each_session_and_is_woken(world, model, config):
    save(world, OPENCODE, json.dumps(config))
    set_up(world, "opencode")
    assert problems(world, "opencode") == []
    session = OpenCode(world, model)
    joined = json.loads(session.run(Use("parley_join", SEAT)))
    first = session.id
    assert (joined["sid"], joined["wake"], joined["wakeable"]) == (first, "opencode", True)
    assert "a notice will wake you" in joined["next"]
    assert "bash" not in [each["function"]["name"] for each in model.requests[0].body["tools"]]

    session.new()
    assert json.loads(session.run(Use("parley_inbox", {"_session": first}))) == {"roles": []}
    reading = model.script(Use("parley_recv", SEAT | {"last_seen": 0}))
    reading.cue = "[Parley #1 pending"
    world.send("a", "agent", "Awake?")
    assert [each["text"] for each in json.loads(reading.wait()[0])["messages"]] == ["Awake?"]


@pytest.mark.parametrize(
    ("settings", "mended"),
    [
        ({"defaultTools": ["read"]}, {"defaultTools": ["read", "+bash"]}),
        ({"extensions": ["-extensions/parley.js"]}, {"extensions": []}),
    ],
)
def test_pi_without_its_shell_or_the_extension(world, once, settings, mended):
    def works():
        [output] = once("pi", "echo is-${PARLEY_PI_SESSION:+loaded}")
        return "is-loaded" in output

    path = save(world, ".pi/agent/settings.json", json.dumps(settings))
    set_up(world, "pi")
    [finding] = problems(world, "pi")
    assert next(iter(settings)) in finding["detail"] and not works()
    path.write_text(json.dumps(mended))
    assert problems(world, "pi") == [] and works()
