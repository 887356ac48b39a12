"""Shared by the test_safety files: the real command on the sample project, and its evidence."""

import json
from pathlib import Path

import psutil

from tests.board import sample
from tests.board.fakes import edit

DONE = {"src/a.txt": "done\n"}


class Trial:
    """One run, `r`. Unless told otherwise its contract is the unit `a`, which gets done."""

    def __init__(self, world, agents, project):
        self.world, self.agents, self.project = world, agents, project
        world.env["XDG_STATE_HOME"] = str(world.home / "state")
        self.contract = sample.contract("a")
        agents.script("worker", edit(DONE))

    def start(self, *flags, **options):
        program = self.world.programs / "build-it-out"
        return self.world.spawn(program, *self._arguments(flags), **options)

    def run(self, *flags, trusted=True, **options):
        return self.world.run("board", "run", *self._arguments(flags, trusted), **options)

    def _arguments(self, flags, trusted=True):
        file = self.world.home / "contract.json"
        file.write_text(json.dumps(self.contract))
        fixed = ["--project", self.project, "--contract", file, "--run-id", "r", "--json"]
        if trusted:
            fixed.append("--trusted-task")
        return sample.TASK, *fixed, *flags

    def good(self, *flags, **options):
        assert self.run(*flags, **options).json[-1]["result"] == "GOOD"

    def blocked(self, *flags, **options):
        """Returns the reason."""
        ending = self.run(*flags, code=3, **options).json[-1]
        assert ending["result"] == "BLOCKED"
        return ending["reason"]

    def paused(self, *flags, **options):
        """Returns the reason."""
        reason = self.blocked(*flags, **options)
        assert self.state() == "paused"
        return reason

    def state(self):
        return self.world.run("board", "status", "r", "--json").json[-1]["state"]

    def resume(self, *flags, code=0):
        """Returns the reason."""
        return self.world.run("board", "resume", "r", "--json", *flags, code=code).json[-1][
            "reason"
        ]

    def changed(self):
        """The paths in which the GOOD tree differs from HEAD."""
        tree = self.world.run("board", "status", "r", "--json").json[-1]["tree"]
        return self.project.git("diff", "--name-only", "HEAD", tree).split()

    def refused(self, *flags, **options):
        """No agent may have been started. Returns the message."""
        result = self.run(*flags, code=1, **options)
        assert self.agents.calls() == []
        return json.loads(result.err.splitlines()[-1])["error"]

    def verify_with(self, script):
        """Make this shell script, kept in the repository, the unit's check."""
        self.project.write("probe", f"#!/bin/sh\n{script}\n")
        (self.project.path / "probe").chmod(0o755)
        self.project.commit()
        self.contract = sample.contract(sample.unit("a", verify=["./probe"]))

    @property
    def artifacts(self):
        return self.world.home / "state/parley/board/r"

    def evidence(self, step):
        """The record of each time that `step` finished."""
        entries = json.loads((self.artifacts / "ledger.json").read_text())["entries"]
        return [
            json.loads(Path(self.artifacts, name).read_text())
            for entry in entries
            if entry.get("step") == step
            for name in entry.get("evidence", {})
            if name.endswith(".json")
        ]


def survivors(pids):
    def alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(alive, pids))
