"""A main that the remote protects, and the way back from landings that cannot be pushed."""

import itertools
import json
import shutil
import signal

import pytest

from parley_client.lane import policy, requeueing
from parley_client.lane.git import moves
from parley_client.lane.landing import _REFUSAL
from parley_client.lane.records import Records
from tests.lane.commands import bury, deliveries, land, mail, ready


def protect(repo):
    hook = repo.remote / "hooks/pre-receive"
    hook.write_text("#!/bin/sh\n! grep -q refs/heads/main\n")
    hook.chmod(0o755)
    return hook


def teammate(repo, files, base="theirs"):
    """A commit that reaches the remote's main by the forge."""
    tip = repo.branch("theirs", files, base=base)
    repo.git("push", "-q", "origin", "theirs")
    repo.git("update-ref", "refs/heads/main", tip, cwd=repo.remote)
    return tip


def requeue(repo):
    return {each["branch"]: each for each in repo.lane("requeue", "--json").json}


@pytest.mark.parametrize(
    ("reason", "is_refusal"),
    [
        ("pre-receive hook declined", True),  # Gitea, GitLab, and any hook.
        ("protected branch hook declined", True),  # GitHub's branch protection.
        ("push declined due to repository rule violations", True),  # GitHub's rulesets.
        ("failed to update ref", False),
        ("unpacker error", False),
    ],
)
def test_only_a_rule_of_the_remote_counts_as_a_refusal(reason, is_refusal):
    said = f"! [remote rejected] 1a2b -> main ({reason}) error: failed to push to 'protected.git'"
    assert bool(_REFUSAL.search(said)) == is_refusal


def test_refused_landings_go_back_with_their_verdicts_and_own_commits_stay(repo):
    hook = protect(repo)
    repo.commit({"before": ""})
    before, tips = repo.tip(), {name: ready(repo, name) for name in ("a", "b")}
    land(repo, 1)
    error = repo.refusal("land")
    assert error["code"] == "remote_failed" and '"publish": "pull-request"' in error["error"]
    assert "parley lane requeue" in repo.lane("status").out
    assert sum("lane requeue" in text for text in mail(repo, None)) == 1
    repo.commit({"after": ""}, "Mine\n\nProvenance: me")
    repo.commit({"a": "an edit of what landed"})
    old = repo.tip()
    repo.git("branch", "-D", "a")
    repo.deliver("b", {"more": ""}, base="b", approve=False)
    (repo.root / "b").write_text("draft")
    assert repo.refusal("requeue")["code"] == "checkout_blocked" and repo.tip() == old
    repo.git("checkout", "--", "b")
    (repo.root / "shared.txt").write_text("draft")

    taken = requeue(repo)
    assert {name: each["tip"] for name, each in taken.items()} == {"a": tips["a"], "b-2": tips["b"]}
    assert all(each["review"] and each["waits_for"] == "the lane" for each in taken.values())
    assert repo.git("log", "--format=%s", f"{before}..main") == "Mine"
    assert repo.tip("archive/main") == old
    assert repo.git("status", "--porcelain") == "M shared.txt" and not (repo.root / "a").exists()
    assert requeue(repo) == {}
    repo.branch("a", {"unrelated": ""})
    assert "back in the queue" in repo.refusal("submit", "a", "--as", "worker")["error"]
    hook.unlink()
    assert land(repo).keys() == {"a", "b-2"} and repo.remote_tip() == repo.tip()


@pytest.mark.parametrize("strategy", ["merge", pytest.param("squash", marks=pytest.mark.slow)])
def test_a_teammates_squash_of_refused_work_does_not_stop_the_lane(repo, strategy):
    repo.set_policy(strategy=strategy)
    repo.git("push", "-q", "origin", "main")
    repo.git("branch", "theirs")
    repo.commit({"own": "first\n"})
    repo.git("switch", "-q", "--detach")
    protect(repo)
    ready(repo, "a", {"shared.txt": "one\nours\ntwo\n"})
    land(repo, 1)
    teammate(repo, {"shared.txt": "one\nours\ntwo\n", "own": "first\n"})
    theirs = teammate(repo, {"shared.txt": "one\nours, improved\ntwo\n", "own": "second\n"})
    assert land(repo)["a"]["landing"]["published"] and repo.tip() == theirs


@pytest.mark.slow
def test_a_conflict_with_the_remote_goes_to_the_producer_after_a_requeue(repo):
    repo.git("branch", "theirs")
    hook = repo.root / ".git/hooks/pre-push"
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    ready(repo, "a", {"shared.txt": "ours\n"})
    land(repo, 1)
    assert "pull-request" not in repo.refusal("land")["error"]
    hook.unlink()
    theirs = teammate(repo, {"shared.txt": "theirs\n"})
    assert "parley lane requeue" in repo.refusal("land")["error"]
    requeue(repo)
    assert land(repo, 3)["a"]["state"] == "rewoken" and repo.tip() == theirs


