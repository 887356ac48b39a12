"""What the process table says about harnesses. psutil is slow to import: load this late."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress

import psutil

from parley_client.harnesses.table import Harness

# Start times are derived from a boot time that is only known to the second.
_CLOCK_SLACK = 1.0


def started_by(pid: int, moment: float) -> bool | None:
    """Whether the process that has `pid` now had it at `moment`. None if none is visible."""
    try:
        return psutil.Process(pid).create_time() <= moment + _CLOCK_SLACK
    except (psutil.Error, ValueError, OverflowError):
        return None


def arguments_of(harness: Harness) -> list[str]:
    """Of our nearest ancestor that is this harness. Empty if there is none that we can see."""
    with suppress(psutil.Error):
        for process in psutil.Process().parents():
            if process.name().strip(".").removesuffix(".exe") == harness.program:
                return process.cmdline()
    return []


def innermost(
    candidates: list[Harness], session_of: Callable[[Harness, Mapping[str, str]], str | None]
) -> Harness | None:
    """The harness whose variables were set last, going by the environments of our ancestors."""

    def variables(harness: Harness, env: Mapping[str, str]) -> object:
        return session_of(harness, env), env.get(harness.marker)

    try:
        ancestors = psutil.Process().parents()
    except psutil.Error:
        ancestors = []
    for process in ancestors:
        try:
            try:
                env = process.environ()
                changed = [h for h in candidates if variables(h, env) != variables(h, os.environ)]
            except psutil.AccessDenied:  # A harness may hide its own.
                changed = [h for h in candidates if process.name() == h.program]
        except psutil.Error:
            continue
        if len(changed) == 1:
            return changed[0]
        if changed:
            break
    # A sandbox hides the ancestors. It also cuts the network, so no harness runs inside one.
    sandboxes = [harness for harness in candidates if os.environ.get(harness.sandbox_marker)]
    return sandboxes[0] if len(sandboxes) == 1 else None
