"""What the daemon knows a far session's bridge by. The bridge and the commands each work it out."""

import os
import socket
import sys
from hashlib import sha256

from parley_client.harnesses.identity import Whereabouts
from parley_client.harnesses.table import Harness


def bridge_key(harness: Harness, place: Whereabouts) -> str:
    # A session's id is unique anywhere, but a pid only on its machine.
    return _digest(harness.name, place.key, _machine() if place.pid else "")


def hub_key(harness: Harness) -> str:
    """Empty if the harness starts a bridge of its own."""
    if harness.bridge or not harness.module("waking"):
        return ""
    home = os.path.realpath(harness.module("setup").directory())
    return _digest(harness.name, home, _machine())


def _machine() -> str:
    if sys.platform == "darwin":  # A Mac's name changes with its network.
        return str(os.stat(os.path.expanduser("~")).st_ino)
    return socket.gethostname()


def _digest(*parts: str) -> str:
    return sha256(os.fsencode("\0".join(parts))).hexdigest()[:24]
