"""A repository on GitHub or GitHub Enterprise."""

import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from parley_client.errors import ParleyError
from parley_client.lane.forges import gh
from parley_client.lane.forges.github_standing import (
    HELD,
    Rules,
    allowed_methods,
    has_said,
    nodes,
    obstacle,
    rules_of,
    standing_of,
)
from parley_client.lane.forges.interface import Later, Merging, Pull, Standing
from parley_client.lane.policy import FILE, Strategy

_LONGEST_TITLE, _LONGEST_BODY = 256, 65536
# Rules seldom change, and reading them at each look would use up the hourly allowance.
_RULES_LAST = 60.0
# Short, since the lane's records are locked meanwhile.
_MERGE_PAUSES = (0.2, 0.5, 1, 2)

_PAGE = "pageInfo { hasNextPage endCursor }"
_PULL = "id number url state headRefOid baseRefName title body mergeCommit { oid }"
_HOLDS = """
  isInMergeQueue autoMergeRequest { enabledAt }
  comments(last: 20) { nodes { body createdAt viewerDidAuthor } }"""
_CONTEXT = """nodes {
  ... on StatusContext {
    name: context state description url: targetUrl createdAt
    isRequired(pullRequestNumber: $number)
  }
  ... on CheckRun {
    name status conclusion title summary url: detailsUrl startedAt databaseId
    isRequired(pullRequestNumber: $number)
    checkSuite { app { slug } workflowRun { event workflow { id } } }
  }
}"""
_FIND = f"""
query($owner: String!, $name: String!, $branch: String!, $base: String!, $after: String) {{
  repository(owner: $owner, name: $name) {{
    nameWithOwner
    pullRequests(headRefName: $branch, baseRefName: $base, first: 50, after: $after,
                 orderBy: {{field: CREATED_AT, direction: DESC}}) {{
      {_PAGE} nodes {{ {_PULL} isCrossRepository }}
    }}
  }}
}}"""
_GET = f"""
query($owner: String!, $name: String!, $number: Int!) {{
  repository(owner: $owner, name: $name) {{
    nameWithOwner pullRequest(number: $number) {{ {_PULL} {_HOLDS} }}
  }}
}}"""
_LOOK = f"""
query($owner: String!, $name: String!, $number: Int!, $head: GitObjectID!,
      $checksAfter: String, $reviewsAfter: String) {{
  repository(owner: $owner, name: $name) {{
    nameWithOwner
    object(oid: $head) {{ ... on Commit {{ statusCheckRollup {{
      contexts(first: 100, after: $checksAfter) {{ {_PAGE} {_CONTEXT} }}
    }} }} }}
    pullRequest(number: $number) {{
      {_PULL} {_HOLDS}
      isDraft mergeable mergeStateStatus reviewDecision isMergeQueueEnabled
      repository {{ mergeCommitAllowed squashMergeAllowed rebaseMergeAllowed }}
      baseRef {{ refUpdateRule {{ requiresLinearHistory }} }}
      latestOpinionatedReviews(first: 20, after: $reviewsAfter, writersOnly: true) {{
        {_PAGE}
        nodes {{
          id url state body authorCanPushToRepository author {{ login }} commit {{ oid }}
          comments(first: 100) {{ totalCount nodes {{ path originalLine body }} }}
        }}
      }}
      timelineItems(last: 1, itemTypes: [REMOVED_FROM_MERGE_QUEUE_EVENT,
          ADDED_TO_MERGE_QUEUE_EVENT, PULL_REQUEST_COMMIT, HEAD_REF_FORCE_PUSHED_EVENT]) {{
        nodes {{ ... on RemovedFromMergeQueueEvent {{
          reason createdAt
          beforeCommit {{ statusCheckRollup {{ contexts(first: 100) {{ {_CONTEXT} }} }} }}
        }} }}
      }}
    }}
  }}
}}"""
_ENQUEUE = """mutation($id: ID!, $head: GitObjectID!) {
  enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) { clientMutationId }
}"""
_DEQUEUE = "mutation($id: ID!) { dequeuePullRequest(input: {id: $id}) { clientMutationId } }"
_NO_AUTO_MERGE = """mutation($id: ID!) {
  disablePullRequestAutoMerge(input: {pullRequestId: $id}) { clientMutationId }
}"""


