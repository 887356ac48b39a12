"""The check of whether the person can be notified. It notifies nobody."""

import os

from parley_client import config
from parley_client.admin import notifying
from parley_client.admin.doctor.finding import BROKEN, OK, WARNING, Finding
from parley_client.errors import ParleyError

# By any of these, notify-send finds the desktop's message bus.
_DESKTOP_VARIABLES = ("DBUS_SESSION_BUS_ADDRESS", "DISPLAY")


def reach(*, has_daemon: bool) -> Finding:
    try:
        settings = notifying.read_settings()
    except ParleyError:  # The `config` check names it, and the daemon goes by the defaults.
        settings = notifying.Settings()
    if not settings.enabled:
        return Finding("notify", OK, f"Notifications are turned off in {config.path()}.")
    program = notifying.program(settings)
    otherwise = f'set "command", or "enabled": false, under "notify" in {config.path()}'
    if settings.command and not program:
        detail = f"You cannot be notified: there is no program {settings.command[0]:.200}."
        return Finding("notify", BROKEN, detail, f'Correct "notify" in {config.path()}.')
    if not program:
        wanted = notifying.DESKTOP_PROGRAM
        detail = f"You cannot be notified: there is no {wanted or 'desktop program for it'}."
        fix = f"Install {wanted}, or {otherwise}." if wanted else f"To choose, {otherwise}."
        return Finding("notify", WARNING, detail, fix)
    if not settings.command and notifying.DESKTOP_PROGRAM == "notify-send" and not _has_desktop():
        detail = "You may not be notified: no desktop session can be seen from here."
        return Finding("notify", WARNING, detail, f"If there is none, {otherwise}.")
    if not has_daemon:
        detail = "You are not notified while the daemon is not running."
        return Finding("notify", WARNING, detail, "parley daemon start")
    return Finding("notify", OK, f"The daemon notifies you through {program}.")


def _has_desktop() -> bool:
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    has_bus = bool(runtime and os.path.exists(os.path.join(runtime, "bus")))
    return has_bus or any(map(os.environ.get, _DESKTOP_VARIABLES))
