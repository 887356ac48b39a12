"""How the person is reached: "notify" in `config.json`, or else the desktop's own program."""

import html
import json
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypedDict

from parley_client import config

DESKTOP_PROGRAM = {"darwin": "osascript", "win32": None}.get(sys.platform, "notify-send")

_TITLE = "Parley"
# The text is an argument, and no part of the script.
_APPLESCRIPT = (
    "on run argv",
    "display notification (item 2 of argv) with title (item 1 of argv)",
    "end run",
)


class Settings(NamedTuple):
    enabled: bool = True
    command: Sequence[str] = ()


class _Section(TypedDict, total=False):
    enabled: bool
    command: list[str]


class Notification(NamedTuple):
    event: str
    channel: str | None
    role: str | None
    text: str


class Call(NamedTuple):
    words: Sequence[str]
    stdin: bytes = b""
    variables: Mapping[str, str] = {}


def read_settings() -> Settings:
    section = config.section("notify", _Section) or {}
    if "command" in section:
        words = section["command"]
        if not (words and words[0]) or any("\0" in word for word in words):
            raise config.invalid('in "notify", "command" must list a program and its arguments')
        words[0] = os.path.expanduser(words[0])
        if os.path.dirname(words[0]) and not os.path.isabs(words[0]):
            # It would mean one file to `doctor`, and another to the daemon.
            raise config.invalid('in "notify", "command" must not begin with a relative path')
    return Settings(**section)


def program(settings: Settings) -> str | None:
    """The path of the program that notifies, if it is there."""
    name = settings.command[0] if settings.command else DESKTOP_PROGRAM
    return name and shutil.which(name)


def call_for(settings: Settings, notification: Notification) -> Call | None:
    """None if the person does not want to be told, or if there is no desktop program."""
    if not settings.enabled:
        return None
    if settings.command:
        return Call(settings.command, json.dumps(notification._asdict()).encode() + b"\n")
    if not (path := program(settings)):
        return None
    if DESKTOP_PROGRAM == "osascript":
        # Its options end at the title, so the text may begin with a dash.
        script = [word for line in _APPLESCRIPT for word in ("-e", line)]
        return Call([path, *script, _TITLE, notification.text])
    # notify-send reads backslash escapes in a body, and the desktop reads markup.
    body = html.escape(notification.text, quote=False).replace("\\", "\\\\")
    # A service may have no locale, and the arguments are decoded by it.
    return Call([path, f"--app-name={_TITLE}", "--", _TITLE, body], variables={"LC_ALL": "C.UTF-8"})
