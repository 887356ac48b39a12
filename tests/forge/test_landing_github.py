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
        yield site
        assert not site.bypasses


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
    site.remove_from_queue(site.pulls[3], "failed_checks")
    site.run_queue()
    repo.lane("land", code=3)
    assert [pull.state for pull in site.pulls] == ["MERGED", "MERGED", "CLOSED", "OPEN"]
    first, second = (deliveries(repo)[name]["landing"] for name in ("first", "second"))
    assert first["gate_verified"] and not second["gate_verified"]
    assert second["tree"] == repo.gate_runs()[-1] and "afterwards: gate passed" in second["gate"]
    [told] = mail(repo, "worker")
    assert "Removed from the queue" in told and not mail(repo, "human")
