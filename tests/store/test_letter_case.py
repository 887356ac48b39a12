"""On a file system that ignores letter case, a name is never taken for another."""

import json
import sys
from contextlib import closing

import pytest

from parley_client import Channel, ParleyError
from parley_client.filewatch import observer
from parley_client.store import daemon_record, sessions
from parley_client.store.changes import Changes
from parley_client.store.home import Store
from tests.store import ignoring_case
from tests.support import REPOSITORY, posix_only, until

pytestmark = [posix_only("need of the imitation"), pytest.mark.in_process]

COMMANDS = [
    "join Review --as c --wake never",
    "send Review --as a --to b -m hello",
    "recv Review --as b --last-seen 0",
    "recv Review --as b --last-seen 1 --wait",
    "leave Review --as a",
    "members list Review",
    "members wait Review a",
    "messages log Review",
    "messages search one Review",
    "drop Review --as a --yes",
]


@pytest.fixture
def review(world, monkeypatch):
    ignoring_case.install(monkeypatch.setattr)
    world.join("a", "b", channel="review")
    world.send("a", "b", "one", channel="review")
    return world


@pytest.mark.parametrize("route", ["never", pytest.param("require", marks=pytest.mark.faults)])
def test_no_command_takes_one_spelling_for_another(review, route):
    if not review.shortcuts:
        pytest.skip("the imitation is in this process")
    if route == "require":
        module = (sys.executable, "-m", "tests.store.ignoring_case")
        review.daemon = review.spawn(*module, cwd=REPOSITORY).process
        until((review.store / "daemon.json").exists)
    before = {file.name: file.read_bytes() for file in review.channels.iterdir()}
    for command in COMMANDS:
        refusal = review.refusal(*command.split(), env={"PARLEY_DAEMON": route})
        assert "There is a channel review" in refusal["error"], command
    assert {file.name: file.read_bytes() for file in review.channels.iterdir()} == before
    assert review.send("a", "b", "two", channel="review") == 2


def test_a_pruned_name_is_free_in_any_spelling(world, monkeypatch):
    ignoring_case.install(monkeypatch.setattr)
    with Channel("review", "a", home=world.store) as old:
        old.join()
        for file in world.channels.iterdir():
            file.unlink()
        with Channel("Review", "a", home=world.store) as new:
            new.join()
        with pytest.raises(ParleyError, match="There is a channel Review"):
            old.join()


def test_files_that_a_release_spelt_in_two_ways_still_open(review):
    (review.channels / "review.jsonl").rename(review.channels / "Review.jsonl")
    for name in ("review", "Review"):
        with Channel(name, "b", home=review.store) as channel:
            assert [message.text for message in channel.log()] == ["one"]


def test_where_case_counts_they_are_two_channels(world):
    world.join("a", channel="review")
    if (world.channels / "REVIEW.roster.jsonl").exists():
        pytest.skip("this file system ignores case")
    world.join("b", channel="Review")
    members = world.call("members", "list", "Review", "--json").out
    assert '"b"' in members and '"a"' not in members


def test_followers_hear_of_a_channel_by_its_own_name(review):
    heard = []
    with Changes(Store(str(review.store))) as changes, changes.each_change(heard.append):
        changes.announce("REVIEW")
    assert heard == ["review"]


def test_one_role_does_not_wait_for_another(review):
    store = Store(str(review.store))
    waiting = sessions.waiter_lock(store, "review", "B")
    waiting.share()
    shared = [sessions.waiter_lock(store, "review", role).is_shared() for role in "Bb"]
    waiting.release()
    assert shared == [True, False]


def test_a_store_in_another_spelling_has_the_same_daemon(review):
    record = {"pid": 1, "socket": "s", "version": "1", "store": str(review.store)}
    (review.store / "daemon.json").write_text(json.dumps(record))
    found = daemon_record.read(Store(str(review.home / "STORE")))
    (review.store / "daemon.json").unlink()
    assert found and found.socket == "s"


def test_watchdog_is_given_the_path_as_it_is_stored(review, monkeypatch):
    given = []
    monkeypatch.setattr(
        observer.Observer, "schedule", lambda _, __, path, **___: given.append(path)
    )
    with closing(observer.Watcher(str(review.home / "STORE/Channels"))):
        assert given == [str(review.channels)]
