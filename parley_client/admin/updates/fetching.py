"""One request, in a process that can be ended.

A socket's timeout bounds neither a DNS look-up nor a server that answers a byte at a time.
"""

import json
import os
import subprocess
import sys
import threading
from typing import Any

from parley_client.version import __version__

# GitHub's answer holds the release notes and a few kilobytes for each asset.
_MAX_ANSWER = 1 << 20


def fetch(url: str, timeout: float) -> Any:
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__, str(timeout)],
        input=url.encode(),
        capture_output=True,
        timeout=timeout,
        check=True,
    )
    return json.loads(done.stdout)


def _request(timeout: float) -> None:
    from urllib.request import Request, urlopen

    # A bridge may exit first, and then nobody else would end this process.
    timer = threading.Timer(timeout, os._exit, [1])
    timer.daemon = True
    timer.start()
    headers = {"User-Agent": f"parleyd/{__version__}", "Accept": "application/vnd.github+json"}
    with urlopen(Request(sys.stdin.buffer.read().decode(), headers=headers)) as answer:
        sys.stdout.buffer.write(answer.read(_MAX_ANSWER))


if __name__ == "__main__":
    _request(float(sys.argv[1]))
