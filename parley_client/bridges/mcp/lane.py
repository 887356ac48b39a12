"""The tools with which a team's members commit, submit and review from inside a sandbox.

They take no role and no directory: `team.errands` says who is calling, and what keeps them safe.
This module is large to load, so a server loads it only where there is a team.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import attrs

from parley_client.bridges.mcp.tool import (
    LOOKS,
    MAX_CHARS,
    Context,
    Effect,
    Tool,
    optional,
    those_set,
)
from parley_client.errors import Fixable, ParleyError
from parley_client.lane import forecast, policy, proof, pulls, queue, status, submissions, unlanded
from parley_client.lane.git import branches
from parley_client.lane.policy import Policy
from parley_client.lane.queue import Delivery
from parley_client.lane.records import Records, announce
from parley_client.repo.differences import text_diff
from parley_client.team.errands import caller
from parley_client.team.errands.branch import Branch
from parley_client.team.errands.caller import Errand
from parley_client.text.lists import named

_REPEATABLE = Effect(idempotent=True)
# With what each waits for, so many stay under what a harness cuts.
_MOST_DELIVERIES = 30
# Enough of a commit's id that a producer cannot cheaply make another commit that fits.
_TIP = re.compile(r"[0-9a-f]{12,64}")


@attrs.frozen
class Commit:
    """Commit all changes in your worktree. Use it in place of git commit."""

    EFFECT: ClassVar = _REPEATABLE

    message: str

    def run(self, context: Context) -> dict[str, Any]:
        with _errand(context) as errand:
            branch = Branch(errand)
            before, made = branch.tip, branch.commit(self.message)
        advice = ["There was nothing to commit."] if made.tip == before else []
        if branch.rules:
            advice.append("When the task is finished, call lane_submit.")
        return _answer(branch, [*_left_out(branch), *advice], changed=named(made.paths, 30))


@attrs.frozen
class Update:
    """Bring your branch up to date with main: before each task, and in place of a rebase."""

    EFFECT: ClassVar = _REPEATABLE

    def run(self, context: Context) -> dict[str, Any]:
        with _errand(context) as errand:
            branch = Branch(errand)
            done = branch.update()
        advice = ["Your branch is up to date with main."]
        if done.tip != branch.main and branch.rules:
            advice.append("Once your checks pass, call lane_submit.")
        if done.conflicts:
            advice = [
                "Resolve the conflicts by editing: between the markers, main's side comes first. "
                "Then run your checks, and call lane_commit. Go by the list here, as git shows "
                "these files as staged, not as unmerged."
            ]
        if done.unmarked:
            advice.append(
                f"There are no markers in {named(done.unmarked)}: binary, moved, or deleted on one "
                f"side. Make each as it should be. Your own version is in commit {done.tip[:12]}."
            )
        if done.submodules:
            advice.append(
                f"Main has moved the submodule {named(done.submodules)}, whose files here are "
                "still the old ones. If that matters, ask to run: git submodule update --init"
            )
        return _answer(branch, advice, conflicts=done.conflicts)


@attrs.frozen
class Submit:
    """Submit your committed branch for review and landing."""

    EFFECT: ClassVar = _REPEATABLE

    brief: str = optional("", "What you were asked to do")
    report: str = optional("", "What you did, and how you checked it")
    scope: list[str] = attrs.field(factory=list, metadata={"description": "Paths that it changes"})

    def run(self, context: Context) -> dict[str, Any]:
        proof.check_given([], self.scope)
        with _errand(context) as errand:
            records, rules, branch = Records(errand.root), _policy(errand), Branch(errand)
            branch.require_committed()
            if paths := branch.conflicts():  # A review would be spent on a tip that cannot land.
                raise ParleyError(
                    "conflicts",
                    f"Not submitted: main has moved, and conflicts in {named(paths)}. Call "
                    "lane_update, resolve that, and submit again.",
                )
            delivery, reserved = submissions.submit(
                records,
                rules,
                branch.name,
                errand.member.role,
                brief=self.brief,
                report=self.report,
                scope=self.scope,
            )
            advice = [*_left_out(branch), *(f"{each}." for each in reserved)]
            advice += _tell(records, rules, delivery)
            advice += _prospects(records, rules, delivery)
            return _rows(records, rules, [delivery])[0] | {"next": "\n".join(advice)}


@attrs.frozen
class Show:
    """The lane's queue; or with a branch, what was submitted, with its diff."""

    EFFECT: ClassVar = LOOKS

    branch: str = ""
    offset: int = 0

    def run(self, context: Context) -> dict[str, Any]:
        with _errand(context) as errand:
            records, rules = Records(errand.root), _policy(errand)
            book = records.read()
            if not self.branch:
                waiting = [each for each in book.deliveries if each.is_open]
                own = book.latest(errand.member.branch)
                shown = waiting[:_MOST_DELIVERIES] + ([own] if own and not own.is_open else [])
                rest = (
                    "For the others, run: parley lane status" if waiting[_MOST_DELIVERIES:] else ""
                )
                return {"deliveries": _rows(records, rules, shown)} | those_set(next=rest)
            delivery = book.require(self.branch)
            [row], text = _rows(records, rules, [delivery]), _account(records, rules, delivery)
        start = max(self.offset, 0)
        page = text[start : start + MAX_CHARS].encode(errors="replace")[:MAX_CHARS]
        shown_text = page.decode(errors="ignore")
        advice = ""
        if (end := start + len(shown_text)) < len(text):
            advice = f"For the other {len(text) - end} characters, lane_show with offset {end}."
        elif delivery.state == "queued" and errand.member.role not in delivery.producers:
            advice = "For your verdict, call lane_review with this branch and tip."
        return row | {"text": shown_text} | those_set(next=advice)


