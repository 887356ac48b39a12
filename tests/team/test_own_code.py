"""A worktree's code reaches its tests, and never Parley."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from parley_client.team.own_code import kept_apart, variables
from tests.repo.shortcuts import commit_files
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


@pytest.mark.skipif(WINDOWS, reason="Worktrees need POSIX.")
def test_a_worktrees_python_runs_only_before_its_first_session(world, monkeypatch):
    checkout, worktree = world.home / "shop", world.home / "api"
    commit_files(worktree, {"src/cart.py": ""}, "Start")
    python = world.home / ".api.parley/tools/python3"
    python.parent.mkdir(parents=True)
    # As with an editable install of the checkout.
    python.write_text(f"#!/bin/sh\necho '[[\"{checkout}/src\"], []]'\n")
    python.chmod(0o755)
    monkeypatch.setattr(os, "environ", world.env)
    first = variables(checkout, worktree)
    assert first["PATH"].startswith(str(python.parent))
    python.write_text(f"#!/bin/sh\ntouch {world.home}/ran\n")
    assert variables(checkout, worktree) == first
    assert not (world.home / "ran").exists()
    assert f"{worktree}/src" in Path(first["PYTHONPATH"], "sitecustomize.py").read_text()
