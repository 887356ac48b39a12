"""`land`, as its users meet it."""

import json
import signal

import psutil
import pytest

from tests.lane.commands import deliveries, land, mail, ready, stored
from tests.support import until


def once(repo, script):
    repo.during_gate(f"rm {repo.world.home}/during-gate\n{script}\n")


def test_a_reviewed_delivery_lands_and_is_pushed(repo):
    repo.deliver("a")
    repo.deliver("unreviewed", approve=False)
    (landed,) = land(repo).values()
    landing = landed["landing"]
    assert repo.tip() == repo.remote_tip() == landing["commit"]
    assert repo.gate_runs() == [repo.git("rev-parse", "main^{tree}")]
    assert landing["acceptance"] == "reviewed by reviewer"
    assert landing["gate_verified"] and landing["published"] and not landing["release_verified"]
    assert repo.git("log", "-1", "--format=%s") == "Merge branch 'a'"
    assert (repo.root / "a").exists() and not repo.git("status", "--porcelain")
    assert "waits for a review" in repo.lane("status").out
    assert any(text.startswith("Landed a on main") for text in mail(repo, None))


def test_what_was_skipped_is_said(repo):
    repo.set_policy(require_reviewer=False, gate=[], remote=None)
    repo.deliver("a", approve=False)
    landing = land(repo)["a"]["landing"]
    assert landing["acceptance"] == "not reviewed (require_reviewer off)"
    assert not landing["gate_verified"] and "skipped" in landing["gate"]
    assert repo.remote_tip() != repo.tip()


@pytest.mark.slow
def test_the_gate_is_skipped_only_while_the_policy_allows_it(repo):
    ready(repo, "bad")
    assert repo.refusal("land", "--gate-mode", "none")["code"] == "gate_required"
    strict = json.dumps(repo.policy)
    repo.set_policy(allow_ungated=True)
    ready(repo, "strict", {"lane-policy.json": strict})
    ready(repo, "later")
    skipped = repo.lane("land", "--gate-mode", "none", "--json", code=1).json
    assert [each["branch"] for each in skipped] == ["bad", "strict"]
    landing = skipped[0]["landing"]
    assert not landing["gate_verified"] and landing["requires_combined_gate"] is False
    for text in (landing["gate"], repo.lane("status").out, " ".join(mail(repo, None))):
        assert "gate skipped (--gate-mode none)" in text
    assert "main itself is red" in deliveries(repo)["later"]["waits_for"]


def test_a_batch_returns_only_its_culprits(repo):
    for name in ("left", "bad", "good", "right"):
        ready(repo, name)
    ready(repo, "bare", message="No trailer")
    ready(repo, "policy", {"lane-policy.json": "{"})
    ended = land(repo, 3)
    assert {name for name in ended if ended[name]["state"] == "landed"} == {"left", "good"}
    assert "left meets right" in ended["right"]["setback"]["evidence"]
    assert "left" in ended["right"]["setback"]["met"]
    assert "Provenance" in ended["bare"]["setback"]["why"]
    assert len(mail(repo, "worker")) == 4 and repo.remote_tip() == repo.tip()


def test_a_conflict_is_rewoken_once_and_then_respun(repo):
    repo.git("branch", "old")
    ready(repo, "first", {"shared.txt": "one\nfirst\ntwo\n"})
    ready(repo, "second", {"shared.txt": "one\nsecond\ntwo\n"})
    assert land(repo, 3)["second"]["state"] == "rewoken"
    assert land(repo) == {}
    (rewake,) = mail(repo, "worker")
    assert repo.tip() in rewake and "landing of first" in rewake
    tip = ready(repo, "second", {"shared.txt": "one\nagain\ntwo\n"}, base="old")
    assert land(repo, 3)["second"]["state"] == "respun"
    assert repo.tip("archive/second") == tip
    (brief,) = mail(repo, "coordinator")
    assert all(part in brief for part in ("+again", "+first", "Build second"))
    assert (repo.root / "shared.txt").read_text() == "one\nfirst\ntwo\n"


def test_a_flake_is_recorded_and_lands(repo):
    ready(repo, "a")
    once(repo, "exit 1")
    assert land(repo)["a"]["landing"]["flaky"]
    assert len(repo.gate_runs()) == 2


