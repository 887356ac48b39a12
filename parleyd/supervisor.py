"""What Windows' logon task runs, since Task Scheduler restarts nothing because of an exit code.

Its one argument is a JSON object of environment variables.
"""

import json
import os
import sys
import time

from parley_client.admin.service import process
from parley_client.store.home import Store

# As many attempts as the systemd unit makes: two minutes of them outlast a reinstall.
_PAUSE = 2.0
_ATTEMPTS = 60
_HEALTHY_RUN = 60.0


def supervise(store: Store) -> int:
    failures = 0
    while True:
        started = time.monotonic()
        code = process.spawn(store, "task").wait()
        failures = 1 if time.monotonic() - started > _HEALTHY_RUN else failures + 1
        if code in (0, process.EXIT_ALREADY_RUNNING) or failures == _ATTEMPTS:
            return code
        time.sleep(_PAUSE)


if __name__ == "__main__":
    os.environ.update(json.loads(sys.argv[1]))
    sys.exit(supervise(Store()))
