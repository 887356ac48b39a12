"""Runs the full gate, `gate` and then `release_gate`, on main's exact tree, and keeps receipts."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import attrs

from parley_client.errors import ParleyError
from parley_client.lane.policy import FILE, Policy
from parley_client.lane.records import Records
from parley_client.repo.git import git, line


def release(records: Records, policy: Policy) -> dict[str, Any]:
    """The stored receipt. It has a worktree of its own, so landings go on meanwhile."""
    from parley_client.lane import gating  # Not for `status`, which needs no event loop.

    if not (full := list(dict.fromkeys([*policy.gate, *policy.release_gate]))):
        raise ParleyError("no_gate", f'There is nothing to run. Add "release_gate" to {FILE}.')
    root, state = records.root, records.directory
    with records.releasing():
        commit = line(git(root, "rev-parse", "--verify", policy.ref))
        receipt = gating.run(root, state, commit, full, policy.setup, purpose="release")
        now = datetime.now(UTC)
        file = state / f"release-{now:%Y%m%dT%H%M%S.%f}.json"
        data = attrs.asdict(receipt) | {
            "release_verified": receipt.verified and bool(policy.release_gate),
            "at": now.isoformat(),
            "receipt": str(file),
        }
        records.folder.replace(file.name, json.dumps(data).encode(), durably=True)
    return data


def verified_commits(records: Records) -> set[str]:
    """The positions of main whose latest release passed."""
    latest = {}
    for file in sorted(records.directory.glob("release-*.json")):
        with suppress(ValueError, KeyError, TypeError):  # A damaged receipt proves nothing.
            data = json.loads(file.read_bytes())
            latest[data["commit"]] = data["release_verified"]
    return {commit for commit, verified in latest.items() if verified is True}
