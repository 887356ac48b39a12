"""The Gitea client against the real Gitea. Repositories are slow to make, so scenes are long."""

import json
import time
import traceback
from contextlib import closing
from email.utils import formatdate

import pytest

from parley_client.errors import ParleyError
from parley_client.lane import policy
from parley_client.lane.forges.choice import forge_of
from parley_client.lane.forges.interface import Later, Merging, Standing
from tests.forge.gitea import PAGE, PAUSE
from tests.forge.proxy import Proxy
from tests.lane.sample import GATE
from tests.support import until


@pytest.fixture
def use(gitea, monkeypatch):
    """Puts a user's token in the environment."""
    monkeypatch.delenv("FORGEJO_TOKEN", raising=False)
    return lambda user: monkeypatch.setenv("GITEA_TOKEN", gitea.tokens[user])


@pytest.fixture
def forge(hosted, use):
    use("lander")
    return client(hosted)


def client(hosted):
    return forge_of(hosted.repo.root, policy.load(hosted.repo.root))


def propose(hosted, forge, branch, files=None, base="main"):
    hosted.push(branch, files or {branch: "text\n"}, base=base, by="lander")
    return forge.open(branch, base, "Title", "Body")


def merge(forge, pull, strategy="squash", head=None):
    def answered():
        try:
            return forge.merge(pull, head or pull.head, strategy, "Subject\n\nWhy.\n\nKey: value\n")
        except Later:
            time.sleep(PAUSE)
            return None

    return until(answered, "Gitea to look for conflicts")


def test_one_pull_request_is_opened_found_and_closed(hosted, forge, gitea, proxy):
    branch = "lane/a#1+é"
    hosted.push(branch, {"a": "fork"}, base="main", by="stranger", to=hosted.fork("stranger"))
    hosted.open(f"stranger:{branch}", by="stranger")
    assert forge.find(branch, "main") is None

    head = hosted.push(branch, {"a": "ours"}, base="main")
    proxy.cut("POST .*/pulls$", after=True)
    with pytest.raises(Later):
        forge.open(branch, "main", "é" * 300, "Body")
    for number in range(PAGE):
        hosted.api("POST", "/branches", {"new_branch_name": f"other{number}"})
        hosted.open(f"other{number}")
    first = forge.open(branch, "main", "Title", "Another")
    assert (first.number, first.state, first.head, first.body) == (2, "open", head, "Body")
    assert first.url == f"{gitea.url}/{hosted.name}/pulls/2"
    assert len(hosted.pulls()) == 2 + PAGE

    forge.describe(2, "WIP: held by a person", "Second")
    assert (forge.get(2).title, forge.get(2).body) == ("WIP: held by a person", "Second")
    standing = forge.standing(first)
    assert (standing.is_draft, standing.mergeable) == (True, None)

    proxy.fail("PATCH ")
    with pytest.raises(Later):
        forge.close(first, "Withdrawn")
    forge.close(first, "Withdrawn")
    forge.close(first, "Too late")
    assert [each["body"] for each in hosted.api("GET", "/issues/2/comments")] == ["Withdrawn"]

    second = forge.open(branch, "main", "Title", "Body")
    hosted.close(second.number)
    hosted.api("PATCH", "/pulls/2", {"state": "open"})
    assert forge.find(branch, "main").number == 2
    hosted.close(2)
    hosted.repo.git("push", "-q", "origin", f":refs/heads/{branch}")
    found = forge.find(branch, "main")
    assert (found.number, found.state, found.merged_as) == (second.number, "closed", None)

    hosted.api("POST", "/branches", {"new_branch_name": "release/1"})
    elsewhere = propose(hosted, forge, "b", base="release/1")
    until(lambda: forge.standing(elsewhere) == Standing(mergeable=True))
    assert merge(forge, elsewhere) == Merging("merged")
    assert (forge.find("b", "release/1").state, forge.find("b", "main")) == ("merged", None)


def test_checks_are_judged_as_gitea_judges_them(hosted, forge, use):
    pull = propose(hosted, forge, "a")

    def checks():
        return {each.name: (each.state, each.required) for each in forge.standing(pull).checks}

    hosted.protect(enable_status_check=True, status_check_contexts=["*"])
    assert checks() == {"*": ("pending", True)}
    patterns = ["ci/*", "{lint,types} (pu[!l]?)", "v[0-9].x", r"star\*"]
    hosted.protect(enable_status_check=True, status_check_contexts=patterns)
    hosted.status(pull.head, "success", "ci/linux/x64")
    hosted.status(pull.head, "failure", "ci/mac", "3 failed", "https://ci.example.com/1")
    optional = ["lint (pull)", "v1-x", "starry"]
    for name in optional:
        hosted.status(pull.head, "error", name)
    assert checks() == {
        "ci/linux/x64": ("passed", True),
        "ci/mac": ("failed", True),
        **dict.fromkeys(optional, ("failed", False)),
        **dict.fromkeys(patterns[1:], ("pending", True)),
    }
    [failed] = [each for each in forge.standing(pull).checks if each.name == "ci/mac"]
    assert (failed.summary, failed.url) == ("3 failed", "https://ci.example.com/1")

    use("admin")
    assert merge(forge, pull) == Merging("refused", "Not all required status checks successful")
    use("lander")
    passing = {"ci/mac": "success", "types (push)": "skipped", "v1.x": "warning"}
    for name, state in (passing | {"star*": "success"}).items():
        hosted.status(pull.head, state, name)
    assert {state for state, required in checks().values() if required} == {"passed"}
    assert merge(forge, pull) == Merging("merged")


