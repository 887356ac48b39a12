"""`parley tasks`."""

from parley_client.cli.invocation import Invocation


def tasks(run: Invocation) -> None:
    raise NotImplementedError


def tasks_release(run: Invocation) -> None:
    raise NotImplementedError
