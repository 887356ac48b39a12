"""A role whose harness opens no session, and the commands that start each harness."""

import json
import signal
from unittest.mock import patch

import psutil
import pytest

from parley_client.errors import ParleyError
from parley_client.harnesses.codex import launch as codex
from parley_client.harnesses.launching import Start, as_text
from parley_client.team.record import Member
from tests.support import posix_only, until
from tests.team.members import save_team

pytestmark = posix_only("A team runs on Linux and macOS.")

THREAD = "01a2c99d-df76-7083-b23d-a7080206c14d"


@pytest.mark.parametrize("ending", ["SIGTERM", "SIGKILL"])
def test_a_harness_at_a_dialog_is_blocked_until_its_window_ends(world, ending):
    (world.home / "claude").write_text('#!/bin/sh\necho $$ >"$HOME/pid"\nexec sleep 600\n')
    (world.home / "claude").chmod(0o755)
    world.env["PATH"] = f"{world.home}:{world.env['PATH']}"
    save_team(world, world.home, [Member("api", "claude", directory=str(world.home))], lane=False)
    world.join("api", "lead", channel="shop")
    world.send("lead", "api", "For whoever comes next.", channel="shop")
    world.start_daemon()

    def api():
        members = world.call("members", "list", "shop", "--json").json
        return next(each for each in members if each["role"] == "api")

    window = world.start("team", "run", "shop", "api").process
    world.call("members", "wait", "shop", "api", "--state", "blocked")
    pid = world.home / "pid"
    harness = psutil.Process(int(until(lambda: pid.exists() and pid.read_text())))
    try:
        assert "log in" in api()["detail"]
        assert (api()["wake"], api()["unread"]) == ("claude", 1)
        window.send_signal(signal.SIGINT)  # It is the harness's to answer.
        window.send_signal(getattr(signal, ending))
        assert window.wait() == {"SIGTERM": 143, "SIGKILL": -9}[ending]
        assert api()["state"] == "gone"
        assert harness.is_running() == (ending == "SIGKILL")
    finally:
        if harness.is_running():
            harness.kill()


def test_a_prompt_is_text_however_it_begins():
    assert as_text("You are api.") == "You are api."
    for prompt in ("-p x", "/exit now", "!rm x", "@a.txt b", "doctor", " /exit", "update\n", ""):
        assert as_text(prompt) == f"Your brief:\n{prompt}"


def test_codex_gets_each_argument_where_it_accepts_it(tmp_path):
    (tmp_path / "config.toml").write_text('[sandbox_workspace_write]\nwritable_roots = ["/store"]')
    arguments = ("-sread-only", "--add-dir", "x", "-c", "approval_policy=never", "--search")
    variables = {"PYTHONPATH": 'a "b" 😀', "SECRET": "s"}
    start = Start(tmp_path, "api", "Hi", "m", arguments, THREAD, variables, ("PYTHONPATH",))
    with patch.dict("os.environ", CODEX_HOME=str(tmp_path)):
        new = codex.preview(start)
        (tmp_path / "sessions/2026/01/02").mkdir(parents=True)
        (tmp_path / f"sessions/2026/01/02/rollout-0-{THREAD}.jsonl").touch()
        server, resumed = codex._commands(start, "S")
        with pytest.raises(ParleyError, match="`args` of api"):
            codex.preview(start._replace(args=("--add-dir",)))
    assert new[-3:] == ["--config=approval_policy=never", "-sread-only", "--search"]
    assert resumed[1:3] + resumed[-2:] == ["resume", THREAD, "--model=m", "--search"]
    roots = json.dumps(["/store", f"{tmp_path}/x"])
    assert server[4:] == [
        "--config=approval_policy=never",
        '--config=shell_environment_policy.set.PYTHONPATH="a \\"b\\" 😀"',
        f"--config=sandbox_workspace_write.writable_roots={roots}",
    ]
