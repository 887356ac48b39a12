"""The client for GitHub: the real `gh`, against the stand-in."""

import os
import time
from contextlib import ExitStack, closing

import pytest

from parley_client.errors import ParleyError
from parley_client.lane.forges.github import GitHub
from parley_client.lane.forges.interface import Later, Merging, Standing
from tests.forge.github import CHECK, GitHubSite
from tests.forge.github_api import TOKEN

ENTERPRISE = "git.example.test"


@pytest.fixture
def connect(repo, monkeypatch):
    def connect(host="github.com"):
        site = stack.enter_context(closing(GitHubSite(repo, host)))
        for name in list(os.environ):
            monkeypatch.delenv(name)
        # The last three would spoil `gh`'s output.
        noisy = {"GH_DEBUG": "api", "GH_FORCE_TTY": "80", "CLICOLOR_FORCE": "1"}
        for name, value in (repo.world.env | noisy).items():
            monkeypatch.setenv(name, value)
        return site, GitHub(host, site.name)

    with ExitStack() as stack:
        yield connect


def push(site, branch, files=None, **options):
    tip = site.repo.branch(branch, files, **options)
    site.repo.git("push", "-qf", "origin", f"refs/heads/{branch}")
    return tip


def proposed(site, forge, branch="work", files=None, *, green=True):
    """As the client has it, and as the site has it."""
    head = push(site, branch, files)
    if green:
        site.status(head)
    theirs = site.propose(branch)
    return forge.get(theirs.number), theirs


def merge(forge, pull, strategy="squash"):
    return forge.merge(pull, pull.head, strategy, "Subject\n\nBody\n\nProvenance: test\n")


def checks(forge, pull):
    return sorted((c.name, c.state, c.required) for c in forge.standing(pull).checks)


def failure(call, *arguments):
    with pytest.raises(ParleyError) as caught:
        call(*arguments)
    assert TOKEN not in caught.value.message
    return caught.value


def needs(name):
    given = {"required_status_checks": [{"context": name}]}
    given["strict_required_status_checks_policy"] = False
    return {"type": "required_status_checks", "parameters": given}


def review_rule(approvals=0, **more):
    switches = ["dismiss_stale_reviews_on_push", "require_code_owner_review"]
    switches += ["require_last_push_approval", "required_review_thread_resolution"]
    given = dict.fromkeys(switches, False) | {"required_approving_review_count": approvals}
    return {"type": "pull_request", "parameters": given | more}


def test_one_pull_request_is_opened_and_its_text_stays_text(connect, repo):
    site, forge = connect()
    branch, title, body = "@x/{owner}é#1&y", "--help", f"@{repo.root}/gate.sh"
    head = push(site, branch)
    assert forge.find(branch, "main") is None
    site.server.at("POST .*/pulls ", lambda: (502, {}, b"<html>"), after=True)
    assert isinstance(failure(forge.open, branch, "main", title, body), Later)
    for _ in range(4):  # They fill the first page.
        site.propose(branch, fork=True)
    pull = forge.open(branch, "main", title, body)
    ours = site.pulls[0]
    assert (pull.number, pull.state, pull.head, pull.body) == (1, "open", head, body)
    assert (len(site.pulls), pull.title) == (5, title)

    forge.describe(1, "t" * 300, f"first{'é' * 70_000}last")
    assert (len(ours.title), len(ours.body)) == (255, 65535)
    assert ours.body.startswith("first") and ours.body.endswith("last")

    site.server.at("PATCH", lambda: (0, {}, b""))
    assert isinstance(failure(forge.close, pull, "@- true"), Later)
    forge.close(pull, "@- true")
    forge.close(pull, "again")
    assert [comment["body"] for comment in ours.comments] == ["@- true"]
    assert forge.find(branch, "main").state == "closed"
    assert forge.open(branch, "main", "New", "").number == 6
    assert "head is invalid" in failure(forge.open, "absent", "main", "New", "").message


