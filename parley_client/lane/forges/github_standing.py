"""What GitHub's answers about a pull request and its base mean for a merge. No I/O.

The queries that fetch them are in github.py.
"""

from typing import Any

import attrs

from parley_client.lane.forges.interface import Check, Objection, Standing
from parley_client.lane.policy import Strategy

# The lane shares its login with a person, so only this comment tells whose removal it was.
HELD = "The lane took this pull request out of the merge queue."
_QUEUE = "merge queue"
_PASSED = ("SUCCESS", "NEUTRAL", "SKIPPED")
_FAILED = ("FAILURE", "ERROR", "CANCELLED", "TIMED_OUT", "STARTUP_FAILURE")
_READY = ("CLEAN", "HAS_HOOKS", "UNSTABLE")


@attrs.frozen
class Rules:
    """A branch's classic protection and all its rulesets, taken together."""

    checks: frozenset[str]
    approvals: int
    methods: frozenset[str]


def rules_of(branch: Any, rulesets: list[Any]) -> Rules:
    classic = branch.get("protection", {}).get("required_status_checks") or {}
    checks = set(classic.get("contexts", []))
    approvals, methods = 0, {"merge", "squash", "rebase"}
    for rule in rulesets:
        given = rule.get("parameters", {})
        if rule["type"] == "required_status_checks":
            checks |= {check["context"] for check in given.get("required_status_checks", [])}
        elif rule["type"] == "pull_request":
            approvals = max(approvals, given.get("required_approving_review_count", 0))
            methods &= set(given.get("allowed_merge_methods", methods))
        elif rule["type"] == "required_linear_history":
            methods -= {"merge"}
    return Rules(frozenset(checks), approvals, frozenset(methods))


def allowed_methods(pull: Any, rules: Rules) -> list[Strategy]:
    repository = pull["repository"]
    classic = (pull["baseRef"] or {}).get("refUpdateRule") or {}
    offered: dict[Strategy, bool] = {
        "merge": repository["mergeCommitAllowed"] and not classic.get("requiresLinearHistory"),
        "squash": repository["squashMergeAllowed"],
        "rebase": repository["rebaseMergeAllowed"],
    }
    return [method for method, on in offered.items() if on and method in rules.methods]


def standing_of(pull: Any, contexts: list[Any], reviews: list[Any], rules: Rules) -> Standing:
    """`contexts` are the head's check runs and statuses, and `reviews` each reviewer's latest."""
    reviews = [review for review in reviews if review["authorCanPushToRepository"]]
    # Under a ruleset, GitHub may give no decision although it wants an approval.
    too_few = sum(review["state"] == "APPROVED" for review in reviews) < rules.approvals
    # Where nothing is singled out, as on a plan without protection, a red check is still red.
    every = not rules.checks and not any(each["isRequired"] for each in contexts)
    latest = _latest(contexts)
    required = [c for c in latest if every or c["isRequired"] or c["name"] in rules.checks]
    silent = sorted(rules.checks - {each["name"] for each in latest})
    state, removal = pull["mergeStateStatus"], _removal(pull)
    # The queue also removes what it merges, and the merge may show a moment later.
    is_merging = removal is not None and removal["reason"] == "merged"
    mergeable = {"MERGEABLE": True, "CONFLICTING": False}.get(pull["mergeable"])
    return Standing(
        mergeable=None if mergeable and state == "UNKNOWN" else mergeable,
        checks=[
            *(_check(each, each in required) for each in latest),
            *(Check(name=name, state="pending", required=True) for name in silent),
            *(_thrown_out(pull, removal, required) if removal and not is_merging else []),
        ],
        objections=[_objection(each) for each in reviews if each["state"] == "CHANGES_REQUESTED"],
        lacks_approval=too_few or pull["reviewDecision"] not in (None, "APPROVED"),
        must_update=state == "BEHIND" and not pull["isMergeQueueEnabled"],
        is_draft=pull["isDraft"],
        is_enqueued=pull["isInMergeQueue"] or is_merging,
    )


