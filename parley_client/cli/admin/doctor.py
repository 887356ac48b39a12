"""`parley doctor`."""

from parley_client.cli.invocation import Invocation
from parley_client.cli.rendering import plural
from parley_client.errors import ParleyError
from parley_client.operations import diagnosing
from parley_client.store.home import Store
from parley_client.transport import control


def doctor(run: Invocation) -> None:
    store = Store()
    broken = 0
    for finding in diagnosing.findings(store, control.status(store)):
        text = f"{finding.status:<8}{finding.check}: {finding.detail}"
        if finding.fix:
            text += f"\n{'':<8}fix: {finding.fix}"
        run.output.result(finding._asdict(), text)
        broken += finding.status == diagnosing.BROKEN
    if broken:
        raise ParleyError("unhealthy", f"{plural(broken, 'check')} found something broken.")
