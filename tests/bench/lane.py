"""How often the lane runs the gate, and what a landing costs besides."""

import itertools
import statistics
from contextlib import closing

from tests.bench import repository
from tests.bench.measuring import Figure, medians, ratio, seconds
from tests.lane.sample import Repository
from tests.support import World

_DELIVERIES = 16
_ROUNDS = 5
# Landings differ more by chance than by strategy.
_STRATEGY_ROUNDS = 13
_COMMITS = 3


def measure(directory, programs):
    runs = _gate_runs(directory / "green", programs, None)
    yield Figure("Gate runs for 16 green deliveries", runs, "", 2)
    places = (0, 7, 15)
    counts = [_gate_runs(directory / f"bad{bad}", programs, bad) for bad in places]
    detail = f"{counts} with the bad one first, in the middle and last"
    yield Figure("Gate runs with one bad among 16", max(counts), "", 10, detail)
    yield from _costs(directory / "large", programs)


def _gate_runs(directory, programs, bad):
    with closing(World(directory, programs)) as world:
        repo = Repository(world)
        for number in range(_DELIVERIES):
            repo.deliver(f"work{number}", {"bad": "x"} if number == bad else None)
        repo.lane("land", code=0 if bad is None else 3)
        landed = [name for name in repo.files(repo.remote_tip()) if name.startswith("work")]
        assert len(landed) == _DELIVERIES - (bad is not None)
        return len(repo.gate_runs())


def _costs(directory, programs):
    """A whole `land` of one delivery, from start-up to the read-back, with a gate of `true`."""
    with closing(World(directory, programs)) as world:
        repo = Repository(world)
        repository.build(repo.root)
        repo.set_policy(gate=["true"])
        repo.git("push", "-q", "origin", "main")
        numbers = iter(range(_ROUNDS + 1))

        def deliver():
            number = next(numbers)
            path = repository.source(repo.root, number * 2500).relative_to(repo.root)
            repo.deliver(f"work{number}", {str(path): "value = 0\n"})

        deliver()
        repo.lane("land")  # Makes the warm worktree.
        actions = {
            "deliver": deliver,
            "status": lambda: repo.git("status", "--porcelain"),
            "land": lambda: repo.lane("land"),
        }
        times = medians(actions, _ROUNDS)
        assert repo.git("rev-parse", f"{repo.remote_tip()}^2") == repo.tip(f"work{_ROUNDS}")
        name = "A landing on 50,000 files, to `git status`"
        yield ratio(name, times["land"], times["status"], 15)
        yield from _strategies(repo)


def _strategies(repo):
    """Three commits that main has moved away from, so a rebase has to replay each."""
    times = {"merge": [], "squash": [], "rebase": []}
    numbers = itertools.count(1)
    for turn in range(_STRATEGY_ROUNDS):
        for strategy, taken in times.items():
            name, base = f"{strategy}{turn}", "main"
            for _ in range(_COMMITS):
                path = repository.source(repo.root, next(numbers) * 397).relative_to(repo.root)
                repo.branch(name, {str(path): "value = 0\n"}, base=base)
                base = name
            repo.lane("submit", name, "--as", "worker")
            repo.set_policy(strategy=strategy, require_reviewer=False)
            repo.git("push", "-q", "origin", "main")
            before = repo.tip()
            taken.append(seconds(lambda: repo.lane("land")))
            made = repo.git("rev-list", "--count", f"{before}..{repo.remote_tip()}")
            assert int(made) == {"merge": _COMMITS + 1, "squash": 1, "rebase": _COMMITS}[strategy]
    merge = statistics.median(times.pop("merge"))
    for strategy, taken in times.items():
        yield ratio(f"A {strategy} landing, to a merge", statistics.median(taken), merge, 1.3)