def test_a_red_main_blames_nobody_and_its_fix_lands(repo):
    repo.commit({"broken": ""})
    repo.during_gate("[ ! -e broken ] || [ -e fix ] || exit 1")
    ready(repo, "a")
    assert "main itself is red" in repo.refusal("land")["error"]
    assert "main itself is red" in deliveries(repo)["a"]["waits_for"]
    ready(repo, "fix")
    ready(repo, "bad")
    states = {name: each["state"] for name, each in land(repo, 3).items()}
    assert states == {"fix": "landed", "a": "landed", "bad": "rewoken"}


@pytest.mark.parametrize("killed", [False, True])
def test_a_cancel_during_the_gate_holds(repo, killed):
    ready(repo, "a")
    before, home = repo.tip(), repo.world.home
    once(repo, f"touch {home}/gating; until [ -e {home}/go ]; do sleep 0.02; done")
    running = repo.world.start("lane", "land", cwd=repo.root)
    until((home / "gating").exists)
    assert repo.refusal("land")["code"] == "busy"
    repo.lane("cancel", "a")
    if killed:
        running.process.kill()
    (home / "go").touch()
    running.finish(None if killed else 0)
    assert land(repo) == {} and repo.tip() == before


def test_main_moving_during_the_gate_blames_nobody(repo):
    ready(repo, "a")
    direct = repo.branch("direct")
    once(repo, f"git -C {repo.root} merge -q --ff-only {direct}")
    assert land(repo)["a"]["landing"]["base"] == direct
    assert repo.gate_runs()[1:] == [repo.git("rev-parse", "main^{tree}")]


def test_the_remote_moving_during_the_gate_is_merged_and_gated(repo):
    ready(repo, "a")
    theirs = repo.branch("theirs")
    once(repo, f"git -C {repo.root} push -q origin {theirs}:refs/heads/main")
    land(repo)
    assert {"a", "theirs"} <= repo.files() and repo.remote_tip() == repo.tip()
    assert repo.gate_runs()[-1] == repo.git("rev-parse", "main^{tree}")


def test_a_rewound_remote_is_not_overwritten(repo):
    before = repo.tip()
    ready(repo, "a")
    land(repo)
    repo.git("update-ref", "refs/heads/main", before, cwd=repo.remote)
    ready(repo, "b")
    assert "rewound" in repo.refusal("land")["error"]
    assert repo.remote_tip() == before


def test_a_refused_push_is_made_by_the_next_land(repo):
    hook = repo.remote / "hooks/pre-receive"
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    ready(repo, "a")
    assert land(repo, 1)["a"]["waits_for"] == "the push to origin"
    hook.unlink()
    land(repo)
    assert repo.remote_tip() == repo.tip() and len(repo.gate_runs()) == 1


def test_a_policy_change_applies_to_those_behind_it(repo):
    ready(repo, "strict", {"lane-policy.json": json.dumps(repo.policy | {"require_lf": True})})
    ready(repo, "crlf", {"dos.txt": "a\r\n"})
    assert "CRLF" in land(repo, 3)["crlf"]["setback"]["why"]


def test_watch_waits_for_local_work_and_lands_the_rest(repo):
    (repo.root / ".git/info/exclude").write_text("ignored\n")
    local = ["staged", "shared.txt", "untracked", "ignored"]
    for name in [*local, "clash"]:
        (repo.root / name).write_text("mine")
    repo.git("add", "staged")
    running = repo.world.start("lane", "land", "--watch", cwd=repo.root)
    ready(repo, "clash")
    ready(repo, "free")
    until(lambda: "free" in repo.files())
    assert "had to wait" in deliveries(repo)["clash"]["waits_for"]
    assert (repo.root / "clash").read_text() == "mine"
    (repo.root / "clash").unlink()
    until(lambda: "clash" in repo.files() and repo.remote_tip() == repo.tip())
    running.process.send_signal(signal.SIGTERM)
    running.finish(130)
    assert all((repo.root / name).read_text() == "mine" for name in local)
    assert repo.git("diff", "--cached", "--name-only") == "staged"


def test_work_built_on_an_unapproved_delivery_waits_for_it(repo):
    repo.deliver("below", approve=False)
    ready(repo, "above", base="below")
    assert land(repo) == {}
    assert "approval of below" in deliveries(repo)["above"]["waits_for"]
    repo.lane("review", "below", "--as", "reviewer", "--approve")
    assert [each["state"] for each in land(repo).values()] == ["landed", "landed"]