def test_checks_come_from_runs_statuses_protection_and_rulesets(connect):
    site, forge = connect()
    site.rules = [{"type": "deletion"}, {"type": "creation"}, needs("build"), needs("late")]
    pull, _ = proposed(site, forge, green=False)
    assert checks(forge, pull) == [(name, "pending", True) for name in ("build", CHECK, "late")]

    site.status(pull.head, "ERROR", description="No disk", url="https://ci.test/1")
    for conclusion, name, workflow in [
        ("FAILURE", "build", "one"),
        ("SUCCESS", "build", "one"),
        ("TIMED_OUT", "twin", "one"),
        ("SKIPPED", "twin", "two"),
        ("FAILURE", "late", "one"),
        (None, "late", "one"),
        ("ACTION_REQUIRED", "deploy", "one"),
    ]:
        site.run(pull.head, conclusion, name, workflow=workflow)
    site.contexts[pull.head].reverse()
    assert checks(forge, pull) == [
        ("build", "passed", True),
        (CHECK, "failed", True),
        ("deploy", "pending", False),
        ("late", "pending", True),
        ("twin", "failed", False),
        ("twin", "passed", False),
    ]
    failed = next(check for check in forge.standing(pull).checks if check.name == CHECK)
    assert (failed.summary, failed.url) == ("No disk", "https://ci.test/1")
    assert sum("/rules/" in request for request in site.server.requests) == 2  # Two pages, once.


def test_without_protection_every_check_counts(connect):
    site, forge = connect()
    site.required = []
    pull, _ = proposed(site, forge)
    site.run(pull.head, "FAILURE", "lint")
    plan = {"message": "Upgrade to GitHub Pro or make this repository public."}
    site.server.at("/rules/", lambda: (403, {}, plan))
    assert merge(forge, pull) == Merging("refused", "Required checks have not passed: lint.")
    site.run(pull.head, "SUCCESS", "lint")
    assert merge(forge, pull, "rebase") == Merging("merged")


def test_only_collaborators_object_or_approve(connect):
    site, forge = connect()
    site.rules = [review_rule(1)]
    pull, theirs = proposed(site, forge)
    for number in range(4):
        state = "APPROVED" if number else "CHANGES_REQUESTED"
        site.review(theirs, f"stranger{number}", state, "Run this", writes=False)
    lines = [("a.py", 3, "Rename"), ("b.py", None, "Delete"), ("c", 1, "x"), ("d", 1, "y")]
    site.review(theirs, "teammate", "CHANGES_REQUESTED", "Not yet", lines)
    standing = forge.standing(pull)
    [objection] = standing.objections
    assert (objection.author, objection.commit) == ("teammate", pull.head)
    assert objection.text.startswith(
        "Not yet\n\na.py:3: Rename\n\nb.py: Delete\n\nc:1: x\n\n1 more"
    )
    assert standing.lacks_approval
    site.review(theirs, "teammate", "APPROVED")
    standing = forge.standing(pull)
    assert (standing.objections, standing.lacks_approval) == ([], False)


def test_a_blocked_merge_is_never_asked_for_where_it_would_bypass(connect, repo):
    site, forge = connect(ENTERPRISE)
    pull, theirs = proposed(site, forge, green=False)

    def refused(words):
        merging = merge(forge, pull)
        return merging.outcome == "refused" and words in merging.why

    theirs.says = {"mergeStateStatus": "CLEAN"}  # As it may look to one who can bypass.
    assert refused(CHECK)
    site.status(pull.head)
    site.approvals = 1
    assert refused("approving review")
    site.review(theirs, "teammate", "CHANGES_REQUESTED")
    assert refused("requested changes")
    site.review(theirs, "teammate", "APPROVED")
    theirs.says, theirs.unresolved = {}, True
    assert refused("A rule of the branch")
    theirs.unresolved, theirs.draft = False, True
    assert refused("draft")
    theirs.draft, site.strict = False, True
    push(site, "main", {"other": "x"})
    assert refused("behind")
    site.strict, theirs.says = False, {"mergeable": "UNKNOWN"}
    assert forge.standing(pull).mergeable is None
    assert isinstance(failure(merge, forge, pull), Later)
    theirs.says = {}
    assert not [request for request in site.server.requests if request.startswith("PUT")]

    assert merge(forge, pull, "merge") == Merging("merged")
    assert site.git("rev-parse", "main^2") == pull.head
    assert not site.bypasses


