"""Work outlives its branch, which a harness deletes along with a finished worktree."""

import json

import pytest

from tests.lane.commands import deliveries, land, mail, ready, stored


def kept(repo):
    return set(repo.git("for-each-ref", "--format=%(objectname)", "refs/parley/submitted").split())


def delete(repo, *names):
    repo.git("branch", "-D", *names)
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.git("gc", "-q", "--prune=now")


def test_deleted_branches_are_reviewed_land_and_come_back(repo):
    ready(repo, "approved")
    repo.deliver("unread", approve=False)
    bad = ready(repo, "bad")
    delete(repo, "approved", "unread", "bad")
    repo.lane("review", "unread", "--as", "reviewer", "--approve")
    states = {name: each["state"] for name, each in land(repo, 3).items()}
    assert states == {"approved": "landed", "unread": "landed", "bad": "rewoken"}
    assert kept(repo) == {bad}
    command = f"git branch bad {bad}"
    assert command in mail(repo, "worker")[0] and command in repo.lane("status").out
    repo.git(*command.split()[1:])
    repo.deliver("bad", {"mended": ""})
    assert kept(repo) == {repo.tip("bad")}


@pytest.mark.slow
def test_a_ref_goes_only_once_something_else_has_the_work(repo):
    homeless, _ = ready(repo, "homeless"), ready(repo, "housed")
    delete(repo, "homeless")
    for name in ("homeless", "housed"):
        repo.lane("cancel", name)
    assert kept(repo) == {homeless}


@pytest.mark.slow
def test_a_delivery_from_before_refs_were_kept_gets_one(repo):
    tip, _ = ready(repo, "a"), ready(repo, "lost")
    queue = json.loads(stored(repo).read_text())
    for each in queue["deliveries"]:
        repo.git("update-ref", "-d", each.pop("kept"))
    stored(repo).write_text(json.dumps(queue))
    delete(repo, "lost")
    repo.git("branch", "-D", "a")
    waits = {name: each["waits_for"] for name, each in deliveries(repo).items()}
    assert waits == {"a": "the lane", "lost": "a new submission, since the branch is gone"}
    repo.deliver("other", approve=False)
    assert tip in kept(repo)
    assert land(repo).keys() == {"a"}
