"""Codex: telling `codex exec`, whose commands get the same variables as a terminal's."""

import json
from collections.abc import Mapping
from contextlib import suppress
from glob import escape, iglob

from parley_client.harnesses import identity
from parley_client.harnesses.codex import home
from parley_client.harnesses.processes import arguments_of
from parley_client.harnesses.table import BY_NAME

_ROW = BY_NAME["codex"]


def ends_with_turn(variables: Mapping[str, str]) -> bool:
    if not {"exec", "e"}.isdisjoint(arguments_of(_ROW)):
        return True
    # A sandbox hides the process, and a server has many clients. The thread records its first.
    thread = identity.session_of(_ROW, variables) or ""
    for path in iglob(
        f"{escape(home.directory())}/sessions/*/*/*/rollout-*-{escape(thread)}.jsonl"
    ):
        with suppress(OSError, ValueError), open(path, "rb") as rollout:
            match json.loads(rollout.readline()):
                case {"payload": {"source": "exec"}}:
                    return True
    return False