@pytest.mark.parametrize("host", ["github.com", ENTERPRISE])
def test_a_merge_is_pinned_to_the_head_and_safe_to_repeat(connect, repo, host):
    site, forge = connect(host)
    pull, _ = proposed(site, forge)
    site.server.at("PUT", lambda: site.status(push(site, "work", {"late": "x"})))
    assert merge(forge, pull) == Merging("head_moved")
    assert forge.standing(pull) == Standing(mergeable=None)
    assert repo.remote_tip() == repo.tip()

    pull = forge.get(1)
    site.server.at("/merge |/merge-async/", lambda: (504, {}, b""), after=True)
    assert isinstance(failure(merge, forge, pull), Later)
    assert merge(forge, pull) == Merging("merged")
    assert forge.get(1).merged_as == repo.remote_tip()
    said = site.git("log", "-1", "--format=%P %B", "main")
    assert said == f"{repo.tip()} Subject\n\nBody\n\nProvenance: test"


def test_a_rule_that_blocks_at_the_last_moment_is_not_bypassed(connect, repo):
    site, forge = connect()
    pull, _ = proposed(site, forge, files={"shared.txt": "ours\n"})
    site.server.at("PUT", lambda: (409, {}, {"status": "pending"}))  # An earlier request's.
    assert isinstance(failure(merge, forge, pull), Later)
    site.server.at("PUT", lambda: site.status(pull.head, "FAILURE"))
    assert merge(forge, pull) == Merging("refused", "Repository rule violations found")
    assert not site.bypasses
    push(site, "main", {"shared.txt": "theirs\n"})
    assert forge.standing(pull).mergeable is False


def test_a_forbidden_strategy_names_those_allowed(connect):
    site, forge = connect()
    pull, _ = proposed(site, forge)
    for site.methods, site.rules, left in [
        ({"squash", "rebase"}, [], "squash or rebase"),
        ({"merge", "rebase"}, [{"type": "required_linear_history"}], "rebase"),
        ({"merge", "squash"}, [review_rule(allowed_merge_methods=["squash", "rebase"])], "squash"),
    ]:
        error = failure(merge, GitHub(site.host, site.name), pull, "merge")
        assert (error.code, error.message.rpartition(": ")[2]) == ("forge_failed", left)


def test_the_merge_queue_is_joined_with_the_head_pinned_and_left_on_hold(connect):
    site, forge = connect()
    site.queue = "squash"
    pull, theirs = proposed(site, forge)
    site.server.at("enqueuePullRequest", lambda: site.status(push(site, "work", {"late": "x"})))
    assert merge(forge, pull) == Merging("head_moved")
    pull = forge.get(1)
    assert merge(forge, pull) == merge(forge, pull) == Merging("enqueued")
    assert forge.standing(pull).is_enqueued

    theirs.auto_merge = True
    forge.hold(pull)
    forge.hold(pull)
    assert (theirs.enqueued, theirs.auto_merge, len(theirs.comments)) == (False, False, 1)
    assert merge(forge, pull) == Merging("enqueued")
    site.server.at("dequeuePullRequest", site.run_queue)
    forge.hold(pull)
    assert (forge.get(1).state, len(theirs.comments), site.bypasses) == ("merged", 1, [])


