"""Keeps the targets from rotting where atheris is not installed."""

import sys

from tests.support import REPOSITORY

# In a process of its own, since `confine` cannot be undone and the bridges take over signals.
_RUN_SEEDS = """
import random
from tests.fuzz import mutating, scratch, targets

scratch.confine()
for name, (check, seeds) in targets.TARGETS.items():
    mutator = mutating.Mutator(seeds, lambda data, most: data[1:])
    for number, seed in enumerate(seeds):
        check(seed)
        check(mutator.mutate(seed, 4096, random.Random(number)))
    print(name, len(seeds))
"""


def test_every_target_holds_on_its_seeds(world):
    env = {"PYTHONPATH": REPOSITORY, "TMPDIR": world.home}
    ran = world.spawn(sys.executable, "-c", _RUN_SEEDS, env=env).finish().out.splitlines()
    assert ran and all(int(line.split()[1]) for line in ran)
