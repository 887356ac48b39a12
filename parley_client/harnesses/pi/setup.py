"""Pi's set-up: the extension. Pi has no sandbox, and asks for no approvals."""

import os

from parley_client.harnesses.configuring import OwnFile, Site
from parley_client.harnesses.configuring.script import script
from parley_client.harnesses.locations import located

OLDEST_TESTED = "0.84.1"
STATE_VARIABLES = ("PI_CODING_AGENT_DIR",)
NOTES = ()


def directory() -> str:
    return located("PI_CODING_AGENT_DIR", "~/.pi/agent")


def extension_path() -> str:
    return os.path.join(directory(), "extensions", "parley.js")


def files(site: Site) -> list[OwnFile]:
    # A copy: Pi silently does without an extension whose path has gone, as in a rebuilt venv.
    return [OwnFile(extension_path(), script("pi", site.command), "the extension that wakes Pi")]