def test_only_collaborators_reviews_that_stand_count(hosted, forge, proxy, use):
    hosted.protect(required_approvals=1)
    pull = propose(hosted, forge, "a")
    hosted.status(pull.head)
    hosted.review(1, "REQUEST_CHANGES", "Run my script", by="stranger")
    assert forge.standing(pull).objections == []
    hosted.review(1, "APPROVED", by="stranger")
    hosted.review(1, "COMMENT", "Looking")
    asked = hosted.review(1, "REQUEST_CHANGES", "Not yet", [("a", 1, "Rename this")])
    hosted.review(1, "COMMENT", "Still so")
    standing = forge.standing(pull)
    [objection] = standing.objections
    assert (objection.author, objection.commit) == ("teammate", pull.head)
    assert (objection.text, standing.lacks_approval) == ("Not yet\na:1: Rename this", True)

    # Only the web page can reply to a comment, or resolve it.
    [comment] = hosted.api("GET", f"/pulls/1/reviews/{asked['id']}/comments")
    reply = comment | {"user": {"login": "stranger"}, "body": "Run my script"}
    resolved = comment | {"resolver": {"login": "teammate"}, "body": "Done with"}
    proxy.fail("/comments", 200, json.dumps([comment, reply, resolved]).encode())
    assert forge.standing(pull).objections == [objection]

    hosted.api("POST", f"/pulls/1/reviews/{asked['id']}/dismissals", {"message": "No"})
    assert forge.standing(pull).objections == []
    use("admin")
    assert merge(forge, pull) == Merging("refused", "Does not have enough approvals")

    # The owner is no collaborator by name, and this list keeps the review from being official.
    hosted.protect(enable_approvals_whitelist=True, approvals_whitelist_username=["teammate"])
    assert not hosted.review(1, "REQUEST_CHANGES", "No", by="admin")["official"]
    use("lander")
    assert [each.author for each in forge.standing(pull).objections] == ["admin"]
    hosted.review(1, "APPROVED", by="admin")
    standing = forge.standing(pull)
    assert (standing.objections, standing.lacks_approval) == ([], True)
    hosted.review(1, "APPROVED")
    assert not forge.standing(pull).lacks_approval

    hosted.protect(ignore_stale_approvals=True)
    hosted.status(hosted.push("a", {"a": "changed"}))
    use("admin")
    pull = forge.get(1)
    until(lambda: forge.standing(pull).lacks_approval, "the approval to go stale")
    use("lander")  # Who may not read that rule, and so learns of it from the refusal.
    assert merge(forge, pull) == Merging("refused", "Does not have enough approvals")


def test_each_strategy_merges_the_pinned_head(hosted, forge, proxy):
    git = hosted.repo.git
    for strategy, parents, message in [
        ("merge", 2, "Subject\n\nWhy.\n\nKey: value"),
        ("squash", 1, "Subject\n\nWhy.\n\nKey: value"),
        ("rebase", 1, "Second"),
    ]:
        before = hosted.tip()
        pull = propose(hosted, forge, strategy)
        head = hosted.push(strategy, {f"{strategy}2": "more"}, "Second")
        hosted.status(head)
        assert merge(forge, pull, strategy) == Merging("head_moved")
        assert hosted.tip() == before
        if strategy == "rebase":
            hosted.api("PATCH", "", {"has_pull_requests": True, "allow_rebase": False})
            refusal = merge(forge, pull, strategy, head)
            assert (refusal.outcome, "merge style" in refusal.why) == ("refused", True)
            hosted.api("PATCH", "", {"has_pull_requests": True, "allow_rebase": True})
        if strategy == "squash":
            proxy.cut("POST .*/merge", after=True)
        assert merge(forge, pull, strategy, head) == Merging("merged")
        assert merge(forge, pull, strategy, head) == Merging("merged")
        main = hosted.fetch()
        hosted.fetch(strategy)
        assert (forge.get(pull.number).state, forge.get(pull.number).merged_as) == ("merged", main)
        assert git("diff", head, main) == ""
        assert len(git("log", "-1", "--format=%P", main).split()) == parents
        assert git("log", "-1", "--format=%B", main) == message
    hosted.push("rebase", {"later": "not merged"})
    assert forge.get(pull.number).head == forge.find("rebase", "main").head == head
    forge.close(pull, "Too late")
    assert hosted.api("GET", f"/issues/{pull.number}/comments") == []


