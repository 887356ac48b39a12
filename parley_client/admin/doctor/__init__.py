"""`parley doctor`. It changes nothing, and sees what this process sees, so no daemon serves it."""

import platform
from collections.abc import Iterator

from parley_client import config, trace
from parley_client.admin import daemon, notifying
from parley_client.admin.doctor import installation, person, storage
from parley_client.admin.doctor.finding import BROKEN, OK, WARNING, Finding
from parley_client.admin.updates import check as updates
from parley_client.errors import ParleyError
from parley_client.store.home import Store
from parley_client.version import __version__
from parley_client.wake import settings

__all__ = ["BROKEN", "findings"]

_INSTALL = "parley daemon install"


def findings(store: Store) -> Iterator[Finding]:
    yield Finding("version", OK, f"parley {__version__} on Python {platform.python_version()}.")
    yield from installation.command()
    yield _config()
    yield from storage.findings(store)
    status = daemon.status(store)
    yield _daemon(status)
    yield person.reach(has_daemon=status["running"])
    yield from installation.harnesses(store)


def _config() -> Finding:
    try:
        settings.read()
        notifying.read_settings()
        updates.read_settings()
        tracing = trace.is_wanted()
        unknown = [key for key in config.read() if key not in config.KEYS]
    except ParleyError as error:
        return Finding("config", BROKEN, error.message, "Correct the file, or delete it.")
    if unknown:
        detail = f'{config.path()} has the key "{unknown[0]:.80}", which has no effect.'
        return Finding("config", WARNING, detail, f"The keys are {', '.join(config.KEYS)}.")
    state = f"on, into {trace.log_directory()}" if tracing else "off"
    return Finding("config", OK, f"No mistake in {config.path()}. Tracing is {state}.")


def _daemon(status: daemon.Status) -> Finding:
    service = status["service"]
    if not status["running"]:
        detail = "Not running, so a sender in a sandbox cannot wake anyone."
        hint = "if it fails: parley daemon logs" if service else f"or, for good: {_INSTALL}"
        return Finding("daemon", WARNING, detail, f"parley daemon start ({hint})")
    if status["problem"]:
        return Finding(
            "daemon",
            WARNING,
            f"Running, but {status['problem']}. In a sandbox, its socket is always denied.",
            "Outside a sandbox: parley daemon restart",
        )
    login = f"It starts at login ({service})." if service else f"To start it at login: {_INSTALL}"
    return Finding("daemon", OK, f"parleyd {status['version']}, pid {status['pid']}. {login}")
