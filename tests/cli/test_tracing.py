"""Tracing, and the config file that can turn it on."""

import os

import platformdirs
import pytest

from parley_client import config
from tests.support import MAC, posix_only
from tests.wake.agents import Claude, Mcp, await_bridges, await_settled


def logs(world):
    return {path.name: path.read_text() for path in world.home.rglob("*-trace.log")}


@posix_only("Unix socket for Claude Code's inbox")
def test_traces_tell_of_a_notice_but_hold_no_body_or_token(world):
    world.env |= {"PARLEY_TRACE": "1", "CLAUDE_CODE_MESSAGING_TOKEN": "secret-token"}
    world.start_daemon()
    agent = Claude(world, "s1")
    bridge = Mcp(world, agent.env)
    bridge.call("tools/call", {"arguments": "secret-argument"})
    await_bridges(world, 1)
    world.join("a")
    agent.join("b")
    said = [world.run("send", "c", "--as", "a", "--to", "b", "-m", "secret-body").err]
    await_settled(world, "b")
    said.append(agent.run("recv", "c", "--as", "b", "--last-seen", 0).err)
    assert bridge.hang_up() == 0
    assert all("trace: " in text for text in (*said, bridge.err))
    assert "notice c #1 for b, attempt 1, by bridge" in logs(world)["parleyd-trace.log"]
    assert "Call of 'bridge.next'" in logs(world)["parleyd-trace.log"]
    assert "mcp: tools/call" in logs(world)["parley-trace.log"]
    said += [bridge.err, *logs(world).values(), (world.home / "parleyd.log").read_text()]
    assert not [text for text in said if "secret" in text]
    files = [path for path in world.store.rglob("*") if path.is_file()]
    assert not [path for path in files if b"secret-token" in path.read_bytes()]


@pytest.mark.parametrize(
    ("content", "variable", "traced", "ignored"),
    [
        ("", None, False, False),
        ('\ufeff{\r\n"Trace": true}\r\n', None, True, False),
        ('{"trace": true}', "0", False, False),
        ('{"trace": false}', " ON ", True, False),
        ('{"trace": "yes"}', None, False, True),
        ("{", None, False, True),
    ],
)
def test_the_variable_overrides_the_file(world, content, variable, traced, ignored):
    (world.home / "own.json").write_bytes(content.encode())
    env = {"PARLEY_CONFIG": "~/own.json", "PARLEY_TRACE": variable}
    notes = world.run("whoami", "--sid", "s", "--json", env=env).notes
    assert ("trace" in notes, bool(logs(world)), "bad_config" in notes) == (traced, traced, ignored)


def test_a_full_log_is_rolled(world):
    world.run("whoami", "--sid", "s", env={"PARLEY_TRACE": "1"})
    (log,) = world.home.rglob("*-trace.log")
    log.write_text("x" * (1 << 20))
    world.run("whoami", "--sid", "s", env={"PARLEY_TRACE": "1"})
    assert log.with_suffix(".log.1").stat().st_size == 1 << 20
    assert "whoami" in log.read_text()


@pytest.mark.parametrize("xdg", [None, "", " ", "/some/where"])
@posix_only("XDG variables")
def test_the_config_path_is_the_platforms(monkeypatch, xdg):
    if xdg is not None:
        monkeypatch.setenv("XDG_CONFIG_HOME", xdg)
    found = config.path()
    if MAC:  # The .NET tool, which shares the file, heeds no such variable there.
        monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    directory = platformdirs.user_config_dir("parley-cli", False, roaming=True)
    assert found == os.path.join(directory, "config.json")
