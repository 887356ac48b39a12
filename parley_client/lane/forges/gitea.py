"""Pull requests on Gitea, and on Forgejo, which has the same API.

The API leaves two things unsaid:

- `mergeable` is false for a conflict, for a draft, and while the forge is still looking. So a
  conflict is reported only when our own git finds it too.
- Only an administrator may read a branch's whole rule. Anyone may read the required checks and the
  number of approvals, which are on the branch itself.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, TypeVar
from urllib.parse import quote

import attrs

from parley_client.errors import ParleyError
from parley_client.lane.forges.gitea_http import Api
from parley_client.lane.forges.interface import Check, Later, Merging, Objection, Pull, Standing
from parley_client.lane.policy import Strategy
from parley_client.repo.git import git, names

T = TypeVar("T")

# The most that a forge gives by default. One may give fewer, so only an empty page ends a list.
_PAGE = 50
# Ends the list of a server that ignores the page's number.
_PAGES = 400
_LONGEST_TITLE = 255
_STATES: dict[str, Literal["passed", "failed"]] = {
    "success": "passed",
    "skipped": "passed",
    "warning": "passed",
    "failure": "failed",
    "error": "failed",
}


# The parts of the API's answers that we read, under its names.
@attrs.frozen
class _User:
    login: str


@attrs.frozen
class _End:
    label: str
    """The branch's name. `ref` loses that when the branch is deleted."""
    sha: str
    repo_id: int


@attrs.frozen
class _Pull:
    number: int
    html_url: str
    state: str
    title: str
    body: str
    head: _End
    base: _End
    merged: bool
    mergeable: bool
    merge_commit_sha: str | None = None
    draft: bool = False

    def is_from(self, branch: str, base: str) -> bool:
        is_fork = self.head.repo_id != self.base.repo_id
        return not is_fork and (self.head.label, self.base.label) == (branch, base)


@attrs.frozen
class _Commit:
    id: str


@attrs.frozen
class _Branch:
    commit: _Commit
    protected: bool
    required_approvals: int
    enable_status_check: bool
    status_check_contexts: list[str] | None
    effective_branch_protection_name: str = ""
    """Empty unless we may read that rule."""


@attrs.frozen
class _Rule:
    block_on_outdated_branch: bool = False
    block_on_official_review_requests: bool = False
    ignore_stale_approvals: bool = False


@attrs.frozen
class _Status:
    context: str
    status: str
    description: str
    target_url: str


@attrs.frozen
class _Statuses:
    statuses: list[_Status] | None


@attrs.frozen
class _Review:
    id: int
    user: _User | None
    """None for a request to a team."""
    state: str
    body: str
    commit_id: str
    official: bool
    stale: bool
    dismissed: bool


@attrs.frozen
class _Comment:
    user: _User | None
    body: str
    path: str = ""
    position: int = 0
    original_position: int = 0
    resolver: _User | None = None


@attrs.frozen
class _Listed:
    sha: str


