"""`parley doctor`."""

import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from parley_client.admin.doctor import BROKEN, findings
from parley_client.admin.doctor.finding import OK, WARNING, Finding
from parley_client.cli.invocation import Invocation
from parley_client.cli.rendering import plural
from parley_client.errors import ParleyError
from parley_client.repo.git import top_level
from parley_client.store.home import Store
from parley_client.text.escaping import field


def doctor(run: Invocation) -> None:
    store = Store()
    broken = 0
    for finding in chain(findings(store), _lane_hooks()):
        text = f"{finding.status:<8}{finding.check}: {finding.detail}"
        if finding.fix:
            text += f"\n{'':<8}fix: {finding.fix}"
        run.output.result(finding._asdict(), text)
        if finding.status == BROKEN:
            broken += 1
    if broken:
        raise ParleyError("unhealthy", f"{plural(broken, 'check')} found something broken.")


def _lane_hooks() -> Iterator[Finding]:
    """Of the repository that we are in, if it has any. `admin` is a layer below the lane."""
    if sys.platform == "win32":
        return
    try:
        root = top_level(Path.cwd())
    except (ParleyError, OSError):
        return
    from parley_client.lane import hooks, policy

    try:
        if not (names := hooks.installed(root)):
            return
        lapses = hooks.lapses(root, policy.load(root))
    except (ParleyError, OSError) as error:
        yield Finding("lane hooks", WARNING, field(f"Not checked. {error}"), "parley lane status")
        return
    for lapse in lapses:
        yield Finding("lane hooks", WARNING, field(lapse["problem"]), lapse["fix"])
    if not lapses:
        yield Finding("lane hooks", OK, f"git runs the lane's hooks: {' and '.join(names)}.")
