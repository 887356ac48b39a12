"""Old deliveries leave the file that every command rewrites, and still count."""

import json

from tests.lane.commands import KEPT, bury, deliveries, land, ready, stored


def everything(repo):
    return repo.lane("status", "--all", "--json").json[0]["deliveries"]


def test_the_queue_stays_small_and_nothing_is_forgotten(repo):
    for name in "ab":
        ready(repo, name)
        land(repo)
    for _ in range(3):
        bury(repo)
        assert stored(repo).read_text().count('"branch"') < 2 * KEPT
    assert [each["id"] for each in everything(repo)] == list(range(1, 9 * KEPT + 3))
    assert repo.lane("audit", "--json").json[0]["commits"] == []
    assert repo.lane("submit", "a", "--as", "worker", "--json").json[0]["state"] == "landed"

    ready(repo, "c")
    repo.git("update-ref", "refs/heads/main", "main~1", cwd=repo.remote)
    assert "rewound" in repo.refusal("land")["error"]


def test_a_retired_delivery_still_holds_back_its_tip_and_what_builds_on_it(repo):
    ready(repo, "below")
    ready(repo, "above", base="below")
    repo.lane("review", "below", "--as", "r", "--reject", "No")
    repo.lane("cancel", "below")
    bury(repo)
    assert '"below"' not in stored(repo).read_text()
    assert "withdrawn" in deliveries(repo)["above"]["waits_for"]
    assert repo.refusal("submit", "below", "--as", "worker")["code"] == "rejected"


def test_a_landing_that_was_retired_before_its_push_is_pushed(repo):
    repo.set_policy(remote=None)
    for name in "ab":
        ready(repo, name)
    land(repo)
    bury(repo)
    repo.set_policy(remote="origin")
    land(repo)
    assert repo.remote_tip() == repo.tip()
    assert [each["landing"]["published"] for each in everything(repo)[:2]] == [True, True]
    assert repo.lane("submit", "a", "--as", "worker", "--json").json[0]["waits_for"] is None


def test_a_retirement_that_a_kill_cut_short_loses_and_doubles_nothing(repo):
    ready(repo, "a")
    repo.lane("cancel", "a")
    history = stored(repo, "history.jsonl")
    line = json.dumps(json.loads(stored(repo).read_text())["deliveries"][0]).encode()
    history.write_bytes(line + b"\n" + line[:50])
    assert [each["branch"] for each in everything(repo)] == ["a"]
    bury(repo)
    assert [each["id"] for each in everything(repo)] == list(range(1, 3 * KEPT + 2))
