"""`land` through the real `gh`, against the stand-in for GitHub."""

from contextlib import closing

import pytest

from tests.forge.github import GitHubSite
from tests.forge.github_api import TOKEN
from tests.lane.commands import deliveries, mail, ready


@pytest.mark.parametrize("queue", [None, "squash"], ids=["directly", "through its queue"])
def test_one_delivery_lands_and_one_that_is_red_on_github_goes_back(repo, queue):
    url = "https://github.com/team/project.git"
    repo.git("remote", "set-url", "origin", url)
    repo.git("config", f"url.{repo.remote}.insteadOf", url)
    repo.set_policy(publish="pull-request", strategy="squash")
    repo.git("push", "-q", "origin", "main")
    repo.during_gate('env >> "$HOME/gate-variables"')
    before = repo.tip()
    with closing(GitHubSite(repo)) as site:
        site.queue = queue
        ready(repo, "good")
        ready(repo, "red-there")
        assert repo.refusal("land", "--no-wait")["code"] == "waiting"
        good, red = site.pulls
        waiting = deliveries(repo)["good"]
        assert "ci/test" in waiting["waits_for"] and repo.remote_tip() == before
        assert "https://github.com/team/project/pull/1" in repo.lane("status").out

        site.run(good.head)
        if queue:
            site.run(red.head)
            assert repo.refusal("land", "--no-wait")["code"] == "waiting"
            assert good.enqueued and red.enqueued and repo.remote_tip() == before
            site.run(before, "FAILURE", summary="test_x broke")
            site.remove_from_queue(red, "failed_checks", before)
            site.run_queue()
        else:
            site.run(red.head, "FAILURE", summary="test_x broke")
        repo.lane("land", code=3)

    found = deliveries(repo)
    assert (found["good"]["state"], found["red-there"]["state"]) == ("landed", "rewoken")
    assert found["good"]["landing"]["gate_verified"]
    assert repo.tip() == repo.remote_tip() == good.merged_as
    assert repo.git("rev-parse", "main^@") == before
    assert (len(site.pulls), red.state, red.enqueued, site.bypasses) == (2, "OPEN", False, [])
    [told] = mail(repo, "worker")
    assert "test_x broke" in told.split("```")[1]
    files = [path for path in repo.world.home.rglob("*") if path.is_file()]
    assert repo.world.home / "gate-variables" in files
    assert not [path for path in files if TOKEN.encode() in path.read_bytes()]
