"""A worktree's code reaches its tests, and never Parley."""

import os
import subprocess
import sys

import pytest

from parley_client.team.own_code import kept_apart
from tests.support import BIN, WINDOWS


@pytest.mark.skipif(WINDOWS, reason="Worktrees need POSIX.")
def test_parley_loads_and_runs_nothing_of_a_worktree(world, monkeypatch):
    source, tools = world.home / "api/it's ü", world.home / ".api.parley/tools"
    for folder in (source, tools):
        folder.mkdir(parents=True)
    for module in ("sitecustomize", "argparse", "shop"):
        (source / f"{module}.py").write_text(f"print('own {module}')")
    (tools / "parley").write_text("#!/bin/sh\necho own parley\n")
    (tools / "parley").chmod(0o755)
    monkeypatch.setenv("PATH", str(BIN))
    given = {"PYTHONPATH": str(source), "PATH": os.pathsep.join([str(tools), str(BIN)])}
    env = world.env | kept_apart(world.home / "api", given)

    def output(*command):
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout

    assert output(sys.executable, "-c", "import shop") == "own sitecustomize\nown shop\n"
    assert "own " not in output("parley", "channels", "list")
