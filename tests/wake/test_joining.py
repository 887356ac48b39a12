"""`join` promises a notice only where it can confirm one. The real programs are in tests/real."""

import json
import shutil

import pytest

from tests.bridges.test_mcp_tools import Client
from tests.support import BIN, posix_only, until
from tests.wake.agents import Claude

ONE_SHOT = {"CLAUDE_CODE_ENTRYPOINT": "sdk-cli"}


def told(agent, **env):
    """The endpoint's state, and whether it is told to end its turn."""
    notes = agent.run("join", "c", "--as", "b", "--json", env=env).notes
    return notes["endpoint"]["note"].partition(",")[0], "end your turn" in notes["next"]["note"]


def test_a_one_shot_run_is_told_to_listen(world):
    agent = Claude(world, "s1")
    assert told(agent) == ("Endpoint: live.", True)
    assert told(agent, **ONE_SHOT) == ("Endpoint: not live after this turn", False)
    tools = Client(world, "claude-code", agent.env | ONE_SHOT)
    assert "Then listen" in tools.use("join", channel="c", role="b")["next"]


@pytest.mark.parametrize(
    "settings",
    [{"crossSessionInbound": "hold"}, {"permissions": {"defaultMode": "bypassPermissions"}}],
    ids=["hold", "bypass"],
)
def test_a_session_that_holds_notices_is_not_called_live(world, settings):
    (world.home / ".claude").mkdir()
    (world.home / ".claude/settings.json").write_text(json.dumps(settings))
    assert told(Claude(world, "s1")) == ("Endpoint: not confirmed", False)


@posix_only("sh")
@pytest.mark.parametrize("form", ["inline", "file"])
def test_settings_on_the_command_line_count_too(world, form):
    refuse, path = json.dumps({"crossSessionInbound": "refuse"}), world.home / "mine.json"
    path.write_text(refuse)
    given = ["--settings", refuse] if form == "inline" else [f"--settings={path}"]
    claude = world.home / "claude"
    claude.symlink_to(shutil.which("sh"))
    join = f"'{BIN}/parley' join c --as b; true"  # The last command would replace the shell.
    result = world.spawn(claude, "-c", join, "claude", *given, env=Claude(world, "s1").env).finish()
    assert "Endpoint: not confirmed" in result.err and "its --settings" in result.err


def test_a_bridge_with_no_inbox_is_not_called_live(world):
    tools = Client(world, "claude-code", {"CLAUDECODE": 1, "CLAUDE_CODE_SESSION_ID": "s1"})
    until(lambda: tools.use("join", channel="c", role="b")["wakeable"], "the bridge")
    assert "Then listen" in tools.use("join", channel="c", role="b")["next"]
