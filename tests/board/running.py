"""Drives `build-it-out` on the sample project."""

import json

from tests.board import sample
from tests.board.fakes import answer, edit

MODES = {"shared": (), "worktrees": ("--worktrees",)}


def done(name, text="done\n", **options):
    return edit({f"src/{name}.txt": text}, **options)


def repair(unit):
    return answer({"repairs": [{"blocker": 1, "unit": unit}]})


class Board:
    """The run is always called `r`."""

    def __init__(self, world, agents, project):
        self.world, self.agents, self.project = world, agents, project

    def plan(self, *units, **changes):
        """The coordinator plans these units, and each one's worker builds it."""
        contract = sample.contract(*units, **changes)
        self.agents.script("coordinator", answer(contract))
        for unit in contract["units"]:
            self.agents.script(f"worker:{unit['id']}", done(unit["id"]))

    def start(self, *flags, **options):
        program = self.world.programs / "build-it-out"
        return self.world.spawn(program, *self._arguments(flags), **options)

    def run(self, *flags, code=0, **options):
        command = ("board", "run", "--json", *self._arguments(flags))
        return self.world.run(*command, code=code, **options).json[-1]

    def _arguments(self, flags):
        return sample.TASK, "--project", self.project, "--trusted-task", "--run-id", "r", *flags

    def ask(self, command, code=0, **options):
        return self.world.run("board", command, "r", "--json", code=code, **options).json[-1]

    def refusal(self, command):
        return self.world.refusal("board", command, "r")

    def roles(self):
        return [call.role for call in self.agents.calls()]

    def contract_file(self, *units):
        path = self.world.home / "contract.json"
        path.write_text(json.dumps(sample.contract(*units)))
        return path
