"""What the lane writes on a pull request, and how it words what the forge says of one."""

import json
import re
from pathlib import Path

from parley_client.agents import fences
from parley_client.lane.forges.interface import Check, Objection, Standing
from parley_client.lane.gate import Receipt
from parley_client.lane.policy import Policy
from parley_client.lane.queue import Delivery, Landing, acceptance
from parley_client.repo.git import git
from parley_client.text.lists import named

# What a person writes outside these stays.
_BEGIN, _END = "<!-- parley lane: begin -->", "<!-- parley lane: end -->"
_OURS = re.compile(f"{_BEGIN}.*{_END}", re.DOTALL)
# GitHub takes a body of 65,536 characters, and ours quotes up to five texts.
_LONGEST_QUOTE = 8000
_LONGEST_TITLE = 200
_LONGEST_NAME = 80


def title(root: Path, base: str, delivery: Delivery) -> str:
    """The subject of its only commit, or else the first line of its brief."""
    subjects = _shown(root, "%s", "--no-merges", delivery.tip, f"^{base}").splitlines()
    brief = delivery.brief.strip().partition("\n")[0]
    chosen = subjects[0] if len(subjects) == 1 else brief
    return " ".join(chosen.split())[:_LONGEST_TITLE] or delivery.branch


def crediting(root: Path, text: str, commit: str) -> str:
    """Names `commit`'s author, since a forge gives a squash to whoever opened the pull request."""
    credit = f"Co-authored-by: {_shown(root, '%an <%ae>', '-1', commit)}"
    options = ("--no-divider", "--if-exists", "addIfDifferent", "--trailer", credit)
    return git(root, "interpret-trailers", *options, stdin=text.encode()).decode()


def _shown(root: Path, shape: str, *revisions: str) -> str:
    options = ("--no-commit-header", "--encoding=UTF-8", f"--format={shape}")
    return git(root, "rev-list", *options, *revisions, "--").decode(errors="replace").strip()


def receipt(gated: Landing, run: Receipt, rules: Policy) -> str:
    """With no path of this machine."""
    facts = {
        f"On {rules.main} at": gated.base,
        "Merged tree": gated.tree,
        "Commands": "; ".join(run.commands),
        "Exit status": run.exit_status,
        "Tests skipped": run.skips,
        "SHA-256 of the log": run.log_sha256,
    }
    lines = (f"{name}: {fact}" for name, fact in facts.items() if fact not in (None, ""))
    return _quoted(f"**Receipt**, {gated.gate}", "\n".join(lines))


def summary(delivery: Delivery, receipt: str) -> str:
    checks = (f"{'passed' if c.passed else 'failed'}: {c.command}" for c in delivery.checks)
    return _section(
        f"Produced by `{delivery.producer}` at {delivery.tip}.",
        _quoted("**Brief**", delivery.brief),
        _quoted("**The producer's report**", delivery.report),
        _quoted("**The producer's checks**", "\n".join(checks)),
        f"**Verdict**: {acceptance(delivery)}.",
        _quoted("**The reviewer's words**", delivery.review.text if delivery.review else ""),
        receipt,
    )


def on_hold(delivery: Delivery) -> str:
    return _section(
        "**On hold.** The lane's earlier verdict and receipt no longer stand. It will bring this "
        "up to date when the work is ready again. `parley lane status` says what it waits for.",
        _quoted("**Brief**", delivery.brief),
    )


def placed(section: str, body: str) -> str:
    """`body`, with `section` in place of our earlier one, or else at its end."""
    changed, count = _OURS.subn(lambda _: section, body, count=1)
    return changed if count else f"{body}\n\n{section}".lstrip()


def _section(*paragraphs: str) -> str:
    return "\n\n".join(filter(None, [_BEGIN, *paragraphs, _END]))


def _quoted(heading: str, text: str) -> str:
    """Fenced, so that it mentions nobody, closes no issue and cannot pass for a verdict."""
    return fences.block(heading, _cut(text.replace("\0", ""), _LONGEST_QUOTE))


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]} [cut]"


def complaints(standing: Standing, head: str) -> dict[str, Check | Objection]:
    failed = [each for each in standing.checks if each.required and each.state == "failed"]
    found: list[Check | Objection] = [*failed, *standing.objections]
    return {key(each, head): each for each in found}


def key(each: Check | Objection, head: str) -> str:
    """By which a complaint is told only once."""
    return f"check {head} {each.name}" if isinstance(each, Check) else f"review {each.id}"


def cause(found: list[Check | Objection]) -> str:
    """In our own words only. The forge's are in the evidence."""
    causes = (
        "a required check failed" if isinstance(each, Check) else "a reviewer asked for changes"
        for each in found
    )
    return " and ".join(dict.fromkeys(causes))


def evidence(found: list[Check | Objection]) -> str:
    return "\n\n".join(_cut(_evidence(each).strip(), _LONGEST_QUOTE) for each in found)


def _evidence(each: Check | Objection) -> str:
    if isinstance(each, Check):
        return "\n".join(filter(None, [f"The check {each.name} failed.", each.url, each.summary]))
    return f"{each.author} asked for changes at {each.commit[:12]}:\n{each.text}"


def names(texts: list[str]) -> str:
    """The forge's names for things, quoted."""
    return named([quoted(each, _LONGEST_NAME) for each in dict.fromkeys(texts)])


def quoted(text: str, longest: int = 300) -> str:
    return json.dumps(_cut(" ".join(text.split()), longest), ensure_ascii=False)
