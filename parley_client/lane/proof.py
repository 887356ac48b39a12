"""A producer's proof: the checks that ran on its tip, and the scope that it says it kept to.

Proof is evidence for the reviewer, and never takes the gate's place. These are its rules, with no
I/O. `proving` runs the checks.
"""

from collections.abc import Sequence

from parley_client.errors import ParleyError
from parley_client.lane.policy import Policy
from parley_client.lane.queue import Delivery, Proof
from parley_client.repo import commands, patterns
from parley_client.text.command_lines import Blank, command
from parley_client.text.lists import named

# Each is quoted in messages and prompts, and proof is meant to be focused.
MOST_CHECKS, MOST_PATTERNS = 20, 200


def check_given(checks: Sequence[str], scope: Sequence[str]) -> None:
    if len(checks) > MOST_CHECKS:
        raise ParleyError("usage", f"Give at most {MOST_CHECKS} checks. Put more in a script.")
    for each in checks:
        commands.split(each)
    if len(scope) > MOST_PATTERNS:
        raise ParleyError("usage", f"A scope has at most {MOST_PATTERNS} paths. Name directories.")
    for each in scope:
        if why := patterns.problem(each):
            raise ParleyError("usage", f"The scope has {each[:80]!r}, which {why}.")


def outside(scope: Sequence[str], paths: Sequence[str]) -> list[str]:
    """A directory covers all within it. With no scope, nothing is outside."""
    wide = [*scope, *(f"{each}/" for each in scope)]
    return [path for path in paths if not patterns.covers(wide, path)] if scope else []


def hand_on(earlier: Delivery, later: Delivery) -> None:
    """The scope goes with the work, and a check only with its tip."""
    if earlier.state not in ("landed", "respun"):
        later.scope = earlier.scope
        later.checks = [each for each in earlier.checks if each.tip == later.tip]


def lacking(delivery: Delivery, rules: Policy) -> str | None:
    """What `require_proof` makes it wait for."""
    if not rules.require_proof:
        return None
    checks = [each for each in delivery.checks if each.tip == delivery.tip]
    gaps = [each.problem for each in checks if not each.passed]
    if not checks:
        gaps.append("no check has run on this tip")
    if not delivery.scope:
        gaps.append("no scope is declared")
    if delivery.outside_scope:
        gaps.append("it goes outside its scope")
    return f"proof from {delivery.producer} ({', and '.join(gaps)})" if gaps else None


def holds_back(below: Delivery, above: Delivery, rules: Policy) -> str | None:
    """What `above` would wait for, if it were built on `below`: its scope leaves that work out."""
    if below.id == above.id or below.tip == above.tip or not lacking(below, rules):
        return None
    if below.withdrawn > above.at:
        return f"a new submission, since it builds on {below.branch}, which was withdrawn"
    return f"the proof of {below.branch}, which it builds on" if below.is_open else None


def way_to_give(delivery: Delivery) -> str:
    passed = {each.passed and each.tip == delivery.tip for each in delivery.checks}
    check = None if passed == {True} else Blank("CMD")
    scope = None if delivery.scope and not delivery.outside_scope else Blank("PATH")
    return command("lane submit", delivery.branch, role=delivery.producer, check=check, scope=scope)


def summary(delivery: Delivery) -> list[str]:
    return in_words(delivery.tip, delivery.checks, delivery.scope, delivery.outside_scope)


def in_words(
    tip: str, checks: Sequence[Proof], scope: Sequence[str], outside_scope: Sequence[str]
) -> list[str]:
    """One clause for each thing that a reviewer should know."""
    found = [_outcome(each, tip) for each in checks]
    if scope:
        found.append(f"scope: {named(scope, MOST_PATTERNS)}")
    if outside_scope:
        found.append(f"OUTSIDE its scope: {named(outside_scope)}")
    return found


def _outcome(check: Proof, tip: str) -> str:
    if check.tip != tip:
        return f"check `{check.command}` is void, since it ran on {check.tip[:12]}"
    if not check.passed:
        return f"check FAILED: {check.problem} (log: {check.log})"
    return f"check `{check.command}` passed" + (f", {check.skips} skipped" if check.skips else "")