@pytest.mark.slow
def test_a_linear_history_takes_the_remote_in_without_a_merge(repo):
    repo.git("branch", "theirs")
    repo.set_policy(strategy="rebase")
    ready(repo, "a")
    theirs = repo.branch("theirs", base="theirs")
    push = f"git -C {repo.root} push -q origin {theirs}:refs/heads/main"
    repo.during_gate(f"rm {repo.world.home}/during-gate\n{push}\n")
    land(repo)
    assert {"a", "theirs"} <= repo.files() and repo.remote_tip() == repo.tip()
    assert not repo.git("rev-list", "--merges", "main")
    assert policy.load(repo.root).strategy == "rebase"
    assert repo.gate_runs()[-1] == repo.git("rev-parse", "main^{tree}")


@pytest.mark.slow
def test_a_landing_that_was_reset_away_is_not_called_pushed(repo):
    hook, start = protect(repo), repo.tip()
    ready(repo, "a")
    land(repo, 1)
    repo.git("update-ref", "-d", "refs/heads/main", cwd=repo.remote)
    assert "has no main" in repo.refusal("requeue")["error"] and "a" in repo.files()
    repo.git("update-ref", "refs/heads/main", start, cwd=repo.remote)
    repo.git("reset", "-q", "--hard", start)
    hook.unlink()
    ready(repo, "b")
    assert land(repo).keys() == {"b"}
    bury(repo)
    assert "parley lane requeue" in deliveries(repo)["a"]["waits_for"]
    assert requeue(repo).keys() == {"a"} == land(repo).keys()
    assert {"a", "b"} <= repo.files(repo.remote_tip())


@pytest.mark.slow
def test_a_switch_to_pull_requests_survives_and_main_follows_once_the_remote_has_it(repo):
    repo.git("branch", "theirs")
    protect(repo)
    switch = {"lane-policy.json": json.dumps(repo.policy | {"publish": "pull-request"})}
    ready(repo, "switch", switch)
    land(repo, 1)
    assert requeue(repo).keys() == {"switch"}
    rules, records = policy.load(repo.root), Records(repo.root)
    assert rules.publish == "pull-request"
    theirs = teammate(repo, {"other": ""})
    requeueing.follow(records, rules, theirs)
    assert repo.git("rev-parse", "main^") == theirs and policy.load(repo.root) == rules
    theirs = teammate(repo, switch)
    assert requeueing.follow(records, rules, theirs).archive is None and repo.tip() == theirs
    assert not repo.git("status", "--porcelain")


class Killed(BaseException):
    pass


@pytest.mark.slow
@pytest.mark.parametrize("has_moved", [False, True])
def test_a_killed_requeue_is_whole_or_undone(repo, monkeypatch, has_moved):
    protect(repo)
    start = repo.tip()
    ready(repo, "a")
    land(repo, 1)
    swap = moves._swap

    def die(*arguments):
        if has_moved:
            swap(*arguments)
        patch.setattr(moves, "_tidy_up", lambda *_, **__: None)
        patch.setattr(requeueing, "resolve_landings", lambda *_: None)
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(moves, "_swap", die)
        requeueing.requeue(Records(repo.root), policy.load(repo.root))
    assert not (repo.root / "a").exists()
    moves.recover(repo.root, Records(repo.root).directory)
    assert (repo.root / "a").exists() != has_moved and not repo.git("status", "--porcelain")
    assert requeue(repo).keys() == {"a"} and repo.tip() == start
    assert deliveries(repo)["a"]["waits_for"] == "the lane"


@pytest.mark.faults
def test_requeue_is_killed_before_each_run_of_git(repo, world):
    protect(repo)
    start, tip = repo.tip(), ready(repo, "a")
    land(repo, 1)
    repo.git("branch", "-D", "a")
    repo.commit({"own": ""})
    shim, count = world.home / "shim/git", world.home / "count"
    shim.parent.mkdir()
    shim.write_text(
        f"#!/bin/sh\nleft=$(cat {count}); echo $((left - 1)) > {count}\n"
        f'[ "$left" != 0 ] || {{ kill -9 $PPID; exit 1; }}\nexec {shutil.which("git")} "$@"\n'
    )
    shim.chmod(0o755)
    env = {"PATH": f"{shim.parent}:{world.env['PATH']}"}
    for runs in itertools.count():
        count.write_text(str(runs))
        code = world.start("lane", "requeue", cwd=repo.root, env=env).finish(None).code
        if code != -signal.SIGKILL:
            break
        assert "own" in repo.files()
    assert code == 0 and runs > 20
    found = deliveries(repo)["a"]
    assert (found["tip"], found["waits_for"]) == (tip, "the lane")
    assert repo.git("rev-parse", "main^") == start and not repo.git("status", "--porcelain")
    assert sum("back in the queue" in text for text in mail(repo, None)) == 1