@pytest.mark.faults
def test_watch_serves_eight_concurrent_producers(repo):
    files = dict.fromkeys(("good", "fine", "bad", "unreviewed", "left", "right"))
    files |= {name: {"shared.txt": f"one\n{name}\ntwo\n"} for name in ("this", "that")}
    tips = {name: repo.branch(name, content) for name, content in files.items()}
    watching = repo.world.start("lane", "land", "--watch", cwd=repo.root)
    script = 'parley lane submit "$0" --as "$0" && '
    script += '{ [ "$0" = unreviewed ] || parley lane review "$0" --as reviewer --approve; }'
    for producer in [repo.world.spawn("sh", "-c", script, name, cwd=repo.root) for name in files]:
        producer.finish()
    ended = [watching.process.stdout.readline().decode() for _ in range(7)]
    until(lambda: not json.loads(stored(repo).read_text())["outbox"])
    watching.process.terminate()
    watching.finish(130)
    landed = {row.split()[0] for row in ended if ") landed as " in row}
    assert len(landed) == 4 and {"good", "fine"} <= landed
    assert len(landed & {"left", "right"}) == len(landed & {"this", "that"}) == 1
    assert all(len(mail(repo, name)) == 1 for name in files.keys() - landed - {"unreviewed"})
    assert deliveries(repo)["unreviewed"]["waits_for"] == "a review"
    assert repo.remote_tip() == repo.tip() and {name: repo.tip(name) for name in files} == tips
    for tree in repo.git("log", "-g", "--format=%T", "refs/heads/main").split()[:-1]:
        held = repo.files(tree)
        assert tree in repo.gate_runs() and "bad" not in held and not {"left", "right"} <= held


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_an_interruption_ends_the_gate_and_blames_nobody(repo, how):
    ready(repo, "a")
    pid = repo.world.home / "pid"
    once(repo, f"echo $$ > {pid}.new; mv {pid}.new {pid}; exec sleep 600")
    running = repo.world.start("lane", "land", cwd=repo.root)
    until(pid.exists)
    running.process.send_signal(how)
    running.finish(130)
    assert not psutil.pid_exists(int(pid.read_text()))
    assert deliveries(repo)["a"]["state"] == "queued"


def test_withdrawn_work_does_not_land_beneath_another_delivery(repo):
    ready(repo, "below")
    ready(repo, "above", base="below")
    repo.lane("cancel", "below")
    assert land(repo) == {}
    assert "withdrawn" in deliveries(repo)["above"]["waits_for"]
    repo.lane("submit", "above", "--as", "worker")
    assert land(repo)["above"]["state"] == "landed"


def test_a_producers_worktree_outlives_its_landing(repo):
    tip, place = ready(repo, "a"), repo.world.home / "theirs"
    repo.git("worktree", "add", "-q", place, "a")
    (place / "draft").write_text("mine")
    assert land(repo)["a"]["state"] == "landed"
    assert (place / "draft").read_text() == "mine"
    assert repo.git("rev-parse", "HEAD", cwd=place) == tip


@pytest.mark.parametrize("rejected", [False, True])
@pytest.mark.parametrize("closing", ["submit", "respin"])
def test_unapproved_work_does_not_ride_in_once_its_delivery_is_closed(repo, closing, rejected):
    main = repo.tip()
    repo.deliver("below", approve=False)
    repo.deliver("above", base="below", role="other")
    if rejected:
        repo.lane("review", "below", "--as", "reviewer", "--reject", "Unsafe")
    if closing == "submit":
        repo.deliver("below", {"second-try": ""}, approve=False)
    else:
        repo.lane("respin", "below", "--why", "Start again")
    repo.lane("land")
    assert repo.tip() == main
    assert "builds on below" in repo.lane("status").out


@pytest.mark.slow
def test_a_stack_lands_once_the_new_tip_beneath_it_is_approved(repo):
    repo.deliver("below", approve=False)
    repo.deliver("above", base="below", role="other")
    repo.deliver("below", {"more": ""}, base="below")
    repo.lane("land")
    assert {"below", "more", "above"} <= repo.files()
