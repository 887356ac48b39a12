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


def once(world, model, command, *steps, env=None):
    """A one-shot run, in which nobody answers a question. Returns the steps' outputs."""
    script = model.script(*steps)
    world.spawn(*command, script.cue, env=env, cwd=world.project).finish(None)
    return script.outputs


def codex_runs(world, model, *steps):
    codex.configure(world, model)
    return once(world, model, ["codex", "exec"], *steps)


def claude_runs(world, model, *steps):
    claude.configure(world)
    return once(world, model, ["claude", "-p"], *steps, env=claude.environment(model))


def opencode_runs(world, model, *steps):
    return once(world, model, ["opencode", "run"], *steps, env=opencode.environment(world, model))


def test_codex_read_only(world, model):
    config = save(world, CONFIG, line := 'sandbox_mode = "read-only"')
    set_up(world, "codex")
    [finding] = problems(world, "codex")
    assert f'sandbox_mode is "read-only" in {config}' in finding["detail"]
    tool = Use("mcp__parley__send", SEAT | {"to": ["b"], "text": "By tool."})
    refusal, *_ = codex_runs(world, model, HEREDOC, PLAIN, Use("mcp__parley__join", SEAT), tool)
    assert "MCP tools" in refusal and "after -m" in refusal and "parley setup" not in refusal
    assert texts(world) == ["Plain.", "By tool."]

    advice = re.search(r"line with (.*), and add (.*) with (.*) and (.*)", finding["fix"])
    first, *table = advice.groups()
    config.write_text("\n".join([config.read_text().replace(line, first), *table]))
    assert problems(world, "codex") == []
    codex_runs(world, model, HEREDOC)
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
def test_a_trusted_codex_project(world, model, name, text, step, said):
    set_up(world, "codex")
    codex.configure(world, model)
    path = save(world, f"project/.codex/{name}", text)
    step = step or Use("mcp__parley__join", SEAT)
    [finding] = problems(world, "codex")
    assert str(path) in finding["detail"]
    assert said in codex_runs(world, model, step)[0]
    assert not texts(world) and not member(world, "agent")
    path.unlink()
    assert problems(world, "codex") == []
    codex_runs(world, model, step)
    assert texts(world) or member(world, "agent")


@pytest.mark.parametrize("name", [SETTINGS, "project/.claude/settings.local.json"])
def test_claude_code_that_asks_for_bash_and_denies_the_tools(world, model, name):
    path = save(world, name, '{"permissions": {"ask": ["Bash"], "deny": ["mcp__*"]}}')
    set_up(world, "claude")
    commands, tools = problems(world, "claude")
    assert f'permissions.ask has "Bash" in {path}' in commands["detail"]
    assert f'permissions.deny has "mcp__*" in {path}' in tools["detail"]
    steps = (PLAIN, Use("mcp__parley__join", SEAT))
    assert len(claude_runs(world, model, *steps)) == 2
    assert not texts(world) and not member(world, "agent")

    narrowed = path.read_text().replace('"Bash"', '"Bash(git *)"').replace("mcp__*", "mcp__x__*")
    path.write_text(narrowed)
    assert problems(world, "claude") == []
    claude_runs(world, model, *steps)
    assert texts(world) and member(world, "agent")


def test_claude_codes_sandbox_stands_in_for_asking(world, model):
    save(world, SETTINGS, '{"permissions": {"ask": ["Bash"]}, "sandbox": {"enabled": true}}')
    set_up(world, "claude")
    assert problems(world, "claude") == []
    claude_runs(world, model, PLAIN)
    assert texts(world) == ["Plain."]


def test_claude_code_in_plan_mode(world, model):
    path = save(world, "project/.claude/settings.json", '{"permissions": {"defaultMode": "plan"}}')
    set_up(world, "claude")
    [finding] = problems(world, "claude")
    assert f'defaultMode is "plan" in {path}' in finding["detail"]
    join = Use("mcp__parley__join", SEAT)
    print(claude_runs(world, model, join, PLAIN), texts(world))
    assert not member(world, "agent")
    command = re.search("`(claude .*)`", finding["fix"])[1].split()
    once(world, model, [*command, "-p"], join, env=claude.environment(model))
    assert member(world, "agent")


def test_opencode_that_asks_before_commands(world, model):
    before = '{\n  // Careful.\n  "permission": {\n    "bash": "ask", // Always.\n  },\n}\n'
    path = save(world, OPENCODE + "c", before)
    set_up(world, "opencode")
    assert problems(world, "opencode") == []
    # The run ends at the first question.
    opencode_runs(world, model, "parley join c --as agent", HEREDOC, "parley whoami > written")
    assert member(world, "agent")["wake"] == "opencode" and texts(world) == ["By heredoc."]
    assert not (world.project / "written").exists()
    opencode_runs(world, model, "parley drop c --as a --sid a --yes")
    assert texts(world) == ["By heredoc."]
    world.run("setup", "--remove", "--yes")
    assert path.read_text() == before


def test_an_opencode_project_that_asks_before_commands(world, model):
    path = save(world, "project/opencode.json", '{"permission": {"bash": "ask"}}')
    set_up(world, "opencode")
    [finding] = problems(world, "opencode")
    assert f"permission.bash in {path}" in finding["detail"]
    opencode_runs(world, model, PLAIN)
    assert model.requests and texts(world) == []
    path.write_text('{"permission": {' + finding["fix"].partition("there: ")[2] + "}}")
    assert problems(world, "opencode") == []
    opencode_runs(world, model, PLAIN)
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
    assert "_session" not in json.dumps(model.requests[-1].body)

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
def test_pi_without_its_shell_or_the_extension(world, model, settings, mended):
    def works():
        command = ["pi", *pi.configure(world, model), "-p"]
        [output] = once(world, model, command, "echo is-${PARLEY_PI_SESSION:+loaded}", env=pi.ENV)
        return "is-loaded" in output

    path = save(world, ".pi/agent/settings.json", json.dumps(settings))
    set_up(world, "pi")
    [finding] = problems(world, "pi")
    assert next(iter(settings)) in finding["detail"] and not works()
    path.write_text(json.dumps(mended))
    assert problems(world, "pi") == [] and works()