def obstacle(pull: Any, standing: Standing) -> str:
    """Why not to ask for the merge, if there is a reason.

    GitHub's own verdict can depend on who asks, so it must agree with what we saw.
    """
    unmet = [check.name for check in standing.checks if check.required and check.state != "passed"]
    # A queue lets nobody past a rule, and may call a pull request blocked for not being in it.
    blocked = pull["mergeStateStatus"] not in _READY and not pull["isMergeQueueEnabled"]
    reasons = {
        "It is a draft.": standing.is_draft,
        "It conflicts with its base.": standing.mergeable is False,
        "It is behind its base.": standing.must_update,
        f"Required checks have not passed: {', '.join(unmet)}.": unmet,
        "A reviewer has requested changes.": standing.objections,
        "It needs an approving review.": standing.lacks_approval,
        "A rule of the branch blocks it, such as that conversations be resolved.": blocked,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def nodes(connection: Any) -> list[Any]:
    return [node for node in (connection or {}).get("nodes") or [] if node]


def has_said(pull: Any, text: str, since: str = "") -> bool:
    """Whether our login has commented this lately."""
    return any(
        each["viewerDidAuthor"] and each["body"].split() == text.split()
        for each in nodes(pull["comments"])
        if each["createdAt"] >= since
    )


def _latest(contexts: list[Any]) -> list[Any]:
    """A rerun replaces a run. A job of the same name in another workflow does not."""

    def identity(context: Any) -> tuple[Any, ...]:
        suite = context.get("checkSuite") or {}
        run = suite.get("workflowRun") or {}
        return context["name"], str(suite.get("app")), str(run.get("workflow")), run.get("event")

    in_order = sorted(contexts, key=lambda context: context.get("databaseId") or 0)
    return list({identity(context): context for context in in_order}.values())


def _check(context: Any, required: bool) -> Check:
    result = context.get("state") or (context["status"] == "COMPLETED" and context["conclusion"])
    said = (context.get(key) for key in ("title", "summary", "description"))
    return Check(
        name=context["name"],
        # The rest, such as a run that wants a person's consent, is nothing a producer can mend.
        state="passed" if result in _PASSED else "failed" if result in _FAILED else "pending",
        required=required,
        summary="\n".join(filter(None, said)) or (result or "").lower().replace("_", " "),
        url=context["url"] or "",
    )


def _removal(pull: Any) -> Any:
    """Its removal from the queue, unless it has been pushed to or put back since."""
    event: Any = next(iter(nodes(pull["timelineItems"])), {})
    if "reason" not in event or pull["isInMergeQueue"] or not pull["isMergeQueueEnabled"]:
        return None
    return event | {"reason": (event["reason"] or "no reason given").lower()}


def _thrown_out(pull: Any, event: Any, required: list[Any]) -> list[Check]:
    """Being thrown out of the queue leaves the head green, so it must count as a check.

    Running a required check again lifts it.
    """
    when, reason = event["createdAt"], event["reason"]
    starts = (each.get("startedAt") or each.get("createdAt") or "" for each in required)
    if any(start > when for start in starts) or has_said(pull, HELD, when):
        return []
    if reason == "manual":
        name = f"{_QUEUE} (taken out by hand)"
        return [Check(name=name, state="pending", required=True, url=pull["url"])]
    # The queue runs its checks on a commit of its own.
    rollup = (event["beforeCommit"] or {}).get("statusCheckRollup") or {}
    ran = (_check(each, True) for each in _latest(nodes(rollup.get("contexts"))))
    failed = [check for check in ran if check.state == "failed"]
    lines = [f"Removed from the queue: {reason.replace('_', ' ')}"]
    lines += [f"{check.name}: {check.summary} {check.url}".rstrip() for check in failed]
    summary = "\n".join(lines)
    return [Check(name=_QUEUE, state="failed", required=True, summary=summary, url=pull["url"])]


def _objection(review: Any) -> Objection:
    comments = nodes(review["comments"])
    texts = [review["body"]]
    for comment in comments:
        line = f":{comment['originalLine']}" if comment["originalLine"] else ""
        texts.append(f"{comment['path']}{line}: {comment['body']}")
    if more := review["comments"]["totalCount"] - len(comments):
        texts.append(f"{more} more at {review['url']}")
    return Objection(
        id=review["id"],
        author=(review["author"] or {}).get("login", "ghost"),
        commit=(review["commit"] or {}).get("oid", ""),
        text="\n\n".join(filter(None, texts)),
    )