class Gitea:
    """A `Forge`. `root` is a clone of the repository."""

    def __init__(self, api: Api, root: Path) -> None:
        self._api = api
        self._root = root

    def find(self, branch: str, base: str) -> Pull | None:
        def latest(state: str) -> Pull | None:
            pulls = self._list(f"/pulls?state={state}&base_branch={_quoted(base)}&", list[_Pull])
            return next((self._plain(each) for each in pulls if each.is_from(branch, base)), None)

        if found := latest("open"):
            return found
        # This gives the oldest, but it spares a new branch the search through all that have ended.
        ever = self._api.ask("GET", f"/pulls/{_quoted(base)}/{_quoted(branch)}", ok=(404,))
        return latest("all") if ever.is_ok else None

    def get(self, number: int) -> Pull:
        return self._plain(self._pull(number))

    def open(self, branch: str, base: str, title: str, body: str) -> Pull:
        wanted = {"head": branch, "base": base, "title": title[:_LONGEST_TITLE], "body": body}
        answer = self._api.ask("POST", "/pulls", wanted, ok=(409,))
        if answer.is_ok:
            return self._plain(self._api.parse(answer, _Pull))
        if (found := self.find(branch, base)) and found.state == "open":
            return found
        raise Later(f"{self._api.name} did not open a pull request: {answer.words}.")

    def describe(self, number: int, title: str, body: str) -> None:
        self._api.ask("PATCH", f"/pulls/{number}", {"title": title[:_LONGEST_TITLE], "body": body})

    def standing(self, pull: Pull) -> Standing:
        now = self._pull(pull.number)
        base = self._api.read(f"/branches/{_quoted(pull.base)}", _Branch)
        rule = self._rule(base)
        reviews = list(self._list(f"/pulls/{pull.number}/reviews?", list[_Review]))
        mergeable: bool | None = now.mergeable or None
        if not mergeable and _conflicts(self._root, pull.head, base.commit.id):
            mergeable = False
        return Standing(
            mergeable=mergeable,
            checks=_checks(self._statuses(pull.head), base),
            objections=self._objections(pull.number, reviews),
            lacks_approval=_lacks_approval(reviews, base, rule),
            must_update=rule.block_on_outdated_branch and self._lacks(pull.head, base.commit.id),
            is_draft=now.draft,
        )

    def merge(self, pull: Pull, head: str, strategy: Strategy, message: str) -> Merging:
        subject, _, body = message.partition("\n")
        order = {
            "Do": strategy,
            "head_commit_id": head,
            "MergeTitleField": subject,
            "MergeMessageField": body.strip(),
            "force_merge": False,  # An administrator's bypass.
        }
        answer = self._api.ask("POST", f"/pulls/{pull.number}/merge", order, ok=(404, 405, 409))
        if answer.is_ok:
            return Merging("merged")
        # Each status stands for several causes, and the words differ between versions.
        now = self.get(pull.number)
        if now.state == "merged":
            return Merging("merged")
        if now.head != head:
            return Merging("head_moved")
        if "try again later" in answer.words.lower():
            raise Later(f"{self._api.name} has not yet found that #{pull.number} can be merged.")
        return Merging("refused", answer.words)

    def hold(self, pull: Pull) -> None:
        # 403 if someone else turned it on. That must not keep a complaint from the producer.
        self._api.ask("DELETE", f"/pulls/{pull.number}/merge", ok=(403, 404))

    def close(self, pull: Pull, comment: str) -> None:
        if self.get(pull.number).state != "open":
            return
        comments = f"/issues/{pull.number}/comments"
        said = {each.body.strip() for each in self._api.read(comments, list[_Comment])}
        if comment and comment.strip() not in said:
            self._api.ask("POST", comments, {"body": comment})
        # 412 if it was merged meanwhile, or if an issue that it depends on is open.
        answer = self._api.ask("PATCH", f"/pulls/{pull.number}", {"state": "closed"}, ok=(412,))
        if not answer.is_ok and self.get(pull.number).state == "open":
            problem = f"{self._api.name} did not close {pull.url}: {answer.words}. Close it there."
            raise ParleyError("forge_failed", problem)

    def _pull(self, number: int) -> _Pull:
        return self._api.read(f"/pulls/{number}", _Pull)

    def _plain(self, pull: _Pull) -> Pull:
        head = pull.head.sha
        if pull.state != "open":  # `sha` follows the branch even now, to work that never merged.
            head = self._newest(f"sha=refs/pull/{pull.number}/head") or head
        return Pull(
            number=pull.number,
            url=pull.html_url,
            state="merged" if pull.merged else "open" if pull.state == "open" else "closed",
            head=head,
            base=pull.base.label,
            title=pull.title,
            body=pull.body,
            merged_as=pull.merge_commit_sha or None,
        )

    def _rule(self, base: _Branch) -> _Rule:
        if name := base.effective_branch_protection_name:
            answer = self._api.ask("GET", f"/branch_protections/{_quoted(name)}", ok=(403, 404))
            if answer.is_ok:
                return self._api.parse(answer, _Rule)
        # We assume what cannot leave a pull request stuck. The forge has the last word at a merge.
        return _Rule(block_on_outdated_branch=base.protected)

    def _statuses(self, commit: str) -> list[_Status]:
        """The latest of each name."""

        def page(query: str) -> list[_Status]:
            return self._api.read(f"/commits/{commit}/status?{query}", _Statuses).statuses or []

        return list({each.context: each for each in self._pages(page)}.values())

    def _objections(self, number: int, reviews: list[_Review]) -> list[Objection]:
        against = {k: v for k, v in _verdicts(reviews).items() if v.state == "REQUEST_CHANGES"}
        if not against:
            return []
        # Unlike /collaborators, this has the owners and the members of teams too.
        trusted = {user.login for user in self._api.read("/assignees", list[_User])}
        trusted |= {author for author, review in against.items() if review.official}
        return [
            Objection(
                id=str(review.id),
                author=author,
                commit=review.commit_id,
                text=self._text(number, review, trusted),
            )
            for author, review in against.items()
            if author in trusted
        ]

    def _text(self, number: int, review: _Review, trusted: set[str]) -> str:
        # Anyone's reply to a comment on a line is filed under the review too.
        comments = self._api.read(f"/pulls/{number}/reviews/{review.id}/comments", list[_Comment])
        lines = [
            f"{each.path}:{each.position or each.original_position}: {each.body}"
            for each in comments
            if each.user and each.user.login in trusted and not each.resolver
        ]
        return "\n".join([review.body, *sorted(lines)]).strip()

    def _lacks(self, head: str, base: str) -> bool:
        return bool(self._newest(f"sha={base}&not={head}"))

    def _newest(self, commits: str) -> str | None:
        brief = "limit=1&stat=false&files=false&verification=false"
        found = self._api.read(f"/commits?{commits}&{brief}", list[_Listed])
        return found[0].sha if found else None

    def _list(self, path: str, wanted: type[list[T]]) -> Iterator[T]:
        return self._pages(lambda query: self._api.read(path + query, wanted))

    def _pages(self, page: Callable[[str], list[T]]) -> Iterator[T]:
        for number in range(1, _PAGES + 1):
            if not (found := page(f"page={number}&limit={_PAGE}")):
                return
            yield from found
        raise ParleyError("forge_failed", f"A list on {self._api.name} has over {_PAGES} pages.")


