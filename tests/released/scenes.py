"""What the writer of the fixtures and the tests both do, as a user would."""

import json
import os
from contextlib import closing, contextmanager

from tests.board.fakes import Agents

TASK = "Finish the parts."
CHECK = '#!/bin/sh\nfor name; do grep -q done "$name.txt" || exit 1; done\n'


def git(world, repository, *arguments):
    return world.spawn("git", *arguments, cwd=repository).finish().out.strip()


def commit(world, repository, files, message="Change\n\nProvenance: test"):
    for name, text in files.items():
        (repository / name).write_text(text)
    git(world, repository, "add", "--all")
    git(world, repository, "commit", "--quiet", "--message", message)


def branch(world, repository, name, files):
    """One commit on top of main."""
    git(world, repository, "switch", "--quiet", "--force-create", name, "main")
    commit(world, repository, files)
    git(world, repository, "switch", "--quiet", "main")


def contract(*names):
    """The unit NAME passes once NAME.txt says "done"."""
    units = [
        {
            "id": name,
            "goal": f"Finish part {name}.",
            "scope": [f"{name}.txt"],
            "verify": [f"./check {name}"],
            "acceptance": ["It is done."],
        }
        for name in names
    ]
    return {"version": 2, "task": TASK, "units": units, "verify": [f"./check {' '.join(names)}"]}


def save_contract(world, *names):
    path = world.home / "contract.json"
    path.write_text(json.dumps(contract(*names)))
    return path


@contextmanager
def fake_agents(world):
    with closing(Agents(world.home / "agents")) as agents:
        world.env["PATH"] = os.pathsep.join([str(agents.bin), world.env["PATH"]])
        yield agents


def only_own_programs(world):
    """No harness of this machine is on PATH, and `systemctl` only notes what it is told."""
    tools = world.home / "bin"
    tools.mkdir()
    (tools / "systemctl").write_text('#!/bin/sh\necho "$*" >> "$HOME/systemctl.log"\n')
    (tools / "systemctl").chmod(0o755)
    world.env["PATH"] = os.pathsep.join([str(world.programs), str(tools)])
    return world.home / "systemctl.log"
