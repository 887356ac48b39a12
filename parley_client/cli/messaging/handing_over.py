"""`parley handoff`."""

from parley_client.cli.invocation import Invocation


def handoff(run: Invocation) -> None:
    raise NotImplementedError
