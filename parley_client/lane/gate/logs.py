"""A gate's log: where it is stored, and what is read out of it."""

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from parley_client.repo.checks import Check
from parley_client.store.folder import Folder

# The end of the log, where runners sum up. It travels in a message.
_EXCERPT = 3000
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# Summary lines only, so that a test's own output is not counted. No number means none skipped.
_SUMMARIES = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"^=* ?(?=\d+ [a-z]+.* in [\d.]+s)(?:.*?\b(\d+) skipped)?",  # pytest
        r"^Ran \d+ tests? in .*\n\n(?:OK|FAILED)(?:.*skipped=(\d+))?",  # unittest
        r"^ *Tests:? +(?=\d+ [a-z])(?:.*?\b(\d+) skipped)?",  # Jest, Vitest
        r"^test result: .* (\d+) ignored",  # cargo
        r"^[#\u2139] skipped (\d+)",  # node --test
        r"^(?:Passed|Failed)! .*Skipped: +(\d+)",  # dotnet
        r"^(?:\[\w+\] )?Tests run: .*Skipped: (\d+)$",  # Maven
        r"^\d+ examples?, \d+ failures?(?:, (\d+) pending)?",  # RSpec
    )
]
_GO_SKIP = re.compile(r"^ *--- SKIP: ", re.MULTILINE)


def of(checks: Sequence[Check]) -> bytes:
    return b"".join(
        os.fsencode(f"$ {each.text}\n") + each.done.stdout + each.done.stderr for each in checks
    )


def store(state: Path, output: bytes) -> Path:
    """Its name is its SHA-256."""
    log = state / "logs" / f"{hashlib.sha256(output).hexdigest()}.log"
    Folder(str(log.parent)).replace(log.name, output, durably=True)  # Records will cite it.
    return log


def excerpt(output: bytes) -> str:
    return output.decode(errors="replace")[-_EXCERPT:]


def count_skips(log: str) -> int | None:
    """How many tests the runner's summary says it skipped. None if none that we know reported."""
    text = _COLOUR.sub("", log).replace("\r\n", "\n")
    found = [int(number or 0) for summary in _SUMMARIES for number in summary.findall(text)]
    found += [1] * len(_GO_SKIP.findall(text))
    return sum(found) if found else None
