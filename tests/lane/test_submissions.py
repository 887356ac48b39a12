"""`submit`, `review`, `cancel` and `respin`."""

import shlex
import shutil

import pytest

from tests.lane.commands import deliveries, land, mail, stored


def test_a_verdict_is_on_the_exact_tip(repo):
    repo.deliver("a")
    tip = repo.branch("a", {"more": ""}, base="a")
    assert land(repo) == {}
    assert repo.refusal("review", "a", "--as", "r", "--approve")["code"] == "tip_moved"
    assert repo.refusal("review", "a", "--as", "worker", "--changed", "x")["code"] == "own_review"
    repo.lane("review", "a", "--as", "r", "--changed", "Added more")
    landed = land(repo)["a"]
    assert (landed["tip"], landed["landing"]["acceptance"]) == (tip, "reviewed by r")
    assert repo.refusal("cancel", "a")["code"] == "wrong_state"


def test_a_reviewer_is_shown_only_what_is_new_in_work_that_comes_again(repo):
    repo.deliver("a", {"first": "seen before\n"}, approve=False)
    repo.lane("review", "a", "--as", "r", "--reject", "No tests")
    repo.commit({"theirs": "from main\n"})
    repo.git("switch", "-q", "a")
    repo.git("merge", "-q", "--no-edit", "main")
    repo.commit({"test": "the mending\n"})
    repo.git("switch", "-q", "main")
    repo.lane("submit", "a", "--as", "worker")
    command = mail(repo, None)[-1].partition("new since then: git ")[2]
    shown = repo.git(*shlex.split(command))
    assert "+the mending" in shown and "seen before" not in shown and "from main" not in shown


def test_a_rejection_holds_even_where_no_review_is_required(repo):
    repo.set_policy(require_reviewer=False)
    repo.deliver("a", approve=False)
    repo.lane("review", "a", "--as", "r", "--reject", "No \x1b[2J tests")
    assert "tests" in mail(repo, "worker")[0] and "\x1b" not in repo.lane("status").out
    assert repo.refusal("submit", "a", "--as", "worker")["code"] == "rejected"
    assert land(repo) == {}


def test_each_respin_keeps_its_tip(repo):
    for archive in ("archive/a", "archive/a-2"):
        tip = repo.deliver("a", {"file": archive}, approve=False)
        repo.lane("respin", "a", "--why", "Wrong premise")
        assert deliveries(repo)["a"]["setback"]["archive"] == archive
        assert repo.tip(archive) == tip
    assert all("Wrong premise" in brief for brief in mail(repo, "coordinator"))


def test_bad_input_is_refused_by_name(repo):
    repo.git("branch", "empty")
    repo.git("tag", "tagged", repo.branch("a"))
    for code, arguments in [
        ("no_branch", ["submit", "tagged", "--as", "w"]),
        ("nothing_to_land", ["submit", "empty", "--as", "w"]),
        ("usage", ["submit", "a"]),
        ("usage", ["submit", "a", "--as", "w", "--brief", "x" * 70_000]),
        ("usage", ["review", "a", "--as", "r", "--approve", "--reject", "x"]),
        ("no_delivery", ["cancel", "a"]),
    ]:
        assert repo.refusal(*arguments)["code"] == code
    assert deliveries(repo) == {}


def test_a_refusal_names_the_flag_that_mends_it(repo):
    repo.deliver("a", approve=False)
    for arguments, advice in [
        (["review", "a", "--as", "r", "--reject", " "], "--reject TEXT"),
        (["review", "a", "--as", "r", "--changed", "x"], "use --approve"),
        (["review", "a", "--auto"], "to choose with --agent"),
        (["respin", "a", "--why", ""], "--why TEXT"),
    ]:
        assert advice in repo.refusal(*arguments, env={"PATH": only_git(repo)})["error"]
    repo.branch("a", {"more": ""}, base="a")
    assert "Use --changed" in repo.refusal("review", "a", "--as", "r", "--approve")["error"]


def only_git(repo):
    directory = repo.world.home / "bin"
    if not directory.exists():
        directory.mkdir()
        (directory / "git").symlink_to(shutil.which("git"))
    return directory


def test_an_announcement_outlives_a_channel_that_fails(repo):
    repo.branch("a")
    (repo.world.home / "file").touch()
    broken = {"PARLEY_HOME": repo.world.home / "file"}
    assert "channel_behind" in repo.lane("submit", "a", "--as", "w", "--json", env=broken).notes
    repo.lane("submit", "a", "--as", "w")
    assert len(mail(repo, None)) == 1


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bwrap")
def test_a_read_only_git_directory_is_named(repo):
    repo.branch("a")
    git = repo.root / ".git"
    sandbox = ("bwrap", "--dev-bind", "/", "/", "--ro-bind", git, git, "parley", "lane")
    refused = repo.world.spawn(*sandbox, "submit", "a", "--as", "w", cwd=repo.root).finish(1)
    assert "read-only" in refused.err and "sandbox" in refused.err
    assert "No deliveries" in repo.world.spawn(*sandbox, "status", cwd=repo.root).finish().out
    assert not stored(repo).parent.exists()


def test_review_takes_one_way_of_judging_and_a_model_only_with_auto(repo):
    repo.deliver("work", approve=False)
    for flags, named in [
        ((), "and --auto"),
        (("--auto", "--approve"), "and --auto"),
        (("--approve", "--model", "any"), "--model"),
    ]:
        assert named in repo.refusal("review", "work", "--as", "reviewer", *flags)["error"]
    assert "waits for a review" in repo.lane("status").out
