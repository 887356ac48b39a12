import json
import time

from tests.lane.commands import stored


def held(repo):
    return {each["path"]: each["role"] for each in repo.lane("reserve", "--json").json}


def test_a_reservation_is_shown_at_submit_and_ends_with_its_landing(repo):
    (repo.root / "db").mkdir()
    repo.lane("reserve", ".", "../other", "--as", "ann", cwd=repo.root / "db")
    assert repo.refusal("reserve", "free", "db/schema", "--as", "bob")["code"] == "reserved"
    assert held(repo) == {"db": "ann", "other": "ann"}
    repo.branch("bobs", {"db/x": ""})
    assert "db is reserved by ann" in repo.lane("submit", "bobs", "--as", "bob").err
    repo.deliver("anns", {"db/schema": ""}, role="ann")
    repo.lane("land")
    assert held(repo) == {"other": "ann"}


def test_a_strict_one_refuses_until_its_own_role_gives_it_up(repo):
    repo.lane("reserve", "hot", "--as", "ann", "--strict", "--ttl", "30m")
    repo.branch("hot")
    repo.lane("unreserve", "hot", "--as", "bob")
    error = repo.refusal("submit", "hot", "--as", "bob", "--sid", "bobs")["error"]
    assert "30 min" in error and error.endswith("parley lane unreserve --as ann")
    repo.lane("unreserve", "--as", "ann")
    repo.lane("submit", "hot", "--as", "bob")


def test_one_that_has_expired_holds_nothing(repo):
    repo.lane("reserve", "hot", "--as", "ann", "--strict")
    file = stored(repo, "reservations.json")
    record = json.loads(file.read_text())
    record["reservations"][0]["expires"] = time.time() - 1
    file.write_text(json.dumps(record))
    repo.branch("hot")
    assert "reserved" not in repo.lane("submit", "hot", "--as", "bob", "--json").notes


def test_a_path_outside_and_a_bad_time_are_refused(repo):
    assert "not a path within" in repo.refusal("reserve", "../x", "--as", "ann")["error"]
    assert "30m" in repo.refusal("reserve", "x", "--as", "ann", "--ttl", "soon")["error"]