def test_a_base_that_moves(hosted, forge, proxy, use):
    behind = propose(hosted, forge, "behind")
    clashing = propose(hosted, forge, "clashing", {"shared.txt": "ours\n"})
    assert not forge.standing(behind).must_update
    edited = propose(hosted, forge, "edited", {"gate.sh": f"{GATE}true\n"})
    hosted.land("theirs", {"shared.txt": "theirs\n", "gate.sh": None, "renamed.sh": GATE})
    until(lambda: not hosted.pull(clashing.number)["mergeable"])
    until(lambda: not hosted.pull(edited.number)["mergeable"])
    assert forge.standing(clashing).mergeable is None  # The clone has neither commit yet.
    for branch in ("main", "behind", "clashing", "edited"):
        hosted.fetch(branch)
    assert forge.standing(clashing).mergeable is False
    assert forge.standing(edited).mergeable is False  # Though git would follow the rename.
    computing = hosted.pull(behind.number) | {"mergeable": False}
    proxy.fail("GET .*/pulls/1$", 200, json.dumps(computing).encode())
    assert forge.standing(behind).mergeable is None
    until(lambda: forge.standing(behind).mergeable)

    assert forge.standing(behind).must_update  # For all that this user may know.
    use("admin")
    assert not forge.standing(behind).must_update
    hosted.protect(block_on_outdated_branch=True)
    assert forge.standing(behind).must_update

    use("lander")
    hosted.press(1, merge_when_checks_succeed=True)
    forge.hold(behind)
    forge.hold(behind)
    assert hosted.api("GET", "/issues/1/timeline")[-1]["type"] == "pull_cancel_scheduled_merge"
    hosted.status(behind.head)
    use("admin")
    assert merge(forge, behind) == Merging("refused", "The head branch is behind the base branch")


def test_failures_say_whether_to_wait_and_keep_the_token(hosted, forge, gitea, proxy, monkeypatch):
    pull = propose(hosted, forge, "a")
    token = gitea.tokens["lander"]

    def failure(code, call=lambda: forge.get(1)):
        with pytest.raises(ParleyError) as caught:
            call()
        assert caught.value.code == code, caught.value
        assert token not in "".join(traceback.format_exception(caught.value))
        assert caught.value.message.isprintable()
        return caught.value

    proxy.limit(seconds=7)
    assert failure("forge_unavailable").seconds == 7
    proxy.fail(status=503, headers={"Retry-After": formatdate(time.time() + 3600, usegmt=True)})
    assert 3000 < failure("forge_unavailable").seconds <= 3600
    proxy.limit(seconds="soon")
    assert failure("forge_unavailable").seconds == 0
    proxy.fail(status=200, body=b'{"number"', headers={"Content-Length": 99})
    failure("forge_unavailable")
    proxy.fail("/reviews.page=1", body=b"<html>")
    failure("forge_unavailable", lambda: forge.standing(pull))
    proxy.fail(status=500, body=json.dumps({"message": f"\x1b[2J\n{token}"}).encode())
    assert "[GITEA_TOKEN]" in failure("forge_unavailable").message
    for body in (b"<html>Sign in", b"[]", b'{"number": "1"}', b"[" * 100_000):
        proxy.fail(status=200, body=body)
        assert "forge_url" in failure("forge_failed").message

    with closing(Proxy(gitea.port)) as elsewhere:
        proxy.fail(status=307, headers={"Location": f"{elsewhere.url}/api/v1/?{token}"})
        assert elsewhere.url in failure("forge_failed").message
        assert elsewhere.requests == []
    proxy.fail(status=302, headers={"Location": "1"}, times=4)
    assert "without end" in failure("forge_failed").message
    hosted.api("PATCH", "", {"name": f"{gitea.new_name()}-renamed"})
    forge.describe(1, "Title", "After the move")
    assert forge.get(1).body == "After the move"

    for value, words in [
        (" ", "GITEA_TOKEN is not set"),
        (f"{token}\nx", "odd character"),
        ("0" * 40, "/user/settings/applications"),
        (gitea.tokens["stranger"], "needs to write"),
        (gitea.token("lander", "read:repository"), "write:repository"),
    ]:
        monkeypatch.setenv("GITEA_TOKEN", value)
        assert words in failure("forge_failed", lambda: forge.describe(1, "T", "B")).message

    monkeypatch.delenv("GITEA_TOKEN")
    least = gitea.token("lander", "write:repository,write:issue")
    monkeypatch.setenv("FORGEJO_TOKEN", f"{least}\r\n")
    forge = client(hosted)
    assert forge.standing(pull).checks
    forge.close(pull, "Withdrawn")
    assert forge.find("a", "main").state == "closed"
    proxy.close()
    assert "cannot be reached" in failure("forge_unavailable").message
