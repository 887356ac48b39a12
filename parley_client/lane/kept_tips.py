"""Keeps each submitted tip under a ref, since a harness deletes a finished worktree's branch.

A ref is made before the records name it. It goes only when its delivery has ended and something
else holds the work, so a tip that has no other home stays for good.
"""

import shlex
from contextlib import suppress
from pathlib import Path

from parley_client.errors import ParleyError
from parley_client.lane.git import branches, merges
from parley_client.lane.queue import Delivery
from parley_client.repo.git import git, line


def update(root: Path, deliveries: list[Delivery]) -> None:
    """It runs git only for a delivery whose tip or state has changed."""
    for each in deliveries:
        landing = each.landing
        if each.is_open:
            keep(root, each)
        elif each.kept and not (landing and not landing.published):
            if landing or _is_held_elsewhere(root, each):
                release(root, each)
            each.kept = None


def release(root: Path, delivery: Delivery) -> None:
    if delivery.kept:
        with suppress(ParleyError):  # A ref too many harms nobody.
            git(root, "update-ref", "--no-deref", "-d", delivery.kept)
    delivery.kept = None


def check(root: Path, deliveries: list[Delivery], tips: dict[str, str]) -> None:
    """Asks git which open deliveries without a branch still have their work. Writes nothing."""
    for each in deliveries:
        if each.is_open and each.branch not in tips and not merges.exists(root, each.tip):
            each.kept = None


def way_to(root: Path, delivery: Delivery) -> str:
    """How to get the work, if its branch no longer has it."""
    tip = branches.tip(root, delivery.branch)
    if not delivery.kept or (tip and merges.contains(root, tip, delivery.tip)):
        return ""
    name = f"{delivery.branch}-{delivery.id}" if tip else delivery.branch
    command = shlex.join(["git", "branch", name, delivery.tip])
    return f"{delivery.branch} {'has moved' if tip else 'is gone'}. Get the work with: {command}"


def restore(root: Path, delivery: Delivery) -> None:
    """Makes its branch again, if that was deleted."""
    if not branches.tip(root, delivery.branch):
        git(root, "update-ref", f"refs/heads/{delivery.branch}", delivery.tip, "")


def keep(root: Path, delivery: Delivery) -> None:
    # With the tip, since ids start again when someone moves the records away.
    ref = f"refs/parley/submitted/{delivery.id}-{delivery.tip[:12]}"
    if delivery.kept == ref:
        return
    try:
        git(root, "update-ref", "--no-deref", ref, delivery.tip)
    except ParleyError:
        return  # The work is gone already, or the ref is locked. The next save tries again.
    release(root, delivery)  # A reviewer's commits are on top of the earlier tip.
    delivery.kept = ref


def _is_held_elsewhere(root: Path, delivery: Delivery) -> bool:
    """By a branch, or by the reflog of its own, as after a rebase."""
    with suppress(ParleyError):
        if git(root, "for-each-ref", "--count=1", "--contains", delivery.tip, "refs/heads/"):
            return True
        earlier = git(root, "rev-list", "--walk-reflogs", f"refs/heads/{delivery.branch}", "--")
        return delivery.tip in line(earlier).split()
    return False
