"""What the process table says about harnesses. psutil is slow to import: load this late."""

import os
from collections.abc import Callable, Mapping

from parley_client.harnesses.table import Harness
from parley_client.process_table import Process, ancestors, ask, environment, find

# Start times are derived from a boot time that is only known to the second.
_CLOCK_SLACK = 1.0


def started_by(pid: int, moment: float) -> bool | None:
    """Whether the process that has `pid` now had it at `moment`. None if none is visible."""
    process = find(pid)
    started = ask(process.create_time) if process else None
    return None if started is None else started <= moment + _CLOCK_SLACK


def _runs(process: Process, harness: Harness) -> bool:
    # macOS names a process after the file behind a link, such as `node` or a version number.
    names = [ask(process.name) or "", *(ask(process.cmdline) or [])[:1]]
    return harness.program in (os.path.basename(n).strip(".").removesuffix(".exe") for n in names)


def arguments_of(harness: Harness) -> list[str]:
    """Of our nearest ancestor that is this harness. Empty if there is none that we can see."""
    for process in ancestors():
        if _runs(process, harness):
            return ask(process.cmdline) or []
    return []


def innermost(
    candidates: list[Harness], session_of: Callable[[Harness, Mapping[str, str]], str | None]
) -> Harness | None:
    """The harness whose variables were set last, going by the environments of our ancestors."""

    def variables(harness: Harness, env: Mapping[str, str]) -> object:
        return session_of(harness, env), env.get(harness.marker)

    for process in ancestors():
        if env := environment(process):
            changed = [h for h in candidates if variables(h, env) != variables(h, os.environ)]
        else:  # A harness may hide its own, and macOS hides its shells'.
            changed = [h for h in candidates if _runs(process, h)]
        if len(changed) == 1:
            return changed[0]
        if changed:
            break
    # A sandbox hides the ancestors. It also cuts the network, so no harness runs inside one.
    sandboxes = [harness for harness in candidates if os.environ.get(harness.sandbox_marker)]
    return sandboxes[0] if len(sandboxes) == 1 else None