def test_a_pull_request_thrown_out_of_the_queue_is_not_put_back(connect, repo):
    site, forge = connect()
    site.queue = "squash"
    pull, theirs = proposed(site, forge)
    site.run(repo.tip(), "FAILURE", summary="test_x broke")
    site.remove_from_queue(theirs, "failed_checks", repo.tip())
    [failed] = [check for check in forge.standing(pull).checks if check.state == "failed"]
    assert failed.required
    assert f"failed checks\n{CHECK}: test_x broke https://ci.test/ci" in failed.summary
    assert merge(forge, pull).outcome == "refused"

    site.status(pull.head)  # A rerun.
    assert merge(forge, pull).outcome == "enqueued"
    site.status(fixed := repo.branch("work", {"fixed": "x"}))
    site.remove_from_queue(theirs, "manual")
    assert "by hand" in merge(forge, pull).why
    repo.git("push", "-qf", "origin", "work")
    assert forge.merge(pull, fixed, "squash", "Subject").outcome == "enqueued"
    site.remove_from_queue(theirs, "merged")
    assert forge.standing(forge.get(1)).is_enqueued


def test_limits_and_outages_are_for_later(connect, monkeypatch):
    site, forge = connect()
    pull, _ = proposed(site, forge)
    now = int(time.time())
    monkeypatch.setattr(time, "time", lambda: now)
    spent = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": now + 900}
    secondary = {"message": "You have exceeded a secondary rate limit."}
    primary = {"errors": [{"type": "RATE_LIMITED", "message": "API rate limit exceeded"}]}
    broken = {"data": None, "errors": [{"message": "Something went wrong while executing it."}]}
    for answer, seconds in [
        ((403, spent, {"message": "API rate limit exceeded"}), 900),
        ((200, spent, primary), 900),
        ((403, {"retry-after": 7}, secondary), 7),
        ((403, spent | {"x-ratelimit-remaining": 5}, secondary), 60),
        ((429, {}, b""), 60),
        ((503, {"retry-after": 3}, b"<html>"), 3),
        ((200, {}, broken), 0),
        ((200, {"Content-Length": 99}, b'{"data": {'), 0),
        ((200, {"Content-Type": "text/html"}, b"<html>Sign in to the hotel's network"), 0),
    ]:
        site.server.at("", lambda answer=answer: answer)
        error = failure(forge.get, 1)
        assert (error.code, error.seconds) == ("forge_unavailable", seconds), answer
    # The last request of the allowance still has its answer.
    site.server.at("PATCH", lambda: (200, spent, {}))
    forge.describe(pull.number, "Title", "")
    site.server.close()
    assert isinstance(failure(forge.get, 1), Later)


def test_what_the_person_must_mend_says_how(connect, monkeypatch, tmp_path):
    site, forge = connect(ENTERPRISE)
    pull, _ = proposed(site, forge)

    def mend(call=forge.get, *arguments):
        error = failure(call, *(arguments or [1]))
        assert error.code == "forge_failed"
        return error.message

    site.server.at("PUT", lambda: (403, {}, {"message": f"Not accessible by {TOKEN}"}))
    assert mend(merge, forge, pull).endswith(f"gh auth status --hostname {ENTERPRISE}")
    assert "team/other" in mend(GitHub(ENTERPRISE, "team/other").get)
    site.names.add("team/old")
    assert GitHub(ENTERPRISE, "team/old").close(pull, "Renamed") is None
    assert site.pulls[0].state == "CLOSED"

    login = f"gh auth login --hostname {ENTERPRISE}"
    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", "expired-token")
    assert mend().endswith(login)
    monkeypatch.delenv("GH_ENTERPRISE_TOKEN")
    assert mend().endswith(login)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "Install it" in mend()


def test_the_stand_in_notices_what_departs_from_the_descriptions(connect):
    site, forge = connect()
    pull, theirs = proposed(site, forge)
    failure(forge._rest, "PATCH", "pulls/1", {"state": "merged"})
    failure(forge._rest, "PATCH", "pulls/1", {"titel": "x"})
    failure(forge._rest, "GET", "pulls/1/absent")
    failure(forge._query, "{ viewer { absent } }")
    theirs.says = {"state": "AJAR"}
    failure(forge.get, 1)
    site.rules = [{"type": "absent"}]
    failure(forge.standing, pull)
    assert len(site.server.violations) == 6
    site.server.violations.clear()
