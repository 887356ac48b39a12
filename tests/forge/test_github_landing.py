"""`land` with pull requests, through the real `gh` and the stand-in for GitHub."""

from contextlib import closing

import pytest

from tests.forge.github import GitHubSite
from tests.forge.github_api import TOKEN
from tests.lane.commands import deliveries, mail, ready
from tests.team.members import Crew

URL = "https://github.com/team/project.git"


@pytest.fixture
def site(repo):
    repo.git("remote", "set-url", "origin", URL)
    repo.git("config", f"url.{repo.remote}.insteadOf", URL)
    repo.set_policy(publish="pull-request", strategy="squash")
    repo.git("push", "-q", "origin", "main")
    with closing(GitHubSite(repo)) as site:
        yield site
        assert not site.bypasses


def test_one_lands_and_one_that_is_red_on_github_goes_back(site, repo):
    repo.during_gate('env >> "$HOME/gate-variables"')
    before = repo.tip()
    ready(repo, "good")
    ready(repo, "red-there")
    assert repo.refusal("land", "--no-wait")["code"] == "waiting"
    good, red = site.pulls
    assert "ci/test" in deliveries(repo)["good"]["waits_for"] and repo.remote_tip() == before
    assert "https://github.com/team/project/pull/1" in repo.lane("status").out

    site.run(good.head)
    site.run(red.head, "FAILURE", summary="test_x broke")
    repo.lane("land", code=3)
    found = deliveries(repo)
    assert found["good"]["landing"]["gate_verified"] and found["red-there"]["state"] == "rewoken"
    assert repo.tip() == repo.remote_tip() == good.merged_as
    assert repo.git("rev-parse", "main^@") == before
    assert (len(site.pulls), red.state) == (2, "OPEN")
    [told] = mail(repo, "worker")
    assert "test_x broke" in told.split("```")[1]
    files = [path for path in repo.world.home.rglob("*") if path.is_file()]
    assert repo.world.home / "gate-variables" in files
    assert not [path for path in files if TOKEN.encode() in path.read_bytes()]


def test_heads_are_updated_where_the_branch_demands_it(site, repo):
    site.strict = True
    tips = [ready(repo, name) for name in "ab"]
    repo.git("push", "-q", "origin", "a", "b")  # As producers often do.
    site.status(tips[1])
    [second] = repo.lane("land", "--no-wait", "--json", code=1).json
    site.status(tips[0])
    repo.lane("land", "--no-wait", code=1)
    site.status(head := site.pulls[0].head)
    [first] = repo.lane("land", "--json").json
    assert first["landing"]["gate_verified"] and second["landing"]["gate_verified"]
    assert repo.git("rev-parse", f"{head}^@").split() == [tips[0], second["landing"]["commit"]]
    assert repo.tip() == repo.remote_tip() and len(repo.gate_runs()) == 3


def test_the_merge_queue_is_joined_left_and_read_back(site, repo):
    site.queue = "squash"
    for name in ("first", "second", "withdrawn", "dropped"):
        site.status(ready(repo, name))
    repo.lane("land", "--no-wait", code=1)
    assert {each["waits_for"] for each in deliveries(repo).values()} == {"the forge's merge queue"}
    repo.lane("cancel", "withdrawn")
    assert [pull.enqueued for pull in site.pulls] == [True, True, False, True]
    site.run(before := repo.tip(), "FAILURE", summary="test_x broke")
    site.remove_from_queue(site.pulls[3], "failed_checks", before)
    site.run_queue()
    repo.lane("land", code=3)
    assert [pull.state for pull in site.pulls] == ["MERGED", "MERGED", "CLOSED", "OPEN"]
    first, second = (deliveries(repo)[name]["landing"] for name in ("first", "second"))
    assert first["gate_verified"] and not second["gate_verified"]
    assert second["tree"] == repo.gate_runs()[-1] and "afterwards: gate passed" in second["gate"]
    [told] = mail(repo, "worker")
    assert "test_x broke" in told.split("```")[1] and not site.pulls[3].enqueued
    assert "Removed from the queue" in told and not mail(repo, "human")


def test_a_sandboxed_member_lands_through_the_merge_queue(site, repo):
    site.queue, crew = "squash", Crew(repo)

    def enqueue(files):
        verdict = {"branch": "api", "tip": crew.commit(files)["tip"]}
        crew.use("submit")
        crew.use("review", "lead", **verdict, verdict="approve")
        site.status(repo.tip("api"))
        for _ in ("push", "enqueue"):
            repo.lane("land", "--no-wait", code=1)
        assert crew.use("show", branch="api")["waitsFor"] == "the forge's merge queue"
        return verdict

    told = crew.use("review", "lead", **enqueue({"a": "1"}), verdict="reject", text="No.")
    assert "may still merge" not in told["next"]
    assert not site.pulls[0].enqueued
    enqueue({"a": "2"})
    site.run_queue()
    repo.lane("land")
    assert crew.use("update")["tip"] == repo.remote_tip()[:12]
