"""A search for a rare word in a million messages, against grep on the same file.

One message holds the word. The two whole processes take turns for 9 rounds.
"""

from tests.bench.calls import peak_mib
from tests.bench.measuring import MILLION, ROUTES, Figure, fill, medians, ratio, world_on

_ROUNDS = 9
_SEARCH = ("messages", "search", "heisenbug", "large")


def measure(directory, programs):
    for route in ROUTES:
        with world_on(route, directory, programs) as world:
            yield from _measure(route, world)


def _measure(route, world):
    fill(world, "large", MILLION)
    world.send("a", "b", "It is a Heisenbug.", channel="large")  # Builds the index.

    def search():
        assert f"#{MILLION + 1} " in world.run(*_SEARCH).out

    def grep():
        running = world.spawn("grep", "-ci", "heisenbug", world.channels / "large.jsonl")
        assert running.finish().out == "1\n"

    times = medians({"search": search, "grep": grep}, _ROUNDS)
    label = f"`messages search`, {route}, at 1,000,000, to `grep -ci`"
    yield ratio(label, times["search"], times["grep"], 3)
    if route == "direct":
        yield Figure("Peak memory of that search", peak_mib(world, *_SEARCH), " MiB", 32)
