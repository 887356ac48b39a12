"""From a push that a real Gitea refuses to pull requests, by the steps that the docs give."""

import pytest

from tests.lane.commands import deliveries, ready
from tests.support import until


@pytest.mark.parametrize("is_requeued", [True, False])
def test_refused_landings_become_pull_requests(host, repo, is_requeued):
    hosted = host(publish="push")
    repo.lane("guard", "install")
    ready(repo, "a")
    refused = repo.lane("land", code=1).err
    assert '"publish": "pull-request"' in refused and "parley lane requeue" in refused
    repo.git("branch", "-D", "a")
    if is_requeued:
        repo.lane("requeue")
        assert repo.tip() == hosted.tip()
    repo.set_policy(publish="pull-request")

    def landed():
        repo.lane("land", "--no-wait", code=None)
        for pull in hosted.pulls("open"):
            hosted.status(pull["number"])
        return deliveries(repo)["a"]["state"] == "landed"

    until(landed, "the pull request to be merged")
    landing = deliveries(repo)["a"]["landing"]
    assert landing["gate_verified"] and landing["acceptance"] == "reviewed by reviewer"
    repo.lane("land")
    assert repo.git("rev-parse", "main^") == hosted.tip() == landing["commit"]

    repo.git("push", "-q", "origin", "main:refs/heads/lane-policy")
    theirs = hosted.merge(hosted.open("lane-policy"))
    repo.lane("land")
    assert repo.tip() == theirs and not repo.git("status", "--porcelain")
