"""The cost of a run, for a harness that prices each response from its own table of models."""

from collections.abc import Iterable


def total_cost(costs: Iterable[object]) -> float | None:
    """None in place of zero, which is also the price of every model that the table lacks."""
    total = sum(each for each in costs if isinstance(each, int | float) and 0 < each < 1e9)
    return total or None
