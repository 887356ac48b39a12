"""`parley doctor`."""

from parley_client.admin.doctor import BROKEN, findings
from parley_client.cli.invocation import Invocation
from parley_client.cli.rendering import plural
from parley_client.errors import ParleyError
from parley_client.store.home import Store


def doctor(run: Invocation) -> None:
    store = Store()
    broken = 0
    for finding in findings(store):
        text = f"{finding.status:<8}{finding.check}: {finding.detail}"
        if finding.fix:
            text += f"\n{'':<8}fix: {finding.fix}"
        run.output.result(finding._asdict(), text)
        if finding.status == BROKEN:
            broken += 1
    if broken:
        raise ParleyError("unhealthy", f"{plural(broken, 'check')} found something broken.")
