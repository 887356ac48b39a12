import json
import re

import psutil
import pytest

from tests.board.conftest import agents  # noqa: F401
from tests.board.fakes import answer, crash, edit, hang
from tests.lane.commands import stored
from tests.support import until


@pytest.fixture
def script(repo, agents):  # noqa: F811
    repo.branch("work", {"a.txt": "draft\n"})
    repo.lane("submit", "work", "--as", "ann", "--brief", "Write a.", "--report", "```\nDone.")
    return agents


def auto(repo):
    return repo.lane("review", "work", "--auto", "--json").json[0]


def test_an_improvement_reaches_the_producers_checkout_and_lands(repo, script):
    theirs = repo.world.home / "theirs"
    repo.git("worktree", "add", theirs, "work")
    (theirs / "shared.txt").write_text("uncommitted")
    repo.set_policy(setup=["touch cache"])
    (repo.root / ".git/info/exclude").write_text("cache\n")
    script.script("reviewer", edit({"a.txt": "final\n"}, "Changed: finished it", sh="ls cache"))
    review = auto(repo)["review"]
    assert (review["verdict"], review["tip"]) == ("changed", repo.tip("work"))
    [call] = script.calls()
    assert "Write a." in call.stdin and "````\n```\nDone.\n````" in call.stdin
    assert (theirs / "a.txt").read_text() == "final\n"
    assert repo.git("status", "--porcelain", cwd=theirs) == "M shared.txt"
    assert call.cwd not in repo.git("worktree", "list")
    assert "reviewed by auto-reviewer" in repo.lane("land").out
    assert repo.git("show", "main:a.txt") == "final"


def test_setup_gets_no_credentials_for_a_branch_that_nobody_has_read(repo, script):
    repo.set_policy(setup=["printenv NPM_TOKEN"])
    refusal = repo.refusal("review", "work", "--auto", env={"NPM_TOKEN": "secret"})
    assert refusal["code"] == "setup_failed" and not script.calls()


def test_a_push_by_hand_is_read_and_not_set_up(repo, script):
    repo.set_policy(setup=[f"touch {repo.world.home}/ran"])
    queue = json.loads(stored(repo).read_text())
    queue["deliveries"][0]["by_hand"] = True
    stored(repo).write_text(json.dumps(queue))
    script.script("reviewer", answer("nothing required"))
    assert auto(repo)["review"]["verdict"] == "approve"
    assert "run none of it" in script.calls()[0].stdin and not (repo.world.home / "ran").exists()


def test_only_a_clear_answer_that_fits_the_files_is_a_verdict(repo, script):
    tip = repo.tip("work")
    unclear = [crash(), answer("Looks good"), answer("changed: a"), answer("nothing required, but")]
    unclear.append(edit({"a.txt": "sly"}, "nothing required"))
    script.script("reviewer", *unclear, answer("Nothing required."), answer("reject: no use"))
    for _ in unclear:
        assert repo.refusal("review", "work", "--auto")["code"] == "no_verdict"
    assert "waits for a review" in repo.lane("status").out and repo.tip("work") == tip
    assert repo.refusal("review", "work", "--auto", "--as", "ann")["code"] == "own_review"
    assert auto(repo)["review"]["verdict"] == "approve"
    assert auto(repo)["state"] == "rejected"


@pytest.mark.parametrize("files", [{}, {"a.txt": "final"}])
def test_a_branch_that_moves_during_the_review_gets_no_verdict(repo, script, files):
    later = repo.branch("later", base="work")
    move = f"git update-ref refs/heads/work {later}"
    script.script("reviewer", edit(files, "changed: a" if files else "nothing required", sh=move))
    assert "moved" in repo.refusal("review", "work", "--auto")["error"]
    assert repo.tip("work") == later


@pytest.mark.slow
def test_the_next_review_clears_up_after_a_killed_one(repo, script):
    script.script("reviewer", hang(), answer("nothing required"))
    running = repo.world.start("lane", "review", "work", "--auto", cwd=repo.root)
    orphans = [psutil.Process(pid) for pid in script.hung()]
    assert repo.refusal("review", "work", "--auto")["code"] == "busy"
    running.process.kill()
    running.process.wait()
    assert auto(repo)["review"]["verdict"] == "approve"
    until(lambda: not any(p.is_running() and p.status() != "zombie" for p in orphans))
    assert "\n" not in repo.git("worktree", "list")


@pytest.mark.slow
def test_edits_that_reach_no_branch_are_kept(repo, script):
    script.script("reviewer", edit({"a.txt": "better"}, "reject: too much to mend"))
    [ref] = re.findall(r"kept as (\S+)\.", repo.lane("review", "work", "--auto").err)
    assert repo.git("show", f"{ref}:a.txt") == "better"


@pytest.mark.slow
def test_any_agent_reviews_but_an_unconfined_one_only_if_named(repo, script):
    script.script("reviewer", edit({"a.txt": "final"}, "changed: a"), answer("nothing required"))
    script.install("pi")
    assert repo.refusal("review", "work", "--auto")["code"] == "missing_program"
    assert repo.refusal("review", "work", "--agent", "nobody")["code"] == "usage"
    said = repo.lane("review", "work", "--agent", "pi").err
    assert "Reviewer: Pi" in said and "Confined by: nothing" in said and "kept" not in said
    script.install("claude", "codex", "opencode")
    for agent in ("claude", "codex", "opencode"):
        repo.lane("review", "work", "--agent", agent)
    assert [call.program for call in script.calls()] == ["pi", "claude", "codex", "opencode"]
