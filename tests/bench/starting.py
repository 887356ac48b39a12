"""`team up` with eight stand-in agents on 50,000 files, against the git and tmux that it needs.

Both are timed until every agent runs. The bare commands check out side by side, as Parley does.
"""

import os
import statistics
import subprocess
from contextlib import closing
from functools import partial

from tests.bench.measuring import Figure, seconds
from tests.bench.repository import build
from tests.support import World, until
from tests.team.crew import crew_in

_ROLES = [f"r{number}" for number in range(8)]
_AGENT = (
    '#!/bin/sh\n[ "$1" = --version ] && exec echo 99.0.0\n: >"$HOME/starts/$$"\nexec sleep 600\n'
)
_BARE = """
for role; do git worktree add -q --no-checkout -b "$TEAM/$role" "$HOME/$role"; done
for role; do git -C "$HOME/$role" reset -q --hard & done
wait
tmux new-session -d -s "$TEAM" sleep 600
for role; do tmux new-window -d -t "$TEAM:" -n "$role" -c "$HOME/$role" pi; done
"""
_TIMEOUT = 1800


def measure(directory, programs):
    root = build(directory / "project")
    (root / "parley.toml").write_text(
        "".join(f'[team.roles.{role}]\nagent = "pi"\nworktree = true\n' for role in _ROLES)
    )
    times = {_bare: [], _parley: []}
    # In this order a drift weighs on both alike. Deleting between turns would slow the next.
    for number, start in enumerate([_bare, _parley, _parley, _bare]):
        world = World(directory / str(number), programs)
        with closing(world), crew_in(world, root) as crew:
            (crew.programs / "pi").write_text(_AGENT)
            os.sync()
            times[start].append(seconds(partial(start, world, root, f"team{number}")))
    ours, bare = (statistics.median(times[each]) for each in (_parley, _bare))
    name = "`team up`, 8 worktrees of 50,000 files, to bare git and tmux"
    yield Figure(name, ours / bare, "×", 1.5, f"{ours:.1f} s against {bare:.1f} s")


def _bare(world, root, team):
    _run(world, root, ["sh", "-ec", _BARE, "sh", *_ROLES], TEAM=team)
    _await_agents(world)


def _parley(world, root, team):
    _run(world, root, [world.programs / "parley", "team", "up", "--yes", "--channel", team, "Go"])
    _await_agents(world)


def _run(world, root, command, **variables):
    done = subprocess.run(
        command, cwd=root, env=world.env | variables, capture_output=True, timeout=_TIMEOUT
    )
    assert done.returncode == 0, done.stderr.decode()


def _await_agents(world):
    until(lambda: len(os.listdir(world.home / "starts")) == len(_ROLES), "every agent")