class GitHub:
    """`repository` is OWNER/NAME. See `Forge` for the methods."""

    def __init__(self, host: str, repository: str) -> None:
        self.host, self.repository = host, repository
        self._known_rules: dict[str, tuple[float, Rules]] = {}

    def find(self, branch: str, base: str) -> Pull | None:
        ours = [each for each in self._proposals(branch, base) if not each["isCrossRepository"]]
        ours.sort(key=lambda each: each["state"] != "OPEN")
        return _pull(ours[0]) if ours else None

    def get(self, number: int) -> Pull:
        return _pull(self._get(number))

    def open(self, branch: str, base: str, title: str, body: str) -> Pull:
        values = {"head": branch, "base": base} | _description(title, body)
        try:
            return self.get(self._rest("POST", "pulls", values)["number"])
        except gh.Refusal as refusal:
            if "already exists" not in refusal.words:
                raise
        if (found := self.find(branch, base)) and found.state == "open":
            return found
        raise Later(f"{self.host} has a pull request for {branch}, but does not list it yet.")

    def describe(self, number: int, title: str, body: str) -> None:
        self._rest("PATCH", f"pulls/{number}", _description(title, body))

    def standing(self, pull: Pull) -> Standing:
        found, standing = self._look(pull.number, pull.head, self._rules(pull.base))
        # After a push, what GitHub says of the pull request is about another head.
        return standing if found["headRefOid"] == pull.head else Standing(mergeable=None)

    def merge(self, pull: Pull, head: str, strategy: Strategy, message: str) -> Merging:
        rules = self._rules(pull.base)
        found, standing = self._look(pull.number, head, rules)
        if settled := _settled(found, head):
            return settled
        if standing.is_enqueued:
            return Merging("enqueued")
        if found["baseRefName"] != pull.base:
            return Merging("refused", f"Its base is now {found['baseRefName']}.")
        if standing.mergeable is None:
            raise Later(f"{self.host} is still working out whether {pull.url} can be merged.")
        queued = found["isMergeQueueEnabled"]
        if not queued and strategy not in (allowed := allowed_methods(found, rules)):
            raise ParleyError(
                "forge_failed",
                f'{self.repository} does not allow the strategy "{strategy}" on {pull.base}. Allow '
                f'it on {self.host}, or set "strategy" in {FILE} to: {" or ".join(allowed)}',
            )
        if why := obstacle(found, standing):
            return Merging("refused", why)
        try:
            if queued:
                gh.graphql(self.host, _ENQUEUE, id=found["id"], head=head)
                return Merging("enqueued")
            self._merge(pull, head, strategy, message)
        except gh.Refusal as refusal:
            if refusal.status in (403, 404) or _is_forbidden(refusal):
                raise
            return _settled(self._get(pull.number), head) or Merging("refused", refusal.words)
        return Merging("merged")

    def hold(self, pull: Pull) -> None:
        found = self._get(pull.number)
        # First, or it would join the queue again by itself.
        if found["autoMergeRequest"]:
            self._undo(_NO_AUTO_MERGE, found, "autoMergeRequest")
        if found["isInMergeQueue"] and self._undo(_DEQUEUE, found, "isInMergeQueue"):
            self._comment(pull, HELD)

    def close(self, pull: Pull, comment: str) -> None:
        found = self._get(pull.number)
        if found["state"] == "OPEN":
            if comment and not has_said(found, _within(comment, _LONGEST_BODY)):
                self._comment(pull, comment)
            self._rest("PATCH", f"pulls/{pull.number}", {"state": "closed"})

    def _merge(self, pull: Pull, head: str, strategy: Strategy, message: str) -> None:
        values = {"sha": head, "merge_method": strategy}
        if strategy != "rebase":
            subject, _, rest = message.partition("\n")
            values |= {"commit_title": subject, "commit_message": rest.strip("\n")}
        path = f"pulls/{pull.number}/merge-async"
        # Only this call can forgo a bypass, should a rule have come to block since we looked.
        plainly = {"merge_action": "direct_merge", "bypass_rules": False}
        try:
            result = self._rest("PUT", path, values | plainly)
        except gh.Refusal as refusal:
            if refusal.status == 409:
                raise Later(f"{self.host} is already merging {pull.url}.") from None
            if refusal.status != 404:
                raise
            # Enterprise Server lacks it.
            self._rest("PUT", f"pulls/{pull.number}/merge", values)
            return
        for pause in _MERGE_PAUSES:
            if result["status"] != "pending":
                break
            time.sleep(pause)
            result = self._rest("GET", f"{path}/{quote(result['details']['uuid'], safe='')}")
        if result["status"] == "failed":
            raise gh.Refusal(self.host, 200, result)
        if result["status"] != "merged":
            raise Later(f"{self.host} is still merging {pull.url}.")

    def _undo(self, mutation: str, found: Any, field: str) -> bool:
        """False if something else, such as the merge, got there first."""
        try:
            gh.graphql(self.host, mutation, id=found["id"])
        except gh.Refusal:
            if self._get(found["number"])[field]:
                raise
            return False
        return True

    def _comment(self, pull: Pull, text: str) -> None:
        self._rest("POST", f"issues/{pull.number}/comments", {"body": _within(text, _LONGEST_BODY)})

    def _look(self, number: int, head: str, rules: Rules) -> tuple[Any, Standing]:
        lists: dict[str, list[Any]] = {"checksAfter": [], "reviewsAfter": []}
        cursors: dict[str, str] = {}
        while True:
            answer = self._query(_LOOK, number=number, head=head, **cursors)
            found = answer["pullRequest"]
            rollup = (answer["object"] or {}).get("statusCheckRollup") or {}
            pages = rollup.get("contexts"), found["latestOpinionatedReviews"]
            more = False
            for name, page in zip(lists, pages, strict=True):
                if page and page["pageInfo"]["endCursor"]:
                    lists[name] += nodes(page)
                    cursors[name] = page["pageInfo"]["endCursor"]
                    more |= page["pageInfo"]["hasNextPage"]
            if not more:
                return found, standing_of(found, lists["checksAfter"], lists["reviewsAfter"], rules)

    def _rules(self, base: str) -> Rules:
        """From the two places that need no administrator, as the protection itself would."""
        known = self._known_rules.get(base)
        if known and time.monotonic() - known[0] < _RULES_LAST:
            return known[1]
        branch = f"branches/{quote(base, safe='')}"
        classic = self._rest("GET", branch)
        try:
            rulesets = gh.rest_list(self.host, self._path(f"rules/{branch}"))
        except gh.Refusal as refusal:
            # A plan or a server without rulesets.
            if refusal.status != 404 and "upgrade" not in refusal.words.lower():
                raise
            rulesets = []
        rules = rules_of(classic, rulesets)
        self._known_rules[base] = time.monotonic(), rules
        return rules

    def _proposals(self, branch: str, base: str) -> Iterator[Any]:
        """Newest first, with those from forks whose branch has the same name."""
        after = None
        while True:
            page = self._query(_FIND, branch=branch, base=base, after=after)["pullRequests"]
            yield from nodes(page)
            if not page["pageInfo"]["hasNextPage"]:
                return
            after = page["pageInfo"]["endCursor"]

    def _get(self, number: int) -> Any:
        return self._query(_GET, number=number)["pullRequest"]

    def _query(self, query: str, **variables: Any) -> Any:
        owner, _, name = self.repository.partition("/")
        found = gh.graphql(self.host, query, owner=owner, name=name, **variables)["repository"]
        # After a rename git and GraphQL still take the old name, but REST only redirects.
        self.repository = found["nameWithOwner"]
        return found

    def _rest(self, method: str, path: str, values: dict[str, Any] | None = None) -> Any:
        return gh.rest(self.host, method, self._path(path), values)

    def _path(self, path: str) -> str:
        return f"repos/{quote(self.repository)}/{path}"


