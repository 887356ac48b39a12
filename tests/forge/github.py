"""A stand-in for one repository on GitHub, over a real bare one. Its user is an administrator.

The shapes of its answers are checked. Its behaviour is our reading of GitHub's documentation.
"""

import itertools
import os
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from tests.forge.github_api import TOKEN, No, Server, connection
from tests.forge.install import GH

CHECK = "ci/test"


class GitHubSite:
    """Stands for `repo`'s remote, and points the `gh` of `repo`'s world at itself."""

    def __init__(self, repo, host="github.com"):
        self.repo, self.host, self.name = repo, host, "team/project"
        self.names = {self.name}
        self.pulls, self.contexts, self.bypasses = [], {}, []
        # Main's classic protection, and the rules of its rulesets.
        self.required, self.approvals, self.strict, self.rules = [CHECK], 0, False, []
        self.methods = {"merge", "squash", "rebase"}
        self.queue = None
        """The method of the merge queue, if there is one."""
        self._ticks = itertools.count(1)
        world = repo.world
        self.server = Server(world.runtime / "github", self)
        config = world.home / "gh"
        config.mkdir()
        settings = f'version: "1"\nhttp_unix_socket: {self.server.server_address}\n'
        (config / "config.yml").write_text(settings)
        world.env |= {"GH_CONFIG_DIR": str(config), "GH_TELEMETRY": "false"}
        world.env["GH_TOKEN" if host == "github.com" else "GH_ENTERPRISE_TOKEN"] = TOKEN
        world.env["PATH"] = f"{GH.parent}{os.pathsep}{world.env['PATH']}"

    def close(self):
        self.server.close()
        assert not self.server.violations, "\n".join(self.server.violations)

    # What people and CI do.

    def propose(self, branch, base="main", title="By hand", body="", *, fork=False):
        pull = SimpleNamespace(branch=branch, base=base, title=title, body=body, fork=fork)
        vars(pull).update(number=len(self.pulls) + 1, state="OPEN", head=None, merged_as=None)
        vars(pull).update(reviews={}, comments=[], events=[], enqueued=False, auto_merge=False)
        # `says` replaces GraphQL's fields, and `unresolved` blocks for a reason that none shows.
        vars(pull).update(draft=False, unresolved=False, says={})
        self.pulls.append(pull)
        return self._current(pull.number)

    def status(self, commit, state="SUCCESS", name=CHECK, description=None, url=None):
        contexts = self.contexts.setdefault(commit, [])
        contexts[:] = [each for each in contexts if each.get("context") != name]
        said = {"context": name, "state": state, "description": description, "targetUrl": url}
        self._report(commit, name, "StatusContext", createdAt=self._now(), **said)

    def run(self, commit, conclusion="SUCCESS", name=CHECK, *, workflow="ci", summary=None):
        """A check run, which is still going if it has no conclusion. Earlier ones stay listed."""
        run = {"event": "pull_request", "workflow": {"id": workflow}}
        self._report(
            commit,
            name,
            "CheckRun",
            status="COMPLETED" if conclusion else "IN_PROGRESS",
            conclusion=conclusion,
            title=None,
            summary=summary,
            detailsUrl=f"https://ci.test/{workflow}",
            startedAt=self._now(),
            databaseId=next(self._ticks),
            checkSuite={"app": {"slug": "github-actions"}, "workflowRun": run},
        )

    def review(self, pull, by, state, body="", lines=(), *, writes=True):
        """`lines` holds (path, line, text)."""
        comments = [{"path": path, "originalLine": at, "body": text} for path, at, text in lines]
        pull.reviews[by] = {
            "id": f"PRR_{next(self._ticks)}",
            "url": f"{self._url(pull)}#review",
            "state": state,
            "body": body,
            "authorCanPushToRepository": writes,
            "author": {"__typename": "User", "login": by},
            "commit": {"oid": pull.head},
            "comments": connection(comments),
        }

    def remove_from_queue(self, pull, reason, commit=None):
        pull.enqueued = False
        event = {"reason": reason, "createdAt": self._now(), "beforeCommit": self._commit(commit)}
        pull.events.append({"__typename": "RemovedFromMergeQueueEvent", **event})

    def run_queue(self):
        for pull in self.pulls:
            if pull.enqueued:
                self._land(pull, self.queue)
                self.remove_from_queue(pull, "merged")

    def git(self, *arguments, **options):
        who = ("-c", "user.name=GitHub", "-c", "user.email=noreply@github.test")
        return self.repo.git(*who, *arguments, cwd=self.repo.remote, **options)

    # GraphQL.

    def root(self):
        return {
            "repository": self._repository,
            "enqueuePullRequest": self._enqueue,
            "dequeuePullRequest": self._dequeue,
            "disablePullRequestAutoMerge": self._disable_auto_merge,
        }

    def _repository(self, owner, name, followRenames):
        if f"{owner}/{name}" not in self.names:
            raise No("NOT_FOUND", f"Could not resolve to a Repository named '{owner}/{name}'.")

        def between(headRefName, baseRefName, orderBy):
            found = [p for p in self.pulls if (p.branch, p.base) == (headRefName, baseRefName)]
            return [
                self._node(p.number) for p in found[:: -1 if orderBy["direction"] == "DESC" else 1]
            ]

        return {
            "nameWithOwner": self.name,
            "pullRequest": self._node,
            "pullRequests": connection(between),
            "object": self._commit,
        }

    def _commit(self, oid):
        contexts = self.contexts.get(oid)
        rollup = {"contexts": connection(contexts)} if contexts else None
        return oid and {"__typename": "Commit", "statusCheckRollup": rollup}

    def _node(self, number):
        pull = self._current(number)
        allowed = {"mergeCommitAllowed": "merge", "squashMergeAllowed": "squash"}
        allowed["rebaseMergeAllowed"] = "rebase"
        return {
            "id": f"PR_{number}",
            "number": number,
            "url": self._url(pull),
            "state": pull.state,
            "headRefOid": pull.head,
            "baseRefName": pull.base,
            "title": pull.title,
            "body": pull.body,
            "mergeCommit": pull.merged_as and {"oid": pull.merged_as},
            "isCrossRepository": pull.fork,
            "isDraft": pull.draft,
            "isInMergeQueue": pull.enqueued,
            "isMergeQueueEnabled": bool(self.queue),
            "autoMergeRequest": {"enabledAt": self._now()} if pull.auto_merge else None,
            "mergeable": lambda: "MERGEABLE" if self._tree(pull) else "CONFLICTING",
            "mergeStateStatus": lambda: self._state(pull),
            "reviewDecision": self._decision(pull, self.approvals),
            "repository": {field: method in self.methods for field, method in allowed.items()},
            "baseRef": {"refUpdateRule": None},
            "comments": connection(pull.comments),
            # It leaves the sifting to the client, which must not lean on one safeguard.
            "latestOpinionatedReviews": connection(lambda writersOnly: [*pull.reviews.values()]),
            "timelineItems": connection(lambda itemTypes: pull.events),
        } | pull.says

    def _enqueue(self, input):
        pull = self._current(int(input["pullRequestId"][3:]))
        if input.get("expectedHeadOid", pull.head) != pull.head:
            raise No("UNPROCESSABLE", "The head is not the expected one.")
        if not self.queue or self._state(pull) not in ("CLEAN", "BEHIND"):
            raise No("UNPROCESSABLE", "Pull request is not ready for the queue.")
        pull.enqueued = True
        pull.events.append({"__typename": "AddedToMergeQueueEvent"})
        return {"clientMutationId": None}

    def _dequeue(self, input):
        pull = self._current(int(input["id"][3:]))
        if not pull.enqueued:
            raise No("UNPROCESSABLE", "Pull request is not in the queue.")
        self.remove_from_queue(pull, "manual")
        return {"clientMutationId": None}

    def _disable_auto_merge(self, input):
        self._current(int(input["pullRequestId"][3:])).auto_merge = False
        return {"clientMutationId": None}

    # REST.

    def pulls_create(self, head, base, title, body):
        if len(title) > 256 or len(body) > 65536:
            raise No(422, "The text is too long.")
        if not self._tip(head):
            raise No(422, "The head is invalid.")
        if any(
            (p.branch, p.base, p.state, p.fork) == (head, base, "OPEN", False) for p in self.pulls
        ):
            raise No(422, f"A pull request already exists for team:{head}.")
        return 201, {"number": self.propose(head, base, title, body).number}

    def pulls_update(self, pull_number, state=None, **texts):
        pull = self._current(pull_number)
        vars(pull).update(texts, state=(state or pull.state).upper())
        return 200, {"number": pull_number}

    def issues_create_comment(self, issue_number, body):
        comment = {"body": body, "createdAt": self._now(), "viewerDidAuthor": True}
        self._current(issue_number).comments.append(comment)
        return 201, {"body": body}

    def repos_get_branch(self, branch):
        checks = {"contexts": self.required, "checks": [], "enforcement_level": "non_admins"}
        return 200, {"name": branch, "protection": {"required_status_checks": checks}}

    def repos_get_branch_rules(self, branch):
        return 200, self.rules

    def pulls_merge(self, pull_number, **how):
        return 200, {"sha": self._merge(self._current(pull_number), bypass_rules=True, **how)}

    def pulls_merge_async(self, pull_number, merge_action="default", **how):
        pull = self._current(pull_number)
        pull.asked = how
        details = {"message": "Accepted.", "uuid": "u-1", "merge_action": merge_action}
        details |= {"merge_method": how["merge_method"], "expected_head_sha": pull.head}
        return 202, {"status": "pending", "details": details}

    def pulls_get_merge_async_result(self, pull_number, uuid):
        pull = self._current(pull_number)
        try:
            details = {"message": "Merged.", "sha": self._merge(pull, **pull.asked)}
        except No as no:
            return 200, {"status": "failed", "details": {"message": str(no)}}
        return 200, {"status": "merged", "details": details}

    # The rules, and git.

    def _merge(self, pull, merge_method, sha=None, bypass_rules=False, **message):
        state = self._state(pull)
        if sha not in (None, pull.head):
            raise No(409, "Head branch was modified. Review and try the merge again.")
        if pull.state != "OPEN" or state in ("DIRTY", "DRAFT") or merge_method not in self.methods:
            raise No(405, "Pull Request is not mergeable")
        if state != "CLEAN" or self.queue:
            if not bypass_rules:
                raise No(405, "Repository rule violations found")
            self.bypasses.append(pull.number)
        return self._land(pull, merge_method, **message)

    def _land(self, pull, method, commit_title=None, commit_message=""):
        old = new = self._tip(pull.base)
        if method == "rebase":
            place = self.repo.world.home / f"rebase-{pull.number}"
            self.git("worktree", "add", "--detach", place, pull.head)
            self.git("-C", place, "rebase", "--force-rebase", old)
            new = self.git("-C", place, "rev-parse", "HEAD")
        else:
            parents = ["-p", old, *(["-p", pull.head] if method == "merge" else [])]
            text = f"{commit_title or pull.title}\n\n{commit_message}".encode()
            new = self.git("commit-tree", *parents, self._tree(pull), stdin=text)
        self.git("update-ref", f"refs/heads/{pull.base}", new, old)
        pull.state, pull.merged_as = "MERGED", new
        return new

    def _state(self, pull):
        if pull.draft or not self._tree(pull):
            return "DRAFT" if pull.draft else "DIRTY"
        results = {
            each["name"]: each.get("state") or each["conclusion"]
            for each in self.contexts.get(pull.head, [])
        }
        green = all(results.get(n) in ("SUCCESS", "SKIPPED", "NEUTRAL") for n in self._required())
        counts = (each["required_approving_review_count"] for each in self._given("pull_request"))
        decision = self._decision(pull, max([self.approvals, *counts]))
        if not green or pull.unresolved or decision not in (None, "APPROVED"):
            return "BLOCKED"
        behind = self.strict and self.git("rev-list", f"{pull.head}..{self._tip(pull.base)}")
        return "BEHIND" if behind else "CLEAN"

    def _decision(self, pull, wanted):
        states = [r["state"] for r in pull.reviews.values() if r["authorCanPushToRepository"]]
        if not wanted:
            return None
        if "CHANGES_REQUESTED" in states:
            return "CHANGES_REQUESTED"
        return "APPROVED" if states.count("APPROVED") >= wanted else "REVIEW_REQUIRED"

    def _required(self):
        lists = (each["required_status_checks"] for each in self._given("required_status_checks"))
        return [*self.required, *(check["context"] for each in lists for check in each)]

    def _given(self, kind):
        return [rule["parameters"] for rule in self.rules if rule["type"] == kind]

    def _report(self, commit, name, kind, **fields):
        fields["isRequired"] = lambda pullRequestNumber: name in self._required()
        self.contexts.setdefault(commit, []).append({"__typename": kind, "name": name, **fields})

    def _current(self, number):
        """The pull request, once it has caught up with its branch."""
        if not 0 < number <= len(self.pulls):
            raise No("NOT_FOUND", f"Could not resolve to a PullRequest with the number {number}.")
        pull = self.pulls[number - 1]
        if pull.state == "OPEN" and (head := self._tip(pull.branch) or pull.head) != pull.head:
            pull.head, pull.enqueued = head, False
            pull.events.append({"__typename": "PullRequestCommit"})
            self.git("update-ref", f"refs/pull/{number}/head", head)
        return pull

    def _tree(self, pull):
        """Of the merge, or None for a conflict."""
        said = self.git("merge-tree", "--write-tree", pull.base, pull.head, check=False)
        return None if "\n" in said else said

    def _tip(self, branch):
        return self.git("rev-parse", "-q", "--verify", f"refs/heads/{branch}", check=False)

    def _url(self, pull):
        return f"https://{self.host}/{self.name}/pull/{pull.number}"

    def _now(self):
        now = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=next(self._ticks))
        return now.strftime("%Y-%m-%dT%H:%M:%SZ")
