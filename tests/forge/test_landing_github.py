"""`land` with pull requests, through the real `gh` and the stand-in for GitHub."""

from contextlib import closing

import pytest

from tests.forge.github import GitHubSite
from tests.lane.commands import deliveries, mail, ready

URL = "https://github.com/team/project.git"


@pytest.fixture
def site(repo):
    repo.git("remote", "set-url", "origin", URL)
    repo.git("config", f"url.{repo.remote}.insteadOf", URL)
    repo.set_policy(publish="pull-request", strategy="squash")
    repo.git("push", "-q", "origin", "main")
    with closing(GitHubSite(repo)) as site:
        site.on_head = site.status
        yield site
        assert not site.bypasses


def test_heads_are_updated_where_the_branch_demands_it(site, repo):
    site.strict, site.on_head = True, None
    tips = [ready(repo, name) for name in "ab"]
    repo.lane("land", "--no-wait", code=1)
    for tip in tips:
        site.status(tip)
    site.on_head = site.status
    landed = repo.lane("land", "--json").json
    assert [each["landing"]["gate_verified"] for each in landed] == [True, True]
    assert site.pulls[0].head == tips[0] and site.pulls[1].head != tips[1]
    assert repo.tip() == repo.remote_tip() and len(repo.gate_runs()) == 3


def test_the_merge_queue_is_joined_left_and_read_back(site, repo):
    site.queue = "squash"
    for name in ("first", "second", "withdrawn", "dropped"):
        ready(repo, name)
    repo.lane("land", "--no-wait", code=1)
    assert {each["waits_for"] for each in deliveries(repo).values()} == {"the forge's merge queue"}
    repo.lane("cancel", "withdrawn")
    assert [pull.enqueued for pull in site.pulls] == [True, True, False, True]
    site.remove_from_queue(site.pulls[3], "failed_checks")
    site.run_queue()
    repo.lane("land", code=3)
    assert [pull.state for pull in site.pulls] == ["MERGED", "MERGED", "CLOSED", "OPEN"]
    first, second = (deliveries(repo)[name]["landing"] for name in ("first", "second"))
    assert first["gate_verified"] and not second["gate_verified"]
    assert second["tree"] == repo.gate_runs()[-1] and "afterwards: gate passed" in second["gate"]
    [told] = mail(repo, "worker")
    assert "Removed from the queue" in told and not mail(repo, "human")
