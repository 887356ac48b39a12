"""`admin prune CHANNEL...`."""

import pytest

from parley_client.operations import pruning
from parley_client.store.home import Store
from parley_client.transport.router import Router
from tests.cli.helpers import refused, run

pytestmark = pytest.mark.in_process


def channels(world):
    return [each["channel"] for each in run(world, "channels list --json").json]


def test_named_channels_go_after_a_preview_of_what_is_lost(pair):
    pair.join("a", channel="empty")
    pair.join("a", channel="other")
    run(pair, "leave c --as b")
    pair.send("a", "b", "Work", "--task")
    pair.send("a", "human", "Question")
    assert refused(pair, "admin prune c typo -y") == "no_such_channel"
    assert refused(pair, "admin prune c ../c -y") == "invalid_name"
    assert refused(pair, "admin prune c --days 0 -y") == "usage"
    assert refused(pair, "admin prune c") == "confirmation_required"
    preview = run(pair, "admin prune c --dry-run").err
    for line in ("may be live: a (unknown)", "Unread mail: human (1), b (1)", "Open tasks: #1"):
        assert f"{line}\n" in preview.replace("\r", "")
    assert channels(pair) == ["c", "empty", "other"]
    assert [each["deleted"] for each in run(pair, "admin prune c empty c -y --json").json] == [1, 1]
    assert channels(pair) == ["other"]


def test_what_arrives_after_the_preview_is_kept(pair):
    router = Router(Store(str(pair.store)))

    def stamp():
        return router.call(pruning.prune_find, channels=["c"])[0]["stamp"]

    for arrive in (lambda: pair.send("a", "b", "First"), lambda: pair.join("late")):
        previewed = stamp()
        arrive()
        assert not router.call(pruning.prune, channel="c", stamp=previewed)
    previewed = stamp()
    (pair.channels / "c.roster.jsonl").unlink()  # As a prune that died leaves it.
    for _ in range(2):
        assert router.call(pruning.prune, channel="c", stamp=previewed)
    pair.join("a")
    assert not router.call(pruning.prune, channel="c", stamp=previewed)
    assert channels(pair) == ["c"]
    router.close()
