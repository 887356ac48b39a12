"""`parley status`."""

from parley_client.cli.invocation import Invocation


def status(run: Invocation) -> None:
    raise NotImplementedError