def _pull(found: Any) -> Pull:
    merged = found["state"] == "MERGED"
    if merged and not found["mergeCommit"]:
        raise Later(f"{found['url']} is merged, but GitHub does not yet say as which commit.")
    return Pull(
        number=found["number"],
        url=found["url"],
        state=found["state"].lower(),
        head=found["headRefOid"],
        base=found["baseRefName"],
        title=found["title"],
        body=found["body"],
        merged_as=found["mergeCommit"]["oid"] if merged else None,
    )


def _settled(found: Any, head: str) -> Merging | None:
    """The outcome, if the pull request's state leaves nothing to ask for."""
    if found["headRefOid"] != head:
        return Merging("head_moved")
    if found["state"] != "OPEN":
        return (
            Merging("merged") if found["state"] == "MERGED" else Merging("refused", "It is closed.")
        )
    return Merging("enqueued") if found["isInMergeQueue"] else None


def _is_forbidden(refusal: gh.Refusal) -> bool:
    errors = refusal.body.get("errors", []) if refusal.status == 200 else []
    return any(error.get("type") in ("FORBIDDEN", "INSUFFICIENT_SCOPES") for error in errors)


def _description(title: str, body: str) -> dict[str, str]:
    return {"title": _within(title, _LONGEST_TITLE), "body": _within(body, _LONGEST_BODY)}


def _within(text: str, limit: int) -> str:
    """Cut in the middle, since a receipt or a mark may come last."""
    half = (limit - len(" … ")) // 2
    return text if len(text) <= limit else f"{text[:half]} … {text[-half:]}"