@attrs.frozen
class Review:
    """Give your verdict on another role's submission, at the tip that lane_show gave."""

    EFFECT: ClassVar = _REPEATABLE

    branch: str
    tip: str
    verdict: str = attrs.field(metadata={"enum": ["approve", "reject"]})
    text: str = optional("", "For a rejection: what to mend")

    def run(self, context: Context) -> dict[str, Any]:
        word, tip = self.verdict.strip().lower(), self.tip.strip().lower()
        if not (verdict := _VERDICTS.get(word)):
            raise ParleyError("usage", "`verdict` must be approve or reject.")
        if verdict == "reject" and not self.text.strip():
            raise ParleyError("usage", "Give `text` too: what its producer must mend.")
        if not _TIP.fullmatch(tip):
            raise ParleyError("usage", "`tip` must be as lane_show gave it: 12 digits or more.")
        with _errand(context) as errand:
            records, rules, member = Records(errand.root), _policy(errand), errand.member
            if self.branch == member.branch:  # Whoever submitted it.
                raise ParleyError("own_review", "That is your branch. Another role must review it.")
            seen = records.read().require(self.branch).tip
            if not seen.startswith(tip):
                raise ParleyError(
                    "tip_moved",
                    f"That is not the tip now submitted as {self.branch}. See lane_show.",
                )
            delivery = submissions.review(
                records, rules, self.branch, member.role, verdict, self.text, seen=seen
            )
            advice = [*_tell(records, rules, delivery), "The lane tells its producer."]
            return _rows(records, rules, [delivery])[0] | {"next": "\n".join(advice)}


_VERDICTS: dict[str, queue.Verdict] = {
    "approve": "approve",
    "approved": "approve",
    "reject": "reject",
    "rejected": "reject",
}
TOOLS: dict[str, type[Tool]] = {
    f"lane_{tool.__name__.lower()}": tool for tool in (Commit, Submit, Update, Show, Review)
}


@contextmanager
def _errand(context: Context) -> Iterator[Errand]:
    """Words its refusals for a caller who has these tools, and perhaps no working git."""
    try:
        with caller.errand(context.router.store) as errand:
            yield errand
    except OSError as error:
        raise ParleyError("git_failed", f"{error}. Mend that, and call this again.") from error
    except ParleyError as error:
        text = error.cause if isinstance(error, Fixable) else error.message
        if error.code == "uncommitted":
            text += " Call lane_commit first."
        raise ParleyError(
            error.code, text.replace("See: parley lane status", "See lane_show.")
        ) from error


def _policy(errand: Errand) -> Policy:
    if not errand.team.lane_channel:
        raise ParleyError(
            "no_policy", "This team has no lane. Commit, and name your branch when you report."
        )
    return policy.load(errand.root)


def _answer(branch: Branch, advice: list[str], **more: object) -> dict[str, Any]:
    told = those_set(**more, next="\n".join(advice))
    return {"branch": branch.name, "tip": branch.tip[:12]} | told


def _left_out(branch: Branch) -> list[str]:
    found = [f"{path} ({why})" for path, why in sorted(branch.worktree.left_out.items())]
    return (
        [f"Not committed: {named(found)}. If the task needs that, tell the person."]
        if found
        else []
    )


def _tell(records: Records, rules: Policy, delivery: Delivery) -> list[str]:
    """The channel and the forge. Returns what went wrong."""
    problems: list[str] = []
    announce(records, problems.append)
    try:
        pulls.stop_forge(records.root, rules, delivery)
    except ParleyError as error:
        problems.append(f"Tell the person that the forge may still merge it: {error.message}")
    return problems


def _prospects(records: Records, rules: Policy, delivery: Delivery) -> list[str]:
    if not delivery.is_open:
        return ["That has landed. Before your next task, call lane_update."]
    found = []
    for each in forecast.setbacks(records.root, records.read(), delivery, rules):
        mend = "Call lane_update" if each.kind == "conflict" else f"{each.evidence}\nMend that"
        found.append(f"It would come back: {each.why}. {mend}, and submit again.")
    if delivery.outside_scope:
        found.append(f"It changes {named(delivery.outside_scope)}, outside its scope.")
    if waits := proof.lacking(delivery, rules):
        found.append(
            f"The policy requires {waits}. No tool runs a check, so ask to run this outside any "
            f"sandbox: {proof.way_to_give(delivery)}"
        )
    return found or ["Commit nothing more for now. The lane tells you when it lands or comes back."]


def _rows(records: Records, rules: Policy, deliveries: list[Delivery]) -> list[dict[str, Any]]:
    tips = branches.tips(records.root)
    return [
        {key: each[key] for key in ("branch", "producer", "state")}
        | those_set(tip=each["tip"][:12], waitsFor=each["waits_for"])
        for each in status.describe(records, records.read(), deliveries, tips, rules)
    ]


def _account(records: Records, rules: Policy, delivery: Delivery) -> str:
    """All that a reviewer needs, as one text that can be read in parts."""
    root, review, landing = records.root, delivery.review, delivery.landing
    if landing:
        old, new = landing.base, landing.commit
    else:
        work = unlanded.of(root, records.read(), forecast.next_base(root, rules), delivery.tip)
        old, new = work.fork(root), delivery.tip
    sections = {
        "Brief": delivery.brief,
        "Report": delivery.report,
        "Proof": "\n".join(proof.summary(delivery)),
        "Verdict": review and f"{review.verdict}, from {review.role}. {review.text}",
        "Sent back": delivery.setback and delivery.setback.why,
        f"git diff {old[:12]} {new[:12]}": text_diff(root, old, new) or "(no changes)",
    }
    return "\n\n".join(f"{title}:\n{text}" for title, text in sections.items() if text)
