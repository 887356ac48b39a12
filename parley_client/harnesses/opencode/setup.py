"""OpenCode's set-up: the plugin. It has no sandbox, and by default runs commands unasked."""

import os

from parley_client.harnesses.configuring import OwnFile, Site
from parley_client.harnesses.configuring.script import script
from parley_client.harnesses.locations import located

OLDEST_TESTED = "1.19.5"
STATE_VARIABLES = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME")
NOTES = ()


def directory() -> str:
    return os.path.join(located("XDG_CONFIG_HOME", "~/.config"), "opencode")


def files(site: Site) -> list[OwnFile]:
    path = os.path.join(directory(), "plugins", "parley.js")
    return [OwnFile(path, script("opencode", site.command), "the plugin that wakes OpenCode")]
