"""The rules that need no repository."""

from collections import Counter

import pytest

from parley_client.errors import ParleyError
from parley_client.lane import batches, queue
from parley_client.lane.queue import Delivery, Review, Setback


def delivery(tip="1", producer="worker", **more):
    return Delivery(1, "branch", tip, producer, "now", **more)


@pytest.mark.parametrize("state", ["landing", "landed", "cancelled", "respun", "replaced"])
@pytest.mark.parametrize("event", ["approve", "begin", "cancel", "rewake"])
def test_what_is_decided_stays_so(state, event):
    with pytest.raises(ParleyError, match=f"it is {state}"):
        delivery(state=state).take(event)


def test_no_producer_of_a_branch_reviews_it():
    later = delivery("2", "helper")
    queue.succeed(delivery(), later)
    for role in ("worker", "Worker", "helper"):
        with pytest.raises(ParleyError, match="another role"):
            queue.judge(later, Review(role, "approve", "2"))


@pytest.mark.parametrize(("tip", "waits"), [("1", None), ("2", "a review")])
def test_a_verdict_belongs_to_one_tip(tip, waits):
    later = delivery(tip)
    queue.succeed(delivery(state="rewoken", review=Review("r", "approve", "1")), later)
    assert queue.obstacle(later, tip, True) == waits


@pytest.mark.parametrize(("paths", "way"), [(["a"], "respin"), (["b"], "rewake"), ([], "rewake")])
def test_only_the_same_conflict_is_a_respin(paths, way):
    earlier = delivery(state="rewoken", setback=Setback("conflict", "", "0", paths=["a"]))
    later = delivery("2")
    queue.succeed(earlier, later)
    assert (
        queue.way_back(later, Setback("conflict" if paths else "gate", "", "0", "", paths)) == way
    )


def search(size, bad, flaky=None):
    runs, green = Counter(), set()

    def passes(length, tries):
        while length not in green and runs[length] < tries:
            runs[length] += 1
            if length <= bad and (length, runs[length]) != (flaky, 1):
                green.add(length)
        return length in green

    return batches.longest_green(size, passes), runs


@pytest.mark.parametrize("bad", range(16))
def test_the_search_finds_the_culprit_in_few_runs_and_despite_a_flake(bad):
    found, runs = search(16, bad)
    assert (found, runs[bad + 1]) == (bad, 2) and runs.total() <= 7
    assert all(search(16, bad, flaky)[0] == bad for flaky in range(1, 17))
