"""One line of `parley doctor`."""

from typing import NamedTuple

OK = "ok"
WARNING = "warning"  # Messages get through, but something is missing, slow or at risk.
BROKEN = "broken"  # Some command fails, or a file that the user wrote is being ignored.


class Finding(NamedTuple):
    check: str
    status: str
    detail: str
    fix: str | None = None