def _quoted(name: str) -> str:
    return quote(name, safe="", errors="surrogateescape")


def _conflicts(root: Path, head: str, base: str) -> bool:
    """Whether the forge's trial merge would fail. False while the clone lacks either commit."""
    merge = ("merge-tree", "--write-tree", "--name-only", "--no-messages", "--end-of-options")
    tree_and_conflicts = git(root, *merge, base, head, ok=(0, 1, 128)).splitlines()
    if len(tree_and_conflicts) != 1:
        return bool(tree_and_conflicts)

    def changed(since: str, to: str, how: str) -> set[str]:
        diff = ("diff", "-z", "--name-only", "--no-renames", f"--diff-filter={how}")
        return set(names(git(root, *diff, "--end-of-options", f"{since}...{to}")))

    # Unlike git, it follows no rename: it sees a file that one side deleted and the other edited.
    sides = ((head, base), (base, head))
    return any(changed(one, other, "D") & changed(other, one, "M") for one, other in sides)


def _verdicts(reviews: list[_Review]) -> dict[str, _Review]:
    """Each person's last approval or request for changes, unless that was dismissed."""
    latest = {
        review.user.login: review
        for review in reviews
        if review.user and review.state in ("APPROVED", "REQUEST_CHANGES")
    }
    return {author: review for author, review in latest.items() if not review.dismissed}


def _lacks_approval(reviews: list[_Review], base: _Branch, rule: _Rule) -> bool:
    approvals = [
        review
        for review in _verdicts(reviews).values()
        if review.state == "APPROVED" and review.official
        if not (review.stale and rule.ignore_stale_approvals)
    ]
    is_asked = any(review.state == "REQUEST_REVIEW" and review.official for review in reviews)
    too_few = len(approvals) < base.required_approvals
    return too_few or (is_asked and rule.block_on_official_review_requests)


def _checks(statuses: list[_Status], base: _Branch) -> list[Check]:
    # A rule that asks for checks and names none wants all that report, and at least one.
    patterns = (base.status_check_contexts or ["*"]) if base.enable_status_check else []
    checks = [
        Check(
            name=each.context,
            state=_STATES.get(each.status, "pending"),
            # Where the rule asks for none, a red check is still red.
            required=any(_matches(pattern, each.context) for pattern in patterns or ["*"]),
            summary=each.description,
            url=each.target_url,
        )
        for each in statuses
    ]
    silent = [p for p in patterns if not any(_matches(p, check.name) for check in checks)]
    return checks + [Check(name=pattern, state="pending", required=True) for pattern in silent]


def _matches(pattern: str, name: str) -> bool:
    """The forge's globs have `*`, which also takes a slash, `?`, `[a-z]`, `[!a]` and `{a,b}`."""
    parts, depth = [], 0
    for token in re.findall(r"\\.|\[[^]]+]|\*+|.", pattern, re.DOTALL):
        if token[0] == "*":
            parts.append(".*")
        elif token == "?":
            parts.append(".")
        elif token[0] == "[" and token != "[":
            members = re.escape(token[1:-1].removeprefix("!")).replace(r"\-", "-")
            parts.append(f"[^{members}]" if token[1] == "!" else f"[{members}]")
        elif token == "{" or (depth and token in ",}"):
            depth += {"{": 1, ",": 0, "}": -1}[token]
            parts.append({"{": "(?:", ",": "|", "}": ")"}[token])
        else:
            parts.append(re.escape(token[-1]))
    try:
        return bool(re.fullmatch("".join(parts), name, re.DOTALL))
    except re.error:
        return True  # The forge skips a pattern that it cannot read, so none may be waited for.
