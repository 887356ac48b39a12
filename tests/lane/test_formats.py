"""The records' format version: older ones open, newer ones are refused, and damage is damage."""

import json

import pytest

from tests.lane.commands import KEPT, bury, deliveries, land, ready, stored
from tests.viewer.person import Person, on_asyncio

NEWER = json.dumps({"version": 2, "deliveries": "of another shape"}) + "\n"
RELEASE = "release-20260101T000000.000000.json"


def contents(repo):
    files = [path for path in stored(repo).parent.iterdir() if path.suffix.startswith(".json")]
    return {path.name: path.read_text() for path in files}


def each_object(value, change):
    if isinstance(value, dict):
        return change({key: each_object(item, change) for key, item in value.items()})
    return [each_object(item, change) for item in value] if isinstance(value, list) else value


def without_version(record):
    record.pop("version", None)
    return record.get("reservations", record)  # That file was a bare list.


def with_unknown_key(record):
    return record | {"colour": {"of": "tea"}}


def assert_newer(refusal):
    assert refusal["code"] == "newer_format"
    assert "newer Parley" in refusal["error"] and "Upgrade" in refusal["error"]


@pytest.mark.slow
@pytest.mark.parametrize("change", [without_version, with_unknown_key])
def test_records_of_a_known_version_open_whole(repo, change):
    def shown():
        return repo.lane("status", "--all", "--json").json, repo.lane("reserve", "--json").json

    repo.set_policy(release_gate=["true"])
    ready(repo, "a")
    repo.lane("cancel", "a")
    bury(repo)
    ready(repo, "b")
    land(repo)
    repo.lane("release")
    repo.lane("reserve", "hot", "--as", "ann")
    ready(repo, "c")
    before = shown()
    assert len(before[0][0]["deliveries"]) == 3 * KEPT + 3 and len(contents(repo)) == 4
    for name, text in contents(repo).items():
        records = [json.loads(line) for line in text.splitlines()]
        assert {record["version"] for record in records} == {1}
        lines = (json.dumps(each_object(record, change)) + "\n" for record in records)
        stored(repo, name).write_text("".join(lines))
    assert shown() == before
    assert deliveries(repo)["b"]["landing"]["release_verified"]
    assert land(repo)["c"]["state"] == "landed"


@pytest.mark.parametrize(
    ("name", "reader"),
    [
        ("queue.json", "status"),
        ("reservations.json", "reserve"),
        (RELEASE, "status"),
        ("moving.json", "land"),
    ],
)
def test_a_newer_record_stops_every_change_before_it_begins(repo, name, reader):
    ready(repo, "a")
    repo.branch("b")
    stored(repo, name).write_text(NEWER)
    before = contents(repo), repo.tip()
    for command in (reader, "land", "release", "submit b", "cancel a", "reserve x", "unreserve"):
        assert_newer(repo.refusal(*command.split(), "--as", "worker"))
    assert (contents(repo), repo.tip()) == before


def test_a_newer_line_of_the_history_is_not_skipped_as_a_torn_one(repo):
    ready(repo, "a")
    repo.branch("b")
    stored(repo, "history.jsonl").write_text(NEWER)
    before = contents(repo)
    for command in ("status --all", "audit", "submit b --as worker"):
        assert_newer(repo.refusal(*command.split()))
    assert contents(repo) == before


def test_a_newer_stamp_keeps_its_worktree(repo):
    repo.lane("release")
    [stamp] = repo.world.home.glob("**/parley/lane/*/release.json")
    stamp.write_text(NEWER)
    assert_newer(repo.refusal("release"))
    assert stamp.read_text() == NEWER


def test_the_viewer_says_that_the_queue_is_newer(repo):
    ready(repo, "a")
    stored(repo).write_text(NEWER)

    @on_asyncio
    async def look(world):
        async with Person(world, directory=repo.root) as person:
            await person.sees("Board and lane")
            await person.press("b")
            await person.sees("lane unreadable queue", "newer Parley")

    look(world=repo.world)


@pytest.mark.parametrize(
    ("name", "reader"),
    [("queue.json", "status"), ("reservations.json", "reserve"), ("moving.json", "land")],
)
def test_damage_is_still_damage(repo, name, reader):
    ready(repo, "a")
    wrong_types = {"deliveries": [{"id": "1"}], "reservations": [1], "main": 1}
    versions = [json.dumps({"version": each, "deliveries": []}) for each in ("2", 0, True, None)]
    for text in (
        "",
        '{"version": 2',
        "null",
        "[" * 100_000,
        '{"version": 1}',
        json.dumps(wrong_types),
        *versions,
    ):
        stored(repo, name).write_text(text)
        refusal = repo.refusal(reader)
        assert refusal["code"] == "bad_records" and "damaged" in refusal["error"], text[:40]
        assert stored(repo, name).read_text() == text
